"""One batched search for every decoder: greedy, beam and sampling."""

from collections.abc import Sequence

import torch

from tuwen.decoding.decoder import Decoder
from tuwen.decoding.hypotheses import Hypothesis, best_of_each, by_consensus
from tuwen.decoding.search_settings import SearchSettings
from tuwen.decoding.steering import Steering
from tuwen.decoding.stepping import finish_captions
from tuwen.errors import require
from tuwen.hardware import fast_float32
from tuwen.text.tokenizers import Tokenizer
from tuwen.text.vocabulary import Vocabulary
from tuwen.vision.features import Features

MAX_INCLUDED, MAX_STEERING = 20, 1000


class Search(SearchSettings):
    def steering(self, vocabulary: Vocabulary, tokenizer: Tokenizer) -> Steering:
        require(self.best_of == 1, "best_of is for stories. For captions, try consensus.")
        texts = self.begin_with or "", self.must_include, self.must_exclude
        require(len(str(texts)) <= MAX_STEERING, f"Steer with at most {MAX_STEERING:,} characters.")
        steering = Steering.from_text(*texts, vocabulary, tokenizer)
        require(steering.needed <= MAX_INCLUDED, f"must_include may have {MAX_INCLUDED} words.")
        require(
            max(len(steering.beginning), steering.needed) <= self.max_length,
            "begin_with or must_include has more words than max_length allows.",
        )
        return steering

    @torch.no_grad()
    def __call__(
        self,
        decoder: Decoder,
        features: Features,
        generator: torch.Generator | Sequence[torch.Generator] | None = None,
        steering: Steering | None = None,
    ) -> list[list[Hypothesis]]:
        """Each photo's `n_best` captions, best first.

        It runs in float32, so results do not depend on the batch. For sampling, that also needs
        a generator for each photo.
        """
        if self.is_steered and not steering:
            raise ValueError("These settings name words, so pass their `steering`.")
        if isinstance(generator, torch.Generator):
            generator = [generator] * len(features.vector)
        device = features.vector.device
        with torch.autocast(device.type, enabled=False), fast_float32(device):
            finished = finish_captions(self, decoder, features, generator, steering or Steering())
        if self.groups > 1:
            return [best_of_each(groups, self.n_best) for groups in finished]
        if self.consensus:
            return [by_consensus(samples, self.n_best) for (samples,) in finished]
        return [hypotheses[: self.n_best] for (hypotheses,) in finished]
