"""The search loop: extend every beam of every photo, until no beam can improve."""

from collections.abc import Sequence

import torch
from torch import Tensor

from tuwen.decoding.beams import keep_best, keep_by_progress, keep_diverse
from tuwen.decoding.constraints import (
    draw_words,
    forbid_tokens,
    penalize_repeats,
    sampling_distribution,
)
from tuwen.decoding.decoder import Decoder, select
from tuwen.decoding.hypotheses import Hypothesis
from tuwen.decoding.search_settings import SearchSettings
from tuwen.decoding.steering import Steering, forbid_unfinishable
from tuwen.errors import require
from tuwen.text.vocabulary import END, START, UNKNOWN
from tuwen.vision.features import Features

Groups = list[list[Hypothesis]]  # a photo's finished captions, best first in each group of beams
_NO_CAPTION = (
    "No caption meets these search settings. Steer it less, raise max_length, or set "
    "no_repeat_ngram to 0."
)


def finish_captions(
    search: SearchSettings,
    decoder: Decoder,
    features: Features,
    generators: Sequence[torch.Generator] | None,
    steering: Steering,
) -> list[Groups]:
    """Each photo samples from its own generator or, with none, from the global one."""
    device = features.vector.device
    photos = torch.arange(len(features.vector), device=device)  # those still being searched
    finished: list[Groups] = [[[] for _ in range(search.groups)] for _ in photos]
    prepared = memory = decoder.prepare(features)
    state = decoder.start(memory)
    words = torch.full((len(photos), 1), START, device=device)  # [photos * beams, length]
    totals = torch.zeros(len(photos), 1, device=device)  # [photos, beams]

    while len(photos):
        logits, state, *_ = decoder.step(memory, state, words[:, -1])
        log_probs = logits.float().log_softmax(1)
        require(not log_probs.isnan().any(), "The model's output is NaN: training diverged.")
        is_prefix = words.shape[1] <= len(steering.beginning)  # which is allowed to repeat
        ngram_size = 0 if is_prefix else search.no_repeat_ngram
        truncated = _would_continue(log_probs) if words.shape[1] > search.max_length else None
        penalize_repeats(log_probs, words[:, 1:], search.repetition_penalty)
        used = steering.without_repeated(words[:, 1:]) if ngram_size == 1 else words[:, 1:]
        forbid_tokens(log_probs, used, search.max_length, ngram_size)
        steering.forbid(log_probs, words[:, 1:])
        active = photos.tolist()
        if search.sample:
            own = [generators[photo] for photo in active] if generators else []
            parents, chosen, totals = _sample_step(search, log_probs, totals, own)
        else:
            parents, chosen, totals = _beam_step(search, log_probs, totals, words[:, 1:], steering)

        ends = (chosen == END) & totals.isfinite()
        scores = (totals[ends] / words.shape[1] ** search.length_penalty).tolist()
        captions = words[parents[ends], 1:].tolist()
        cut = [False] * len(scores) if truncated is None else truncated[parents[ends]].tolist()
        hypotheses = map(Hypothesis, captions, scores, cut)
        for (row, beam), hypothesis in zip(ends.nonzero().tolist(), hypotheses, strict=True):
            group = finished[active[row]][beam * search.groups // ends.shape[1]]
            group.append(hypothesis)
            group.sort(key=lambda each: -each.score)
        totals = totals.masked_fill(ends, -torch.inf)

        keep = _may_improve(search, totals, [finished[photo] for photo in active])
        photos, totals, parents = (photos[keep], totals[keep], parents[keep].flatten())
        if len(parents) != len(words) or not keep.all():
            memory = select(prepared, photos.repeat_interleave(totals.shape[1]))
        words = torch.cat([words[parents], chosen[keep].view(-1, 1)], dim=1)
        state = select(state, parents)
    require(all(map(any, finished)), _NO_CAPTION)
    return finished


def _would_continue(log_probs: Tensor) -> Tensor:
    """The rows in which some word is likelier than the end."""
    return log_probs[:, UNKNOWN:].amax(1) > log_probs[:, END]


def _beam_step(
    search: SearchSettings, log_probs: Tensor, totals: Tensor, words: Tensor, steering: Steering
) -> tuple[Tensor, Tensor, Tensor]:
    """The row that each new beam continues, its word and its total: each [photos, beams]."""
    (photos, beams), size = totals.shape, log_probs.shape[1]
    rows = totals.view(-1, 1) + log_probs
    candidates = rows.view(photos, beams, size)
    if steering.included:
        missing = steering.missing_after(words, size)
        forbid_unfinishable(rows, missing, room=search.max_length - words.shape[1] - 1)
        totals, best = keep_by_progress(candidates, search.beam_size, missing, steering.needed)
    elif search.groups > 1:
        totals, best = keep_diverse(candidates, search.beam_size, search.groups, search.diversity)
    else:
        totals, best = keep_best(candidates, search.beam_size)
    first_rows = torch.arange(photos, device=totals.device)[:, None] * beams
    return first_rows + best // size, best % size, totals


def _sample_step(
    search: SearchSettings, log_probs: Tensor, totals: Tensor, generators: Sequence[torch.Generator]
) -> tuple[Tensor, Tensor, Tensor]:
    require(log_probs.amax(1).isfinite().all(), _NO_CAPTION)
    rows = torch.arange(totals.numel(), device=totals.device).view_as(totals)
    parents = rows.expand(-1, search.width)  # at the first step, one row starts all the samples
    probs = sampling_distribution(log_probs, search.temperature, search.top_k, search.top_p)
    chosen = draw_words(probs[parents.flatten()], generators).view_as(parents)
    return parents, chosen, totals + log_probs[parents, chosen]


def _may_improve(search: SearchSettings, totals: Tensor, finished: list[Groups]) -> Tensor:
    """A total never rises, so the best possible score is that total at the maximum length."""
    best = totals.view(len(totals), search.groups, -1).amax(2)
    upper_bound = best / (search.max_length + 1) ** search.length_penalty
    wanted = search.consensus or search.n_best
    to_beat = [
        [found[wanted - 1].score if len(found) >= wanted else -torch.inf for found in groups]
        for groups in finished
    ]
    return (upper_bound > upper_bound.new_tensor(to_beat)).any(1)
