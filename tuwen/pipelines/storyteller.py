"""Photos in, story out."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import torch

from tuwen.console import note
from tuwen.data.stories import PhotoSequence, join_sentences, require_story_length
from tuwen.data.story_inputs import InputBuilder, StoryInputs
from tuwen.decoding.search import Search
from tuwen.decoding.stories import write_stories
from tuwen.errors import require
from tuwen.knowledge.commonsense import KnowledgeGraph
from tuwen.knowledge.perception import Perception, View
from tuwen.knowledge.scene import Scene
from tuwen.knowledge.scene_files import ByPhoto, parse_concepts, parse_graph
from tuwen.networks.story import StoryNetwork
from tuwen.vision.photos import Photo, each_photo
from tuwen.vision.vectors import Vectors


@dataclass(frozen=True)
class Story:
    sentences: list[str]  # one for each photo
    scenes: Sequence[Scene]

    @property
    def text(self) -> str:
        return join_sentences(self.sentences)

    def to_json(self, id: str, images: Iterable[object]) -> dict[str, Any]:
        return {
            "id": id,
            "images": [str(image) for image in images],
            "story": self.text,
            "concepts": [[*scene.concepts, *scene.expansions] for scene in self.scenes],
            "sentences": self.sentences,
        }


@dataclass
class Storyteller:
    perception: Perception
    knowledge: KnowledgeGraph | None
    build_inputs: InputBuilder
    network: StoryNetwork
    settings: dict[str, Any]  # the network's arguments
    search: Search

    def to(self, device: torch.device) -> Self:
        self.perception.to(device)
        self.network.to(device)
        return self

    def with_files(
        self,
        concepts: str | os.PathLike[str] | None = None,
        graphs: str | os.PathLike[str] | None = None,
        encoding: str = "utf-8",
    ) -> Self:
        """This model, reading its photos' concepts or scene graphs from files."""
        seeing = replace(self.perception)
        if concepts:
            require(seeing.sources.concepts != "none", "This model was trained with no concepts.")
            seeing.sources = replace(seeing.sources, concepts="file")
            seeing.concepts_file = ByPhoto(Path(concepts).expanduser(), parse_concepts, encoding)
        if graphs:
            require(seeing.sources.needs_regions, "This model was trained with no scene graphs.")
            seeing.sources = replace(seeing.sources, relations="file")
            seeing.graphs_file = ByPhoto(Path(graphs).expanduser(), parse_graph, encoding)
        return replace(self, perception=seeing)

    def tell(self, photos: Photo | Iterable[Photo], **settings: Any) -> str:
        """The story of one to ten paths or Pillow images. The settings are those of `story`."""
        return self.story(photos, **settings).text

    def story(self, photos: Photo | Iterable[Photo], seed: int = 0, **search: Any) -> Story:
        """With its sentences and scenes. `search` changes any of the model's `Search` settings."""
        given = list(each_photo(photos))
        require_story_length(len(given))
        settings = self.search.changed(**search)
        views = [View(str(n), str(getattr(p, "filename", p)), p) for n, p in enumerate(given)]
        scenes, vectors = self.perception.see(views)
        if unseen := self.build_inputs.unseen(scenes):
            note(f"Warning: training never saw {', '.join(unseen)}, so the model cannot use them.")
        return self.narrate([expanded(scenes, self.knowledge)], vectors, settings, seed)[0]

    def narrate(
        self,
        sequences: Sequence[Sequence[Scene]],
        vectors: Vectors,
        search: Search | None = None,
        seed: int = 0,
    ) -> list[Story]:
        """A sequence longer than any in training is told in parts: later places are untrained."""
        cuts = []
        for scenes in sequences:
            count = math.ceil(len(scenes) / self.network.max_photos)
            cuts.append(list(pairwise(len(scenes) * n // count for n in range(count + 1))))
        parts = [s[a:b] for s, spans in zip(sequences, cuts, strict=True) for a, b in spans]
        device = self.network.place.weight.device
        inputs = StoryInputs(*(tensor.to(device) for tensor in self.build_inputs(parts, vectors)))
        written = iter(self.write(inputs, search, seed))
        return [
            Story([sentence for _ in spans for sentence in next(written)], scenes)
            for scenes, spans in zip(sequences, cuts, strict=True)
        ]

    @torch.no_grad()
    def write(
        self, inputs: StoryInputs, search: Search | None = None, seed: int = 0
    ) -> list[list[str]]:
        tokens, photos = self.build_inputs.tokens, (inputs.places.amax(1) + 1).tolist()
        with torch.autocast(inputs.kinds.device.type, enabled=False):
            memory, is_real = self.network.encode(inputs)
            settings = search or self.search
            seeds = [(content + seed) % 2**63 for content in inputs.seeds.tolist()]
            stories = write_stories(
                self.network.bart, memory, is_real, photos, tokens.separator, settings, seeds
            )
        return [tokens.decode_story(story) for story in stories]


def expanded(scenes: Sequence[Scene], knowledge: KnowledgeGraph | None) -> list[Scene]:
    if knowledge is None:
        return list(scenes)
    gains = knowledge.expand([scene.concepts for scene in scenes])
    return [replace(scene, expansions=gain) for scene, gain in zip(scenes, gains, strict=True)]


def see_sequences(
    sequences: Sequence[PhotoSequence], perception: Perception, knowledge: KnowledgeGraph | None
) -> tuple[list[list[Scene]], Vectors]:
    """A dataset's photos, each seen once, through the cache."""
    photos = {photo.path: photo for sequence in sequences for photo in sequence.photos}
    views = [View(photo.fingerprint, str(path), path) for path, photo in photos.items()]
    scenes, vectors = perception.see(views, cached=True)
    by_path = dict(zip(photos, scenes, strict=True))
    return [expanded([by_path[p.path] for p in s.photos], knowledge) for s in sequences], vectors
