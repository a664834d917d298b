"""Whether two systems differ by more than the choice of test photos explains (Koehn 2004)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from pycocoevalcap.bleu.bleu_scorer import cook_refs, cook_test
from pycocoevalcap.rouge.rouge import Rouge

from tuwen.metrics.scores import Scores

RESAMPLES, CHUNK_SIZE, ALPHA = 10_000, 250, 0.05


class Difference(NamedTuple):
    a: float
    b: float
    difference: float  # b - a
    low: float  # of its 95% interval
    high: float
    p: float  # two-sided


def paired_bootstrap(
    a: np.ndarray, b: np.ndarray, resamples: int = RESAMPLES, seed: int = 0
) -> dict[str, Difference]:
    """`a` and `b` come from `photo_counts`. CIDEr keeps the whole set's IDF weights."""
    means = [(weights @ a, weights @ b) for weights in _resamples(len(a), resamples, seed)]
    samples_a, samples_b = (corpus_scores(np.concat(side)) for side in zip(*means, strict=True))
    whole_a, whole_b = corpus_scores(a.mean(0)), corpus_scores(b.mean(0))
    return {k: _difference(whole_a[k], whole_b[k], samples_b[k] - samples_a[k]) for k in whole_a}


def _resamples(photos: int, count: int, seed: int) -> Iterator[np.ndarray]:
    """[resamples, photos]: the share of a resample that each photo makes up."""
    generator, uniform = np.random.default_rng(seed), np.full(photos, 1 / photos)
    for done in range(0, count, CHUNK_SIZE):
        yield generator.multinomial(photos, uniform, min(CHUNK_SIZE, count - done)) / photos


def photo_counts(scores: Scores) -> np.ndarray:
    """Sufficient statistics, [photos, 12]: corpus BLEU follows from the means of these."""
    rows, rouge = [], Rouge()
    texts = zip(scores.candidate_tokens, scores.reference_tokens, strict=True)
    for (candidate, references), cider in zip(texts, scores.by_photo.values(), strict=True):
        bleu = cook_test(candidate, cook_refs(references), "closest")
        others = [bleu["testlen"], bleu["reflen"], rouge.calc_score([candidate], references), cider]
        rows.append([*bleu["correct"], *bleu["guess"], *others])
    return np.array(rows)


def corpus_scores(means: np.ndarray) -> dict[str, np.ndarray]:
    correct, guessed, (length, reference_length, rouge, cider) = np.split(means.T, 3)
    precisions = np.cumprod(correct / guessed.clip(min=1e-9), axis=0)
    brevity = np.exp(np.minimum(0, 1 - reference_length / length.clip(min=1e-9)))
    bleu = {f"bleu{n}": 100 * brevity * p ** (1 / n) for n, p in enumerate(precisions, start=1)}
    return bleu | {"rouge_l": 100 * rouge, "cider": cider}


def _difference(a: np.ndarray, b: np.ndarray, resampled: np.ndarray) -> Difference:
    low, high = np.quantile(resampled, [ALPHA / 2, 1 - ALPHA / 2])
    smaller_tail = min((resampled <= 0).sum(), (resampled >= 0).sum())
    p = min(1, 2 * (smaller_tail + 1) / (len(resampled) + 1))
    return Difference(*(round(float(value), 4) for value in (a, b, b - a, low, high, p)))
