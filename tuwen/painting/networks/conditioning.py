"""Conditioning augmentation, from StackGAN (the GAN paper's equation 7)."""

from torch import Tensor, nn


class ConditioningAugmentation(nn.Module):
    """A sentence becomes a Gaussian, so that the generator also learns the sentences near it."""

    def __init__(self, sentence_size: int, size: int) -> None:
        super().__init__()
        self.gaussian = nn.Linear(sentence_size, 2 * size)
        # It starts narrow: at a variance of 1 the draw would drown the text.
        nn.init.constant_(self.gaussian.bias[size:], -3)

    def forward(self, sentences: Tensor, epsilon: Tensor) -> tuple[Tensor, Tensor]:
        """A draw, and the KL divergence from N(0, 1) as a mean over sentences and dimensions."""
        mu, log_variance = self.gaussian(sentences).float().chunk(2, dim=1)
        kl = (mu.square() + log_variance.exp() - 1 - log_variance).mean() / 2
        return mu + (log_variance / 2).exp() * epsilon, kl
