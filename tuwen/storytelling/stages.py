"""A storyteller's stages: the concept tagger and the relation predictor."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import cast

import torch
from torch.utils.data import DataLoader, Dataset

from tuwen.console import note
from tuwen.data.records import SPLITS, Record, split_by_name
from tuwen.data.splits import check_splits
from tuwen.errors import require, require_counts
from tuwen.storytelling.graph_batches import GraphCollator
from tuwen.storytelling.knowledge.concepts import PROMPT, ConceptTagger, concept_words
from tuwen.storytelling.knowledge.frequency import FrequencyBaseline
from tuwen.storytelling.knowledge.perception import region_crops
from tuwen.storytelling.knowledge.recall import recall_ceiling, relation_recall
from tuwen.storytelling.knowledge.text_concepts import ConceptNoise
from tuwen.storytelling.knowledge.visual_genome import read_scene_graphs
from tuwen.storytelling.networks.message_passing import RelationPredictor
from tuwen.storytelling.scene import Scene
from tuwen.targets import Settings, make
from tuwen.training.helper_stages import StageSettings, StageTrainer
from tuwen.training.optimization import Optimization
from tuwen.training.seeds import seed_all
from tuwen.vision.backbone import Backbone
from tuwen.vision.text_matching import embed_texts
from tuwen.vision.vectors import Vectors

SIGLIP = {"source": "transformers", "name": "google/siglip-base-patch16-224", "grid_size": 1}
HELD_OUT_SHARE = 0.1  # each for val and test


@dataclass(frozen=True, kw_only=True)
class RelationSettings(StageSettings):
    """conf/model/visual_story.yaml explains these, and the next two."""

    source: str = "message_passing"
    file: str | Path | None = None
    objects: int = 150
    predicates: int = 50
    hidden_size: int = 512
    iterations: int = 2
    relations_per_region: int = 2
    batch_size: int = 16
    max_epochs: int = 20


@dataclass(frozen=True)
class ConceptSettings:
    source: str = "siglip"
    file: str | Path | None = None
    per_photo: int = 30
    min_count: int = 5
    max_words: int = 3000
    backbone: Settings = field(default_factory=SIGLIP.copy)
    noise: Settings = field(default_factory=lambda: asdict(ConceptNoise()))


@dataclass(frozen=True)
class KnowledgeSettings:
    enabled: bool = True
    file: str | Path | Sequence[str | Path] | None = None
    more_than: int = 100
    max_concepts: int = 60
    neighbour_room: int = 10

    @property
    def files(self) -> list[Path]:
        is_list = isinstance(self.file, Sequence) and not isinstance(self.file, str)
        names = cast(Sequence[object], self.file) if is_list else [self.file]
        return [Path(str(name)).expanduser() for name in names if name]


def concept_tagger(
    settings: ConceptSettings, sentences: Sequence[str], device: torch.device
) -> ConceptTagger:
    words = concept_words(sentences, settings.min_count, settings.max_words)
    backbone = make("concepts.backbone", settings.backbone, Backbone).to(device)
    name, prompts = settings.backbone["name"], [PROMPT.format(word) for word in words]
    embeddings = embed_texts(name, prompts, backbone.weights_fingerprint(), backbone.device)
    return ConceptTagger(backbone, words, embeddings)


def train_relation_predictor(
    settings: RelationSettings,
    folder: Path,
    backbone: Backbone,
    max_regions: int,
    skip_bad_files: bool,
    train_stage: StageTrainer,
) -> tuple[RelationPredictor, dict[str, object]]:
    """On Visual Genome's files. Returns the predictor, and its recall on held-out photos."""
    settings.check("relations")
    require_counts(objects=settings.objects, predicates=settings.predicates)
    annotated = read_scene_graphs(folder, settings.objects, settings.predicates, max_regions)
    by_name = {photo.path.name: photo for photo in annotated}
    records = [Record(name, photo.path, (), photo.split) for name, photo in by_name.items()]
    checked = check_splits(with_every_split(records), SPLITS, skip_bad_files)
    scenes = {
        split: [
            Scene(r.fingerprint, by_name[r.name].regions, by_name[r.name].relations) for r in good
        ]
        for split, good in checked.records.items()
    }
    every = [scene for split in SPLITS for scene in scenes[split]]
    objects = sorted({region.label for scene in every for region in scene.regions})
    predicates = sorted({relation.predicate for scene in every for relation in scene.relations})

    seed_all(settings.seed)
    sizes = (settings.hidden_size, settings.iterations, settings.relations_per_region)
    predictor = RelationPredictor(backbone.shape.vector_size, objects, predicates, *sizes)
    optimization = Optimization(partial(torch.optim.Adam, lr=settings.lr))
    target = settings.module or {"_target_": "lightning_modules.scene_graphs.RelationModule"}
    module = make("relations", target, predictor=predictor, optimization=optimization)
    paths = {r.fingerprint: r.path for good in checked.records.values() for r in good}
    vectors = Vectors.of(backbone, region_crops(every, paths), cached=True)

    def loader(split: str) -> DataLoader[Scene]:
        collate = GraphCollator(vectors, objects, predicates)
        photos = cast(Dataset[Scene], scenes[split])
        return DataLoader(photos, settings.batch_size, shuffle=split == "train", collate_fn=collate)

    key = [
        asdict(settings),
        backbone.description(),
        backbone.weights_fingerprint(),
        {split: [astuple(scene) for scene in scenes[split]] for split in SPLITS},
    ]
    train_stage("relations", key, module, loader, settings, backbone.device)
    predictor.eval().to(backbone.device)
    report = {
        "photos": {split: len(scenes[split]) for split in SPLITS},
        "split_source": "image_data.json" if records[0].split else "a hash of the names",
    }
    return predictor, report | _recalls(predictor, scenes, vectors)


def with_every_split(records: Sequence[Record]) -> list[Record]:
    """Keeps the splits that are given. One that is missing is taken from the training photos."""
    missing = {"val", "test"} - {record.split for record in records}
    if not missing:
        return list(records)
    held_out = [record for record in records if record.split in ("val", "test")]
    rest = [record for record in records if record.split not in ("val", "test")]
    require(rest or not held_out, "image_data.json has no photo with relations in the train split.")
    divided = split_by_name(rest, HELD_OUT_SHARE, HELD_OUT_SHARE)
    return [*(r if r.split in missing else replace(r, split="train") for r in divided), *held_out]


def _recalls(
    predictor: RelationPredictor, scenes: Mapping[str, Sequence[Scene]], vectors: Vectors
) -> dict[str, object]:
    """The predictor's, beside the frequency baseline's and the most that is possible."""
    counted = FrequencyBaseline.counted(scenes["train"], predictor.objects, predictor.predicates)
    own, told, guessed = (
        {
            split: relation_recall(each, ((s, vectors(s.region_keys)) for s in scenes[split]))
            for split in ("val", "test")
        }
        for each in (predictor, counted, replace(counted, classifier=predictor))
    )
    # The baseline is told the true classes for predcls, and takes the predictor's for sgcls.
    baseline = {
        split: {k: (told if k.startswith("predcls") else guessed)[split][k] for k in own[split]}
        for split in own
    }
    note(
        f"Relations on val: recall@50 {own['val']['predcls_recall@50']:g}. The commonest "
        f"predicate for the two classes has {baseline['val']['predcls_recall@50']:g}."
    )
    ceiling = {split: recall_ceiling(scenes[split]) for split in own}
    return {**own, "frequency_baseline": baseline, "recall_ceiling": ceiling}
