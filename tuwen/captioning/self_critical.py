"""Self-critical training: Rennie et al. 2017, and the mean-of-samples baseline of Luo 2020."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tuwen.decoding.decoder import Decoder, select
from tuwen.decoding.search import Search
from tuwen.decoding.steering import Steering
from tuwen.decoding.stepping import finish_captions
from tuwen.errors import require, require_choice, require_counts
from tuwen.metrics.cider_d import CiderD, Sentence, padded
from tuwen.text.vocabulary import END, PAD, START, UNKNOWN
from tuwen.vision.features import Features


class SelfCritical:
    """`references` are each training photo's captions, from START to END."""

    def __init__(
        self,
        references: Sequence[Sequence[Sentence]],
        vocabulary_size: int,
        max_length: int,
        baseline: str = "mean",
        samples: int = 5,
        after_epochs: int = 0,
        lr_scale: float = 1.0,
        temperature: float = 1.0,
    ) -> None:
        require_choice("self_critical.baseline", baseline, ["greedy", "mean"])
        require_counts(2 if baseline == "mean" else 1, samples=samples)
        require_counts(0, after_epochs=after_epochs)
        require(lr_scale > 0, "self_critical.lr_scale must be above 0.")
        self.max_length, self.after_epochs, self.lr_scale = max_length, after_epochs, lr_scale
        self.sample = Search(
            max_length=max_length, n_best=samples, sample=True, temperature=temperature
        )
        self.greedy = Search(1, max_length) if baseline == "greedy" else None
        self.cider = CiderD(vocabulary_size, [[c[1:] for c in captions] for captions in references])

    def loss(
        self, decoder: Decoder, features: Features, references: Tensor, owners: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Returns the loss, and the samples' mean reward."""
        with _as_in_prediction(decoder):
            samples, photos = self._generate(self.sample, decoder, features)
            rewards = self.reward(samples, photos, references, owners).view(-1, self.sample.n_best)
            if self.greedy:
                generated = self._generate(self.greedy, decoder, features)
                baseline = self.reward(*generated, references, owners)[:, None]
            else:  # of the other samples: its own reward would bias the gradient
                baseline = (rewards.sum(1, keepdim=True) - rewards) / (rewards.shape[1] - 1)
            nll = _negative_log_likelihoods(
                decoder, features, samples, photos, self.sample.temperature
            )
        advantages = (rewards - baseline).flatten().repeat_interleave((samples != PAD).sum(1))
        return (advantages * nll).mean(), rewards.mean()

    def reward(
        self, captions: Tensor, photos: Tensor, references: Tensor, owners: Tensor
    ) -> Tensor:
        """END is scored as a word. Otherwise breaking off after "with a" would pay."""
        belongs = (photos[:, None] == owners).cpu()
        return self.cider(captions.cpu(), references[:, 1:].cpu(), belongs).to(captions.device)

    def _generate(
        self, search: Search, decoder: Decoder, features: Features
    ) -> tuple[Tensor, Tensor]:
        """The captions, and the photo of each. One that the limit cut off has no END."""
        with torch.no_grad():  # in the training's precision, where a search would use float32
            finished = finish_captions(search, decoder, features, None, Steering())
        torch.clear_autocast_cache()  # it now holds weights without gradients
        generated = [each.words for (found,) in finished for each in found]
        captions = padded([words + [END] * (len(words) < self.max_length) for words in generated])
        captions = captions.to(features.vector.device)
        return captions, torch.arange(len(captions), device=captions.device) // search.n_best


def _negative_log_likelihoods(
    decoder: Decoder, features: Features, captions: Tensor, photos: Tensor, temperature: float
) -> Tensor:
    """Each token's -log p among those that the search allowed, from whole captions at once."""
    is_real = captions != PAD
    words = F.pad(captions, (1, -1), value=START).masked_fill(~is_real, PAD)
    logits = decoder(select(decoder.prepare(features), photos), words).float() / temperature
    is_forbidden = torch.zeros_like(logits, dtype=torch.bool)
    is_forbidden[:, [PAD, START, UNKNOWN]] = True
    is_forbidden[:, END] = words[is_real] == START
    allowed = logits.masked_fill(is_forbidden, -torch.inf)
    return F.cross_entropy(allowed, captions[is_real], reduction="none")


@contextmanager
def _as_in_prediction(decoder: Decoder) -> Iterator[None]:
    """No dropout or batch statistics, so that the gradient is that of the model which sampled."""
    was_training = decoder.training
    for module in decoder.eval().modules():
        if isinstance(module, nn.RNNBase):  # cuDNN gives gradients only in training mode
            module.train()
    try:
        yield
    finally:
        decoder.train(was_training)
