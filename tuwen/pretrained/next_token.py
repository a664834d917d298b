"""The search settings as a logits processor, where transformers' own behave differently."""

from collections.abc import Sequence

import torch
from torch import Tensor

from tuwen.decoding.constraints import draw_words, require_finite, sampling_distribution
from tuwen.decoding.search import Search
from tuwen.storage.hub import quiet_transformers


class NextToken:
    """For one call of `generate`.

    Its n-gram ban leaves out the prompt, which ends as a caption must. Each photo samples from its
    own seed. Of each step's logits it keeps one number, since long captions' would fill the memory.
    """

    def __init__(self, search: Search, seeds: Sequence[int]) -> None:
        self.search, self.seeds = search, seeds
        self.log_probs: list[Tensor] = []  # of each step's chosen tokens, unless there are beams
        self._prompt_length: int | None = None
        self._generators: list[torch.Generator] = []

    def __call__(self, tokens: Tensor, logits: Tensor) -> Tensor:
        search, transformers, scores = self.search, quiet_transformers(), logits
        require_finite(logits)
        if self._prompt_length is None:
            self._prompt_length = tokens.shape[1]
            self._generators = [torch.Generator(logits.device).manual_seed(s) for s in self.seeds]
        if (penalty := float(search.repetition_penalty)) != 1:
            scores = transformers.RepetitionPenaltyLogitsProcessor(penalty)(tokens, scores)
        if search.no_repeat_ngram:
            ban = transformers.NoRepeatNGramLogitsProcessor(search.no_repeat_ngram)
            scores = ban(tokens[:, self._prompt_length :], scores)
        if search.sample:
            probs = sampling_distribution(scores, search.temperature, search.top_k, search.top_p)
            chosen = draw_words(probs, self._generators)[:, None]
        elif search.beam_size == 1:
            chosen = scores.argmax(1, keepdim=True)
        else:
            return scores
        self.log_probs.append(logits.log_softmax(1).gather(1, chosen))
        return torch.full_like(scores, -torch.inf).scatter(1, chosen, 0)
