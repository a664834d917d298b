"""Storytelling as a task."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self, cast

import torch

from tuwen.console import note
from tuwen.data.description import StoryData, require_stories
from tuwen.data.records import SPLITS
from tuwen.data.stories import PhotoSequence, stories_in
from tuwen.decoding.search import Search
from tuwen.errors import require, require_counts, require_fractions
from tuwen.storage.model_folder import Stored
from tuwen.storytelling import stages
from tuwen.storytelling.bart_storyteller import BartStoryteller
from tuwen.storytelling.evaluation import StoryEvaluation, story_evaluator, story_workloads
from tuwen.storytelling.generation import validate_search
from tuwen.storytelling.knowledge.commonsense import KnowledgeGraph, read_triples
from tuwen.storytelling.knowledge.detectors import Detector
from tuwen.storytelling.knowledge.perception import Perception, Sources
from tuwen.storytelling.knowledge.scene_files import ByPhoto, parse_concepts, parse_graph
from tuwen.storytelling.knowledge.text_concepts import ConceptNoise
from tuwen.storytelling.knowledge.visual_genome import find_relationships
from tuwen.storytelling.pipeline import Story, Storyteller
from tuwen.storytelling.report import story_card, story_examples, write_story_report
from tuwen.storytelling.storage import store_storyteller
from tuwen.targets import Settings, make
from tuwen.training.costs import Work
from tuwen.training.evaluator import Evaluator
from tuwen.training.monitors import choose_monitor
from tuwen.training.task import Plan, Setup, Task
from tuwen.vision.backbone import Backbone
from tuwen.vision.text_matching import require_siglip

if TYPE_CHECKING:
    from transformers import BartForConditionalGeneration

RESNET = {"source": "torchvision", "name": "resnet152.IMAGENET1K_V1", "grid_size": 1}


@dataclass(kw_only=True)
class StoryTask(Task[StoryData, Storyteller, StoryEvaluation]):
    """conf/model/visual_story.yaml explains the settings."""

    backbone: Settings = field(default_factory=RESNET.copy)
    visual: str = "graph"
    visual_genome: str | Path | None = None
    detector: Settings = field(default_factory=dict)
    relations: Settings = field(default_factory=dict)
    concepts: Settings = field(default_factory=dict)
    knowledge: Settings = field(default_factory=dict)
    search: Settings = field(default_factory=dict)
    max_words: int = 50
    label_smoothing: float = 0.0
    prose: bool = False
    swap_concepts: bool = False  # in evaluation, as an ablation

    data_type, kind = StoryData, "storyteller"

    def __post_init__(self) -> None:
        super().__post_init__()
        relations = make("relations", self.relations, stages.RelationSettings)
        concepts = make("concepts", self.concepts, stages.ConceptSettings)
        self.relation_settings, self.concept_settings = relations, concepts
        self.concept_noise = make("concepts.noise", concepts.noise, ConceptNoise)
        self.knowledge_settings = make("knowledge", self.knowledge, stages.KnowledgeSettings)
        self.sources = Sources(self.visual, relations.source, concepts.source, concepts.per_photo)
        require(
            (self.visual, concepts.source) != ("none", "none"),
            "With visual=none and concepts.source=none the model would read nothing. Keep one.",
        )
        require_counts(max_words=self.max_words)
        require_fractions(label_smoothing=self.label_smoothing)

    @classmethod
    def for_evaluation(
        cls,
        scoring: Settings,
        run: Settings,
        concepts: object = None,
        graphs: object = None,
        swap_concepts: object = False,
        **options: object,
    ) -> Self:
        return replace(
            super().for_evaluation(scoring, run, **options),
            concepts={"file": concepts or run.get("concepts.file")},
            relations={"file": graphs or run.get("relations.file")},
            swap_concepts=bool(swap_concepts),
        )

    def require_data(self, data: object) -> None:
        require_stories(data)
        super().require_data(data)

    def plan(self, data: StoryData, monitor: str) -> Plan:
        sequences = self.sequences(data)
        names = "concepts.file", "relations.file"
        files = zip(names, self._files(self.sources, data), strict=True)
        require(
            not data.without_photos or self.sources.concepts == "siglip",
            "data.text_only imitates SigLIP's concepts, so it needs concepts.source=siglip.",
        )
        return Plan(
            f"{len(stories_in([*sequences['train'], *data.without_photos])):,} stories",
            choose_monitor(monitor, [sequence.references for sequence in sequences["val"]]),
            {name: str(file) for name, file in files if file},
        )

    def sequences(self, data: StoryData) -> dict[str, list[PhotoSequence]]:
        return data.stories_of(SPLITS, self.sources.needs_photos)

    def store(self, model: Storyteller) -> Stored:
        return store_storyteller(cast(BartStoryteller, model))

    def evaluator(
        self, model: Storyteller, data: StoryData, split: str, device: torch.device
    ) -> Evaluator[Story, StoryEvaluation]:
        needs_photos = True
        if isinstance(model, BartStoryteller):
            model = replace(self.with_files(model, data), swaps_concepts=self.swap_concepts)
            needs_photos = model.perception.sources.needs_photos
        sequences = data.stories_of([split], needs_photos)[split]
        return story_evaluator(
            model, sequences, data.story_protocol(split), **self.standard_scoring
        )

    def facts(
        self, model: Storyteller, evaluations: Mapping[str, StoryEvaluation]
    ) -> dict[str, object]:
        cut = {split: found.cut for split, found in evaluations.items()}
        return {"search": asdict(model.search), "cut": cut}

    write_report, model_card = staticmethod(write_story_report), staticmethod(story_card)
    examples = staticmethod(story_examples)

    def workloads(self, model: Storyteller, evaluation: StoryEvaluation) -> Iterator[Work]:
        return story_workloads(evaluation)

    def _files(self, sources: Sources, data: StoryData) -> tuple[Path | None, Path | None]:
        """The files of concepts and of scene graphs, whose paths a stored model does not hold."""
        given = self.concept_settings.file, self.relation_settings.file
        concepts, graphs = (Path(file).expanduser().absolute() if file else None for file in given)
        if sources.concepts == "file":
            concepts = concepts or data.root / "concepts.json"
            remedy = "Name the concepts' file: concepts.file=FILE."
            require(concepts.is_file(), f"There is no {concepts}. {remedy}")
        return concepts, graphs

    def with_files(self, model: BartStoryteller, data: StoryData) -> BartStoryteller:
        concepts, graphs = self._files(sources := model.perception.sources, data)
        is_unused = sources.relations == "file" and not sources.needs_regions
        return model.with_files(concepts, None if is_unused else graphs, data.encoding)

    def _visual_genome(self, data: StoryData) -> Path:
        return Path(self.visual_genome).expanduser() if self.visual_genome else data.visual_genome()

    def knowledge_graph(self, data: StoryData) -> KnowledgeGraph | None:
        settings = self.knowledge_settings
        if not settings.enabled or self.sources.concepts == "none":
            return None
        path = Path(settings.file or find_relationships(self._visual_genome(data))).expanduser()
        triples = read_triples(path, settings.more_than, data.encoding)
        note(f"The knowledge graph has {len(triples):,} triples, from {path}.")
        return KnowledgeGraph(triples, settings.max_concepts, settings.neighbour_room)

    def perception(
        self, setup: Setup[StoryData], sentences: Sequence[str]
    ) -> tuple[Perception, dict[str, object]]:
        """What reads the photos, with the reports of the stages that it trains."""
        (data, device, train_stage), sources, concepts = setup, self.sources, self.concept_settings
        detector, reports = make("detector", self.detector, Detector), dict[str, object]()
        perception, sequences = Perception(sources, detector, device=device), self.sequences(data)
        of_concepts, of_graphs = self._files(sources, data)
        is_read = sources.concepts == "file", sources.relations == "file"
        require(bool(of_concepts) == is_read[0], "concepts.file needs concepts.source=file.")
        require(
            bool(of_graphs) == is_read[1], "relations.file and relations.source=file go together."
        )
        if of_concepts:
            perception.concepts_file = ByPhoto(of_concepts, parse_concepts, data.encoding)
        if of_graphs:
            perception.graphs_file = ByPhoto(of_graphs, parse_graph, data.encoding)
        photos = [p for split in SPLITS for s in sequences[split] for p in s.photos]
        for file in filter(None, [perception.concepts_file, perception.graphs_file]):
            file.of(list(dict.fromkeys(str(photo.path) for photo in photos)))  # the test photos too
        if sources.concepts == "siglip":
            require(data.language == "en", "SigLIP reads English only. Change concepts.source.")
            require_counts(min_count=concepts.min_count, max_words=concepts.max_words)
            require_siglip("concepts.backbone.name", concepts.backbone["name"])
        if sources.visual != "none":
            is_frozen = not self.backbone.get("finetune")
            require(is_frozen, "Regions are cached: set backbone.finetune=false.")
            perception.backbone = backbone = make("backbone", self.backbone, Backbone).to(device)
            if (sources.visual, sources.relations) == ("graph", "message_passing"):
                rest = backbone, detector.max_regions, data.bad_files == "skip", train_stage
                perception.predictor, reports["relations"] = stages.train_relation_predictor(
                    self.relation_settings, self._visual_genome(data), *rest
                )
        if sources.concepts == "siglip":
            perception.tagger = stages.concept_tagger(concepts, sentences, device)
        return perception, reports

    def require_positions(
        self, bart: "BartForConditionalGeneration", search: Search, photos: int
    ) -> None:
        """Checked before the stages, which take hours on a whole dataset."""
        validate_search(search, photos, bart)
        limit = bart.config.max_position_embeddings
        detector = make("detector", self.detector, Detector)
        regions = {"graph": detector.max_regions, "global": 1}.get(self.visual, 0)
        concepts = max(self.concept_settings.per_photo, self.knowledge_settings.max_concepts)
        require(
            photos * (1 + max(regions + concepts, self.max_words)) + 3 <= limit,
            f"A story would not fit BART's {limit} positions. Lower detector.max_regions, "
            "concepts.per_photo, knowledge.max_concepts or text.max_words.",
        )
