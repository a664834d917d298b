"""CIDEr-D (Vedantam et al. 2015) on token ids, a batch at a time. Equal to pycocoevalcap's."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from tuwen.text.vocabulary import PAD

Sentence = Sequence[int]
ORDERS, SIGMA = 4, 6.0
CHUNK_SIZE = 1024  # photos, or pairs of captions: this bounds the memory


def padded(sentences: Sequence[Sentence]) -> Tensor:
    rows = [torch.tensor(words, dtype=torch.long) for words in sentences]
    return pad_sequence(rows, batch_first=True, padding_value=PAD)


class CiderD:
    """`corpus` has each photo's captions. Without one, all n-grams weigh the same."""

    def __init__(self, vocabulary_size: int, corpus: Sequence[Sequence[Sentence]] = ()) -> None:
        self.base = vocabulary_size
        chunks = (corpus[start : start + CHUNK_SIZE] for start in range(0, len(corpus), CHUNK_SIZE))
        found = torch.cat([torch.tensor([0]), *map(self._distinct_ngrams, chunks)])
        self.known, photos = found.unique(return_counts=True)  # sorted
        self.max_idf = torch.tensor(len(corpus)).log().item() if corpus else 1.0
        self.idf = self.max_idf - photos.log()

    def __call__(self, candidates: Tensor, references: Tensor, belongs: Tensor) -> Tensor:
        """From 0 to 10. Both are padded; `belongs` is [candidates, references]."""
        ours, theirs = self._ngrams(candidates), self._ngrams(references)
        our_counts, weights = _occurrences(ours, ours), self._idf_of(ours).square()
        our_norms = (our_counts * weights).sum(2).sqrt()  # [candidates, orders]
        their_norms = (_occurrences(theirs, theirs) * self._idf_of(theirs).square()).sum(2).sqrt()
        our_bigrams, their_bigrams = ((each[:, 1] != 0).sum(1) for each in (ours, theirs))

        totals = torch.zeros(len(candidates))
        for pairs in belongs.nonzero().split(CHUNK_SIZE):
            c, r = pairs.T
            own, shared = our_counts[c], _occurrences(ours[c], theirs[r])
            overlap = (own.minimum(shared) * shared * weights[c] / own).sum(2)  # each n-gram once
            cosines = overlap / (our_norms[c] * their_norms[r]).clamp(min=1e-12)
            length_penalty = (-((our_bigrams[c] - their_bigrams[r]) ** 2) / (2 * SIGMA**2)).exp()
            totals.index_add_(0, c, cosines.mean(1) * length_penalty)
        return 10 * totals / belongs.sum(1)

    def _ngrams(self, words: Tensor) -> Tensor:
        """A number for each n-gram, and 0 for one with padding: [sentences, orders, length]."""
        words = F.pad(words, (0, ORDERS), value=PAD)
        codes = [words[:, :-ORDERS]]
        for n in range(1, ORDERS):
            following = words[:, n : n - ORDERS]
            codes.append((codes[-1] * self.base + following) * (codes[-1] != 0) * (following != 0))
        return torch.stack(codes, dim=1)

    def _distinct_ngrams(self, photos: Sequence[Sequence[Sentence]]) -> Tensor:
        joined = [[word for words in captions for word in (*words, PAD)] for captions in photos]
        codes = self._ngrams(padded(joined)).flatten(1).sort(1).values
        return codes[(codes != F.pad(codes, (1, -1))) & (codes != 0)]

    def _idf_of(self, ngrams: Tensor) -> Tensor:
        places = torch.searchsorted(self.known, ngrams).clamp(max=len(self.known) - 1)
        return self.idf[places].where(self.known[places] == ngrams, self.max_idf) * (ngrams != 0)


def _occurrences(ngrams: Tensor, among: Tensor) -> Tensor:
    return (ngrams[..., None] == among[..., None, :]).sum(3, dtype=torch.int16)
