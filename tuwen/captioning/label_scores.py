"""How right a tagger is, over all (photo, label) pairs."""

from collections.abc import Iterable

from torch import Tensor

THRESHOLDS = tuple(step / 20 for step in range(1, 20))


def threshold_table(
    probabilities: Tensor, targets: Tensor, thresholds: Iterable[float] = THRESHOLDS
) -> list[dict[str, float]]:
    """Precision, recall and F1, x100. One that would divide by zero is absent."""
    table = []
    for threshold in thresholds:
        predicted = probabilities > threshold
        right, said, true = (int(x.sum()) for x in (predicted & targets, predicted, targets))
        ratios = {
            "precision": (right, said),
            "recall": (right, true),
            "f1": (2 * right, said + true),
        }
        scores = {
            name: round(100 * part / whole, 2) for name, (part, whole) in ratios.items() if whole
        }
        table.append({"threshold": threshold, **scores})
    return table
