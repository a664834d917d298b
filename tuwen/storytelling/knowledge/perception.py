"""From pixels to scenes: regions, their relations and vectors, and concepts. Never from a story."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

import torch

from tuwen.console import progress
from tuwen.errors import UserError, require_choice, require_counts
from tuwen.storage.stages import cached_each
from tuwen.storytelling.knowledge.concepts import ConceptTagger, described_concepts
from tuwen.storytelling.knowledge.detectors import Detector
from tuwen.storytelling.knowledge.geometry import geometric_relations
from tuwen.storytelling.knowledge.scene_files import ByPhoto, Graph
from tuwen.storytelling.networks.message_passing import RelationPredictor
from tuwen.storytelling.scene import WHOLE_PHOTO, Region, Scene
from tuwen.vision.backbone import Backbone
from tuwen.vision.photos import Crop, Photo
from tuwen.vision.vectors import Vectors

CONCEPT_SOURCES = ("siglip", "detector", "descriptions", "file", "none")


class View(NamedTuple):
    key: str  # the photo's fingerprint, when results are cached
    name: str  # by which a file of concepts or graphs knows it
    photo: Photo
    descriptions: Sequence[str] = ()  # by people, of this photo alone


@dataclass(frozen=True)
class Sources:
    """Where each part of a scene comes from. They belong to a score's protocol."""

    visual: str = "graph"
    relations: str = "message_passing"
    concepts: str = "siglip"
    concepts_per_photo: int = 30

    def __post_init__(self) -> None:
        require_choice("visual", self.visual, ["graph", "global", "none"])
        require_choice("relations.source", self.relations, ["message_passing", "geometry", "file"])
        require_choice("concepts.source", self.concepts, CONCEPT_SOURCES)
        require_counts(per_photo=self.concepts_per_photo)

    @property
    def needs_photos(self) -> bool:
        return self.visual != "none" or self.concepts in ("siglip", "detector")

    @property
    def needs_descriptions(self) -> bool:
        return self.concepts == "descriptions"

    @property
    def needs_regions(self) -> bool:
        return self.visual == "graph" or self.concepts == "detector"


@dataclass
class Perception:
    sources: Sources
    detector: Detector
    backbone: Backbone | None = None
    predictor: RelationPredictor | None = None
    tagger: ConceptTagger | None = None
    concepts_file: ByPhoto[list[str]] | None = None
    graphs_file: ByPhoto[Graph] | None = None
    device: torch.device | str = "cpu"

    def to(self, device: torch.device) -> None:
        self.device = device
        of_concepts = self.tagger.backbone if self.tagger else None
        for network in filter(None, [self.backbone, self.predictor, of_concepts]):
            network.to(device)

    def encode(self, views: Sequence[View], cached: bool = False) -> tuple[list[Scene], Vectors]:
        photos = {view.key: view.photo for view in views}
        concepts = self._concepts(views, photos, cached)
        scenes = self._graphs(views, photos, cached)
        if self.sources.concepts == "detector":
            concepts = [list(dict.fromkeys(r.label for r in scene.regions)) for scene in scenes]
        count = self.sources.concepts_per_photo
        scenes = [replace(s, concepts=own[:count]) for s, own in zip(scenes, concepts, strict=True)]
        if self.backbone is None:
            return scenes, Vectors({})
        if self.sources.visual == "global":
            return scenes, Vectors.of(self.backbone, photos, cached)

        # A photo in which nothing was found is still encoded, as a whole.
        scenes = [
            s if s.regions else replace(s, regions=[Region("photo", WHOLE_PHOTO)]) for s in scenes
        ]
        vectors = Vectors.of(self.backbone, region_crops(scenes, photos), cached)
        if self.sources.relations != "file":
            pending = progress(scenes, "relations", len(scenes))
            scenes = [self._with_relations(scene, vectors) for scene in pending]
        return scenes, vectors

    def _with_relations(self, scene: Scene, vectors: Vectors) -> Scene:
        if self.predictor is None:
            return replace(scene, relations=geometric_relations(scene.regions))
        relations = self.predictor.relate(scene.regions, vectors(scene.region_keys))
        return replace(scene, relations=relations)

    def _graphs(
        self, views: Sequence[View], photos: Mapping[str, Photo], cached: bool
    ) -> list[Scene]:
        if not self.sources.needs_regions:
            return [Scene(view.key) for view in views]
        if self.sources.relations == "file":
            if self.graphs_file is None:
                raise UserError(
                    "This model reads scene graphs from a file. Give it with --graphs FILE."
                )
            graphs, scenes = self.graphs_file.of([view.name for view in views]), []
            limit = self.detector.max_regions
            for view, (regions, relations) in zip(views, graphs, strict=True):
                kept = [r for r in relations if max(r.subject, r.object) < limit]
                scenes.append(Scene(view.key, regions[:limit], kept))
            return scenes

        def detect(key: str) -> list[Region]:
            return self.detector(photos[key], self.device)

        keys = [view.key for view in views]
        found = (
            cached_each("regions", asdict(self.detector), keys, detect)
            if cached
            else map(detect, keys)
        )
        return [
            Scene(key, [Region(label, tuple(box)) for label, box in regions])
            for key, regions in zip(keys, found, strict=True)
        ]

    def _concepts(
        self, views: Sequence[View], photos: Mapping[str, Photo], cached: bool
    ) -> list[list[str]]:
        if self.concepts_file:
            return self.concepts_file.of([view.name for view in views])
        if self.sources.needs_descriptions and all(view.descriptions for view in views):
            return described_concepts([view.descriptions for view in views])
        if self.sources.concepts in ("file", "descriptions"):
            given = "people's descriptions" if self.sources.needs_descriptions else "a file"
            raise UserError(
                f"This model reads each photo's concepts from {given}. Give the concepts with "
                '--concepts FILE, as JSON such as {"photo.jpg": ["dog", "beach"]}.'
            )
        if self.tagger is None:
            return [[] for _ in views]
        vectors = Vectors.of(self.tagger.backbone, photos, cached)
        count = self.sources.concepts_per_photo
        return [self.tagger.concepts(vectors([view.key])[0], count) for view in views]


def region_crops(scenes: Sequence[Scene], photos: Mapping[str, Photo]) -> dict[str, Crop]:
    return {
        key: Crop(photos[scene.key], region.box)
        for scene in scenes
        for key, region in zip(scene.region_keys, scene.regions, strict=True)
    }
