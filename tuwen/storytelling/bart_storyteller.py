"""The paper's storyteller: scenes and concepts into BART."""

import math
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise, zip_longest
from pathlib import Path
from typing import Self

import torch

from tuwen.console import note
from tuwen.data.stories import PhotoSequence, require_story_length
from tuwen.decoding.search import Search
from tuwen.decoding.seeding import photo_key
from tuwen.errors import require
from tuwen.storytelling.bart_decoder import BartDecoder
from tuwen.storytelling.generation import cut_sentences, generate_stories, validate_search
from tuwen.storytelling.inputs import InputBuilder, StoryInputs
from tuwen.storytelling.knowledge.commonsense import KnowledgeGraph
from tuwen.storytelling.knowledge.perception import Perception, View
from tuwen.storytelling.knowledge.scene_files import ByPhoto, parse_concepts, parse_graph
from tuwen.storytelling.matching import AlbumMatcher
from tuwen.storytelling.networks.story import StoryNetwork
from tuwen.storytelling.pipeline import Story, Storyteller
from tuwen.storytelling.prose import as_prose
from tuwen.storytelling.ranking import SentenceRanker
from tuwen.storytelling.sampling import Sentence, sample_story
from tuwen.storytelling.scene import Scene
from tuwen.targets import Settings
from tuwen.vision.photos import Photo, each_photo
from tuwen.vision.vectors import Vectors


@dataclass
class BartStoryteller(Storyteller):
    perception: Perception
    knowledge: KnowledgeGraph | None
    build_inputs: InputBuilder
    network: StoryNetwork
    settings: Settings  # the network's arguments
    search: Search
    swaps_concepts: bool = False  # an ablation, which gives each story another album's concepts
    prose: bool = False  # `story` rewrites VIST's tokens. What is scored stays as it was generated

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
        perception = replace(self.perception)
        if concepts:
            require(
                perception.sources.concepts != "none", "This model was trained with no concepts."
            )
            perception.sources = replace(perception.sources, concepts="file")
            perception.concepts_file = ByPhoto(
                Path(concepts).expanduser(), parse_concepts, encoding
            )
        if graphs:
            require(
                perception.sources.needs_regions, "This model was trained with no scene graphs."
            )
            perception.sources = replace(perception.sources, relations="file")
            perception.graphs_file = ByPhoto(Path(graphs).expanduser(), parse_graph, encoding)
        return replace(self, perception=perception)

    def without_prose(self) -> Self:
        return replace(self, prose=False)

    def story(
        self, photos: Photo | Iterable[Photo], seed: int = 0, raw: object = False, **search: object
    ) -> Story:
        """`raw` keeps the tokens of a model that would otherwise rewrite them as prose."""
        given = list(each_photo(photos))
        require_story_length(len(given))
        settings = self.search.changed(**search)
        views = [View(photo_key(p), str(getattr(p, "filename", p)), p) for p in given]
        scenes, vectors = self.perception.encode(views)
        if unseen := self.build_inputs.unseen(scenes):
            note(f"Warning: training never saw {', '.join(unseen)}, so the model cannot use them.")
        [story] = self.narrate([expanded(scenes, self.knowledge)], vectors, settings, seed, [given])
        if raw or not self.prose:
            return story
        return replace(story, sentences=[*map(as_prose, story.sentences)])

    def narrate(
        self,
        sequences: Sequence[Sequence[Scene]],
        vectors: Vectors,
        search: Search | None = None,
        seed: int = 0,
        photos: Sequence[Sequence[Photo]] = (),
    ) -> list[Story]:
        """With `best_of`, sentences are ranked by the `photos`, if the model reads pixels."""
        search, cuts = search or self.search, [*map(self._spans, sequences)]
        if search.best_of > 1:
            albums = zip_longest(sequences, photos if self.perception.sources.needs_photos else ())
            return [self._ranked(own, vectors, search, seed, given or ()) for own, given in albums]
        parts = [s[a:b] for s, spans in zip(sequences, cuts, strict=True) for a, b in spans]
        tokens, stories = self.build_inputs.tokens, []
        generated = iter(self._generate_tokens(self._inputs(parts, vectors), search, seed))
        for scenes, spans in zip(sequences, cuts, strict=True):
            own_parts = list(islice(generated, len(spans)))
            sentences = [sentence for part in own_parts for sentence in tokens.decode_story(part)]
            marks = (cut_sentences(part, tokens.separator, search.max_length) for part in own_parts)
            cut = tuple(n for n, is_cut in enumerate(chain.from_iterable(marks)) if is_cut)
            stories.append(Story(sentences, scenes, cut))
        return stories

    def _spans(self, scenes: Sequence[Scene]) -> list[tuple[int, int]]:
        """A sequence longer than any in training is split: its later positions are untrained."""
        count = math.ceil(len(scenes) / self.network.max_photos)
        return list(pairwise(len(scenes) * n // count for n in range(count + 1)))

    def _inputs(self, sequences: Sequence[Sequence[Scene]], vectors: Vectors) -> StoryInputs:
        device = self.network.place.weight.device
        return StoryInputs(*(tensor.to(device) for tensor in self.build_inputs(sequences, vectors)))

    @torch.no_grad()
    def _ranked(
        self,
        scenes: Sequence[Scene],
        vectors: Vectors,
        search: Search,
        seed: int,
        photos: Sequence[Photo],
    ) -> Story:
        bart, device, told = self.network.bart, self.network.place.weight.device, list[Sentence]()
        concepts = [" ".join(scene.concepts) for scene in scenes]
        ranker = SentenceRanker(AlbumMatcher(photos, device), concepts)

        def choose(story: Sequence[str], candidates: Sequence[Sentence]) -> Sentence:
            return ranker([*(earlier.text for earlier in told), *story], candidates)

        for start, stop in self._spans(scenes):
            validate_search(search, stop - start, bart)
            inputs = self._inputs([scenes[start:stop]], vectors)
            own_seed = (int(inputs.seeds) + seed) % 2**63
            with torch.autocast(device.type, enabled=False):
                decoder = BartDecoder(bart, self.build_inputs.tokens, *self.network.encode(inputs))
                told += sample_story(decoder, stop - start, search, own_seed, choose)
        return Story.of(told, scenes, ranker.model_name)

    def generate(self, inputs: StoryInputs) -> list[list[str]]:
        stories = self._generate_tokens(inputs, self.search, seed=0)
        return [self.build_inputs.tokens.decode_story(story) for story in stories]

    @torch.no_grad()
    def _generate_tokens(self, inputs: StoryInputs, search: Search, seed: int) -> list[list[int]]:
        tokens, photos = self.build_inputs.tokens, (inputs.places.amax(1) + 1).tolist()
        with torch.autocast(inputs.kinds.device.type, enabled=False):
            memory, is_real = self.network.encode(inputs)
            seeds = [(content + seed) % 2**63 for content in inputs.seeds.tolist()]
            return generate_stories(
                self.network.bart, memory, is_real, photos, tokens.separator, search, seeds
            )

    def for_sequences(
        self, sequences: Sequence[PhotoSequence]
    ) -> Callable[[Sequence[int]], list[Story]]:
        scenes, vectors = encode_sequences(sequences, self.perception, self.knowledge)
        if self.swaps_concepts:
            has_concepts = self.perception.sources.concepts != "none"
            require(has_concepts, "This model has no concepts to swap.")
            scenes = [expanded(own, self.knowledge) for own in _swapped(sequences, scenes)]
        paths = [[photo.path for photo in sequence.photos] for sequence in sequences]
        return lambda rows: self.narrate(
            [scenes[row] for row in rows], vectors, photos=[paths[row] for row in rows]
        )

    def concept_model(self) -> str | None:
        tagger = self.perception.tagger
        return tagger.backbone.name if tagger else None

    def summary(self) -> dict[str, str]:
        sources, knowledge = self.perception.sources, self.knowledge
        return {
            "visual": sources.visual,
            "relations": sources.relations if sources.visual == "graph" else "none",
            "concepts": sources.concepts + " (another album's)" * self.swaps_concepts,
            "knowledge": f"{len(knowledge.triples)} triples" if knowledge else "none",
        }


def expanded(scenes: Sequence[Scene], knowledge: KnowledgeGraph | None) -> list[Scene]:
    if knowledge is None:
        return list(scenes)
    added = knowledge.expand([scene.concepts for scene in scenes])
    return [replace(scene, expansions=own) for scene, own in zip(scenes, added, strict=True)]


def encode_sequences(
    sequences: Sequence[PhotoSequence], perception: Perception, knowledge: KnowledgeGraph | None
) -> tuple[list[list[Scene]], Vectors]:
    """A dataset's photos, each encoded once, through the cache."""
    photos = {photo.path: photo for sequence in sequences for photo in sequence.photos}
    views = [View(p.fingerprint, str(path), path, p.captions) for path, p in photos.items()]
    scenes, vectors = perception.encode(views, cached=True)
    by_path = dict(zip(photos, scenes, strict=True))
    return [expanded([by_path[p.path] for p in s.photos], knowledge) for s in sequences], vectors


def _swapped(
    sequences: Sequence[PhotoSequence], scenes: Sequence[Sequence[Scene]]
) -> list[list[Scene]]:
    """Each sequence takes the concepts of one that is far from it when they are sorted by album."""
    order = sorted(range(len(sequences)), key=lambda n: (sequences[n].album, sequences[n].id))
    require(len({s.album for s in sequences}) > 1, "Swapping concepts needs two albums.")
    swapped = {}
    for rank, own in enumerate(order):
        others = (order[(rank + len(order) // 2 + step) % len(order)] for step in range(len(order)))
        source = scenes[next(n for n in others if sequences[n].album != sequences[own].album)]
        swapped[own] = [
            replace(s, concepts=source[n % len(source)].concepts) for n, s in enumerate(scenes[own])
        ]
    return [swapped[n] for n in range(len(sequences))]
