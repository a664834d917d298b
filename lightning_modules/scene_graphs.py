"""Training the relation predictor on photos whose objects and relations are known."""

import torch
from torch import Tensor
from torch.nn import functional as F

from lightning_modules.stage_module import StageModule
from tuwen.storytelling.graph_batches import GraphBatch
from tuwen.storytelling.networks.message_passing import RelationPredictor
from tuwen.training.optimization import Optimization


class RelationModule(StageModule):
    def __init__(self, predictor: RelationPredictor, optimization: Optimization) -> None:
        super().__init__(optimization)
        self.predictor = predictor

    def training_step(self, batch: GraphBatch, batch_index: int) -> Tensor:
        objects, predicates = self.predictor(batch.vectors, batch.boxes, batch.pairs)
        losses = F.cross_entropy(predicates, batch.predicates, reduction="none")
        is_related = batch.predicates[:, 0] == 0
        # Most pairs have no relation, so the two kinds of pair are averaged separately.
        kinds = [losses[rows].sum() / rows.sum().clamp(min=1) for rows in (is_related, ~is_related)]
        return F.cross_entropy(objects, batch.objects) + torch.stack(kinds).sum()
