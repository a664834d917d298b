"""The dual-attention paper's multi-label classifier: which nouns and verbs suit a photo."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from tuwen.errors import require_counts, require_fractions
from tuwen.vision.backbone import Backbone
from tuwen.vision.features import Features


class Tagger(nn.Module):
    def __init__(
        self,
        backbone: Backbone,
        labels: Sequence[str],
        hidden_size: int = 0,
        dropout: float = 0.5,
        threshold: float = 0.9,
    ) -> None:
        super().__init__()
        require_counts(0, hidden_size=hidden_size)
        require_fractions(dropout=dropout, threshold=threshold)
        self.backbone, self.labels, self.threshold = backbone, list(labels), threshold
        self.hidden_size, self.dropout = hidden_size, dropout
        size = backbone.shape.vector_size
        hidden = (
            [nn.Linear(size, hidden_size), nn.ReLU(), nn.Dropout(dropout)] if hidden_size else []
        )
        self.output = nn.Linear(hidden_size or size, len(labels))
        self.hidden = nn.Sequential(nn.Dropout(dropout), *hidden)

    def forward(self, photos: Features | Tensor) -> Tensor:
        return self.output(self.hidden(self.backbone.features_of(photos).vector))  # logits

    @torch.no_grad()
    def probabilities(self, photos: Features | Tensor) -> Tensor:
        return self(photos).sigmoid().cpu()  # [photos, labels]

    def words(self, probabilities: Tensor) -> list[list[str]]:
        """Each photo's labels that pass the threshold, the surest first."""
        ranked, order = probabilities.sort(dim=1, descending=True)
        return [
            [self.labels[label] for label in labels[sure].tolist()]
            for labels, sure in zip(order, ranked > self.threshold, strict=True)
        ]
