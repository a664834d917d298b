"""One batched search for every decoder: greedy, beam and sampling."""

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tuwen.decoding.constraints import forbid_tokens, sampling_distribution
from tuwen.errors import require, require_choice, require_counts
from tuwen.networks.decoder import Decoder, select
from tuwen.text.vocabulary import END, START
from tuwen.vision.features import Features

MAX_WIDTH, MAX_LENGTH = 1000, 1000


class Hypothesis(NamedTuple):
    words: list[int]  # without START and END
    score: float  # log-probability / (length, END included) ** length_penalty


@dataclass(frozen=True)
class Search:
    """conf/config.yaml explains the settings."""

    beam_size: int = 3
    max_length: int = 20
    length_penalty: float = 0.0
    n_best: int = 1
    no_repeat_ngram: int = 0
    sample: bool = False
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0

    def __post_init__(self) -> None:
        require_counts(beam_size=self.beam_size, max_length=self.max_length, n_best=self.n_best)
        require_counts(0, no_repeat_ngram=self.no_repeat_ngram, top_k=self.top_k)
        require(self.width <= MAX_WIDTH, f"beam_size and n_best may be at most {MAX_WIDTH}.")
        require(self.max_length <= MAX_LENGTH, f"max_length may be at most {MAX_LENGTH}.")
        require(0 <= self.length_penalty <= 10, "length_penalty must be from 0 to 10.")
        require(0 < self.temperature < torch.inf, "temperature must be above 0.")
        require(0 < self.top_p <= 1, "top_p must be above 0 and at most 1.")
        require(
            self.sample or self.n_best <= self.beam_size,
            f"n_best={self.n_best} needs a beam_size at least as large, or sampling.",
        )
        require(
            self.sample or (self.temperature, self.top_k, self.top_p) == (1, 0, 1),
            "temperature, top_k and top_p shape sampling. Turn it on with search.sample=true "
            "(--sample in `tuwen caption` and `tuwen story`).",
        )

    def changed(self, **settings: Any) -> "Search":
        for name in settings:
            require_choice("A search setting", name, [field.name for field in fields(self)])
        if settings.get("sample") is False:  # and with it, what shaped the sampling
            settings = {"temperature": 1.0, "top_k": 0, "top_p": 1.0} | settings
        return replace(self, **settings)

    @property
    def width(self) -> int:
        return self.n_best if self.sample else self.beam_size

    @torch.no_grad()
    def __call__(
        self, decoder: Decoder, features: Features, generator: torch.Generator | None = None
    ) -> list[list[Hypothesis]]:
        """Each photo's `n_best` captions, best first. In float32, so the batch changes nothing."""
        with torch.autocast(features.vector.device.type, enabled=False):
            return self._search(decoder, features, generator)

    def _search(
        self, decoder: Decoder, features: Features, generator: torch.Generator | None
    ) -> list[list[Hypothesis]]:
        device = features.vector.device
        photos = torch.arange(len(features.vector), device=device)  # those still being searched
        finished: list[list[Hypothesis]] = [[] for _ in photos]
        prepared = memory = decoder.prepare(features)
        state = decoder.start(memory)
        words = torch.full((len(photos), 1), START, device=device)  # [photos * beams, length]
        totals = torch.zeros(len(photos), 1, device=device)  # [photos, beams]

        while len(photos):
            logits, state, *_ = decoder.step(memory, state, words[:, -1])
            log_probs = logits.float().log_softmax(1)
            require(not log_probs.isnan().any(), "The model's output is NaN: training diverged.")
            forbid_tokens(log_probs, words[:, 1:], self.max_length, self.no_repeat_ngram)
            if self.sample:
                parents, chosen, totals = self._draw(log_probs, totals, generator)
            else:
                parents, chosen, totals = self._keep_best(log_probs, totals)

            ends = (chosen == END) & totals.isfinite()
            scores = totals[ends] / words.shape[1] ** self.length_penalty
            ended = (
                photos[:, None].expand_as(ends)[ends].tolist(),
                words[parents[ends], 1:].tolist(),
            )
            for photo, caption, score in zip(*ended, scores.tolist(), strict=True):
                finished[photo].append(Hypothesis(caption, score))
                finished[photo].sort(key=lambda hypothesis: -hypothesis.score)
            totals = totals.masked_fill(ends, -torch.inf)

            going = self._may_improve(totals, [finished[photo] for photo in photos.tolist()])
            photos, totals, parents = photos[going], totals[going], parents[going].flatten()
            if len(parents) != len(words) or not going.all():
                memory = select(prepared, photos.repeat_interleave(totals.shape[1]))
            words = torch.cat([words[parents], chosen[going].view(-1, 1)], dim=1)
            state = select(state, parents)
        return [hypotheses[: self.n_best] for hypotheses in finished]

    def _keep_best(self, log_probs: Tensor, totals: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The row that each new beam continues, its word and its total: each [photos, beams]."""
        (photos, beams), size = totals.shape, log_probs.shape[1]
        candidates = (totals.view(-1, 1) + log_probs).view(photos, beams * size)
        totals, best = candidates.topk(min(self.beam_size, beams * size), dim=1)
        first_rows = torch.arange(photos, device=totals.device)[:, None] * beams
        return first_rows + best // size, best % size, totals

    def _draw(
        self, log_probs: Tensor, totals: Tensor, generator: torch.Generator | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        rows = torch.arange(totals.numel(), device=totals.device).view_as(totals)
        parents = rows.expand(-1, self.n_best)  # at the first step, one row starts all the samples
        probs = sampling_distribution(log_probs, self.temperature, self.top_k, self.top_p)
        chosen = probs[parents.flatten()].multinomial(1, generator=generator).view_as(parents)
        return parents, chosen, totals + log_probs[parents, chosen]

    def _may_improve(self, totals: Tensor, finished: list[list[Hypothesis]]) -> Tensor:
        """A total only falls, so a beam can at best keep it to the greatest length."""
        hope = totals.amax(1) / (self.max_length + 1) ** self.length_penalty
        to_beat = [
            found[self.n_best - 1].score if len(found) >= self.n_best else -torch.inf
            for found in finished
        ]
        return hope > hope.new_tensor(to_beat)
