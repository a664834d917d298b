"""AttnGAN's DAMSM losses (Xu et al. 2018), which teach a text encoder what words look like."""

import torch
from torch import Tensor
from torch.nn import functional as F

GAMMA_ATTENTION, GAMMA_WORDS, GAMMA_BATCH = 4.0, 5.0, 10.0


def sentence_scores(photos: Tensor, sentences: Tensor) -> Tensor:
    return F.normalize(photos) @ F.normalize(sentences).T  # [photos, sentences]


def word_scores(regions: Tensor, words: Tensor, is_word: Tensor) -> Tensor:
    """Word-region similarity of each sentence and photo, pooled over words by log-sum-exp."""
    likeness = torch.einsum("prd,swd->psrw", regions, words).float()
    shares = likeness.masked_fill(~is_word[:, None], -torch.inf).softmax(3)  # of a region, by word
    attention = (GAMMA_ATTENTION * shares).softmax(2)
    # The cosine of each word with the regions that it attends to, without building their sum.
    overlaps = torch.einsum("prq,psqw->psrw", regions @ regions.mT, attention)
    lengths = (attention * overlaps).sum(2) * words.float().square().sum(2)
    relevance = (attention * likeness).sum(2) * lengths.clamp(min=1e-12).rsqrt()
    return (GAMMA_WORDS * relevance).masked_fill(~is_word, -torch.inf).logsumexp(2)


def matching_loss(scores: Tensor, groups: Tensor) -> Tensor:
    """Each photo picks its text and each text its photo, but never against one of its own group."""
    pairs = torch.arange(len(scores), device=scores.device)
    are_kin = (groups[:, None] == groups) & (pairs[:, None] != pairs)
    logits = (GAMMA_BATCH * scores.float()).masked_fill(are_kin, -torch.inf)
    return F.cross_entropy(logits, pairs) + F.cross_entropy(logits.T, pairs)
