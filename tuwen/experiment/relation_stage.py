"""The relation predictor as a cached stage, trained on Visual Genome's files."""

from dataclasses import astuple
from functools import partial
from pathlib import Path
from typing import Any, cast

import torch
from omegaconf import DictConfig
from pytorch_lightning import seed_everything
from torch.utils.data import DataLoader

from tuwen.console import note
from tuwen.data.graph_batches import GraphCollator
from tuwen.data.records import SPLITS, Record, split_by_name
from tuwen.data.splits import check_splits
from tuwen.errors import require_counts
from tuwen.experiment.building import build, plain
from tuwen.experiment.stage_training import load_or_train, require_stage_settings
from tuwen.knowledge.perception import region_crops
from tuwen.knowledge.scene import Scene
from tuwen.knowledge.visual_genome import read_scene_graphs
from tuwen.metrics.relations import relation_recall
from tuwen.networks.message_passing import RelationPredictor
from tuwen.training.optimization import Optimization
from tuwen.vision.backbone import Backbone
from tuwen.vision.vectors import Vectors

HELD_OUT_SHARE = 0.1  # each for val and test


def train_relation_predictor(
    settings: DictConfig, folder: Path, backbone: Backbone, max_regions: int, skip_bad_files: bool
) -> tuple[RelationPredictor, dict[str, Any]]:
    """Returns the predictor, and its recall on held-out photos."""
    require_stage_settings("relations", settings)
    require_counts(objects=settings.objects, predicates=settings.predicates)
    annotated = read_scene_graphs(folder, settings.objects, settings.predicates, max_regions)
    by_name = {photo.path.name: photo for photo in annotated}
    records = [Record(name, photo.path, ()) for name, photo in by_name.items()]
    checked = check_splits(
        split_by_name(records, HELD_OUT_SHARE, HELD_OUT_SHARE), SPLITS, skip_bad_files
    )
    scenes = {
        split: [
            Scene(r.fingerprint, by_name[r.name].regions, by_name[r.name].relations) for r in good
        ]
        for split, good in checked.records.items()
    }
    every = [scene for split in SPLITS for scene in scenes[split]]
    objects = sorted({region.label for scene in every for region in scene.regions})
    predicates = sorted({relation.predicate for scene in every for relation in scene.relations})

    seed_everything(settings.seed, verbose=False)
    sizes = (settings.hidden_size, settings.iterations, settings.relations_per_region)
    predictor = RelationPredictor(backbone.shape.vector_size, objects, predicates, *sizes)
    optimization = Optimization(partial(torch.optim.Adam, lr=settings.lr))
    module = build("relations", settings.module, predictor=predictor, optimization=optimization)
    paths = {r.fingerprint: r.path for good in checked.records.values() for r in good}
    vectors = Vectors.of(backbone, region_crops(every, paths), cached=True)

    def loader(split: str) -> DataLoader[Any]:
        collate, photos = GraphCollator(vectors, objects, predicates), cast(Any, scenes[split])
        return DataLoader(photos, settings.batch_size, shuffle=split == "train", collate_fn=collate)

    key = [
        plain(settings),
        backbone.description(),
        backbone.weights_fingerprint(),
        [astuple(s) for s in every],
    ]
    load_or_train("relations", key, module, loader, settings, backbone.device)
    predictor.eval().to(backbone.device)
    report: dict[str, Any] = {"photos": {split: len(scenes[split]) for split in SPLITS}}
    for split in ("val", "test"):
        report[split] = relation_recall(
            predictor, ((s, vectors(s.region_keys)) for s in scenes[split])
        )
    note(f"Relations on val: recall@50 {report['val']['predcls_recall@50']:g}")
    return predictor, report
