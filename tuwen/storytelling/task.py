"""Storytelling as a task."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self, cast

import torch

from tuwen.data.description import StoryData
from tuwen.data.records import SPLITS
from tuwen.data.stories import PhotoSequence
from tuwen.decoding.search import Search
from tuwen.errors import blaming, require, require_choice, require_counts
from tuwen.metrics.tokens import choose_tokenizer
from tuwen.reports.examples import Example, example_rows
from tuwen.storage.model_folder import Stored
from tuwen.storytelling import stages
from tuwen.storytelling.bart_storyteller import BartStoryteller, encode_sequences
from tuwen.storytelling.batches import StoryDataset, StoryExample, count_cut
from tuwen.storytelling.evaluation import StoryEvaluation, story_evaluator
from tuwen.storytelling.generation import require_room
from tuwen.storytelling.inputs import InputBuilder
from tuwen.storytelling.knowledge.commonsense import KnowledgeGraph
from tuwen.storytelling.knowledge.detectors import Detector
from tuwen.storytelling.knowledge.perception import Perception, Sources
from tuwen.storytelling.knowledge.scene_files import ByPhoto, parse_concepts, parse_graph
from tuwen.storytelling.knowledge.text_concepts import ConceptNoise, TextConcepts
from tuwen.storytelling.knowledge.visual_genome import find_relationships
from tuwen.storytelling.networks.bart import StoryTokens, build_bart
from tuwen.storytelling.networks.story import StoryNetwork
from tuwen.storytelling.pipeline import Story, Storyteller
from tuwen.storytelling.report import story_card, story_example, write_story_report
from tuwen.storytelling.scene import Scene
from tuwen.storytelling.storage import store_storyteller
from tuwen.targets import Settings, make
from tuwen.training.evaluator import Evaluator
from tuwen.training.monitors import choose_monitor
from tuwen.training.seeds import seed_all
from tuwen.training.task import Plan, Setup, Task
from tuwen.vision.backbone import Backbone
from tuwen.vision.text_matching import require_siglip
from tuwen.vision.vectors import Vectors

RESNET = {"source": "torchvision", "name": "resnet152.IMAGENET1K_V1", "grid_size": 1}
BART: dict[str, Any] = {"bart": "facebook/bart-base", "bart_sizes": {}, "freeze": []}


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
    swap_concepts: bool = False  # in evaluation, as a control

    data_type = StoryData

    def __post_init__(self) -> None:
        super().__post_init__()
        self._relations = relations = make("relations", self.relations, stages.RelationSettings)
        self._concepts = concepts = make("concepts", self.concepts, stages.ConceptSettings)
        self._noise = make("concepts.noise", concepts.noise, ConceptNoise)
        self._knowledge = make("knowledge", self.knowledge, stages.KnowledgeSettings)
        self.sources = Sources(self.visual, relations.source, concepts.source, concepts.per_photo)
        require(
            (self.visual, concepts.source) != ("none", "none"),
            "With visual=none and concepts.source=none the model would read nothing. Keep one.",
        )
        require_counts(max_words=self.max_words)
        self._encoded: tuple[list[list[Scene]], Vectors] | None = None  # from `parts` to `datasets`
        self._cut: dict[str, int] = {}  # of the training sentences

    @classmethod
    def for_evaluation(cls, scoring: Settings, run: Settings, **options: Any) -> Self:
        concepts = {"file": options.pop("concepts") or run.get("concepts.file")}
        relations = {"file": options.pop("graphs") or run.get("relations.file")}
        own = {"concepts": concepts, "relations": relations}
        own["swap_concepts"] = options.pop("swap_concepts")
        return replace(super().for_evaluation(scoring, run, **options), **cast(Any, own))

    def require_data(self, data: object) -> None:
        name = getattr(data, "name", data)
        require(
            isinstance(data, StoryData), f"{name} has no stories. Use data=vist or data=folder."
        )

    def plan(self, data: StoryData, monitor: str) -> Plan:
        sequences = data.stories_of(SPLITS, self.sources.needs_photos)
        names = "concepts.file", "relations.file"
        files = zip(names, self._files(self.sources, data), strict=True)
        require(
            not data.without_photos or self.sources.concepts == "siglip",
            "data.text_only imitates SigLIP's concepts, so it needs concepts.source=siglip.",
        )
        return Plan(
            f"{len(_stories([*sequences['train'], *data.without_photos])):,} stories",
            choose_monitor(monitor, [sequence.references for sequence in sequences["val"]]),
            {name: str(file) for name, file in files if file},
        )

    def parts(self, setup: Setup[StoryData], network: Settings) -> dict[str, Any]:
        sequences = setup.data.stories_of(SPLITS, self.sources.needs_photos)
        taught = [*sequences["train"], *setup.data.without_photos]
        sentences = [text for story in _stories(taught) for text in story]
        settings = BART | dict(network)
        # conf/ has the module's own arguments under model.module.
        own = {k: v for k, v in settings.pop("module", {}).items() if k != "_target_"}
        own |= {key: settings.pop(key) for key in settings.keys() & {"bart_lr_scale"}}
        embedding = settings.pop("concept_embedding", "own")
        require_choice("model.concept_embedding", embedding, ["own", "bart"])
        search, bart = make("search", self.search, Search), settings["bart"]
        scoring = choose_tokenizer(self.scoring.get("tokenizer", "auto"), sentences, "vist")
        knowledge = self._knowledge_graph(setup.data)
        require(
            not Path(str(bart)).is_absolute(), "model.bart is stored, so it must be a hub name."
        )
        tokens = StoryTokens.pretrained(bart) if bart else StoryTokens.trained_on(sentences)
        detector = make("detector", self.detector, Detector)
        self._require_sound(settings, search, detector, taught)
        perception = self._perception(setup, detector, sequences, sentences)
        known = [*sequences["train"], *sequences["val"]]
        self._encoded = encode_sequences(known, perception, knowledge)

        # The network's sizes depend on what the training photos show.
        training = self._encoded[0][: len(sequences["train"])]
        scenes = [scene for each in training for scene in each]
        predicates = sorted({relation.predicate for s in scenes for relation in s.relations})
        seen = {word for s in scenes for word in (*s.concepts, *s.expansions)}
        if perception.tagger and (text_only := _stories(setup.data.without_photos)):
            seen |= {*perception.tagger.words, *(knowledge.reachable() if knowledge else ())}
            self.reports["text_only"] = {"stories": len(text_only), **asdict(self._noise)}
        words = sorted(seen)
        has_words = embedding == "own" and words
        inputs = InputBuilder(tokens, self.visual, predicates, words if has_words else None)
        if settings.pop("own_photo", False):
            settings["separator"] = tokens.separator
        if not bart:
            size = tokens.tokenizer.get_vocab_size()
            settings["bart_sizes"] = {**settings["bart_sizes"], "vocab_size": size}
        settings |= {
            "max_photos": max(len(sequence.photos) for sequence in taught),
            "region_size": perception.backbone and perception.backbone.shape.vector_size,
            "predicates": 1 + len(predicates) if self.visual == "graph" else None,
            "concept_words": 1 + len(words) if has_words else None,
        }
        seed_all(self.seed)
        built = make("model", settings, StoryNetwork)
        parts = perception, knowledge, inputs, built, settings, search
        return own | {
            "storyteller": BartStoryteller(*parts, prose=self.prose),
            "optimization": self.optimization(),
            "label_smoothing": self.label_smoothing,
            "scoring_tokenizer": scoring,
        }

    def datasets(self, model: BartStoryteller, data: StoryData) -> dict[str, StoryDataset]:
        """Validation cuts a story that is longer than any in training."""
        sequences = data.stories_of(SPLITS, model.perception.sources.needs_photos)
        known = [*sequences["train"], *sequences["val"]]
        encoded, self._encoded = self._encoded, None
        scenes, vectors = encoded or encode_sequences(
            known, self._with_files(model, data).perception, model.knowledge
        )
        inputs, count = model.build_inputs, model.network.max_photos
        taught = [*sequences["train"], *data.without_photos]
        self._cut["training"] = count_cut(taught, inputs.tokens, self.max_words)
        examples: dict[str, list[StoryExample]] = {"train": [], "val": []}
        for sequence, own in zip(known, scenes, strict=True):
            told = [inputs.tokens.encode_story(s[:count], self.max_words) for s in sequence.stories]
            for group in [[story] for story in told] if sequence.split == "train" else [told]:
                examples[str(sequence.split)].append(StoryExample(sequence, own[:count], group))
        datasets = {split: StoryDataset(each, inputs, vectors) for split, each in examples.items()}
        if data.without_photos and (tagger := model.perception.tagger):
            source = TextConcepts(tagger, model.knowledge, self._concepts.per_photo, self._noise)
            datasets["train"].add_text_only(data.without_photos, source, self.max_words)
        return datasets

    def store(self, model: Storyteller) -> Stored:
        return store_storyteller(cast(BartStoryteller, model))

    def evaluator(
        self, model: Storyteller, data: StoryData, split: str, device: torch.device
    ) -> Evaluator[Story, StoryEvaluation]:
        needs_photos = True
        if isinstance(model, BartStoryteller):
            model = replace(self._with_files(model, data), swaps_concepts=self.swap_concepts)
            needs_photos = model.perception.sources.needs_photos
        sequences = data.stories_of([split], needs_photos)[split]
        return story_evaluator(
            model, sequences, data.story_protocol(split), **self.standard_scoring
        )

    def facts(
        self, model: Storyteller, evaluations: Mapping[str, StoryEvaluation]
    ) -> dict[str, object]:
        cut = {split: found.cut for split, found in evaluations.items()} | self._cut
        return {"search": asdict(model.search), "cut": cut, **self.reports}

    def write_report(
        self,
        folder: Path,
        title: str,
        model: Storyteller,
        evaluation: StoryEvaluation,
        metrics: dict[str, Any],
    ) -> None:
        write_story_report(folder, title, evaluation, metrics)

    model_card = staticmethod(story_card)

    def examples(self, model: Storyteller, evaluation: StoryEvaluation) -> list[Example]:
        return [story_example(evaluation, row) for row in example_rows(len(evaluation.stories))]

    def _files(self, sources: Sources, data: StoryData) -> tuple[Path | None, Path | None]:
        """Of the photos' concepts and scene graphs. A stored model holds no path."""
        given = self._concepts.file, self._relations.file
        concepts, graphs = (Path(file).expanduser().absolute() if file else None for file in given)
        if sources.concepts == "file":
            concepts = concepts or data.root / "concepts.json"
            remedy = "Name the concepts' file: concepts.file=FILE."
            require(concepts.is_file(), f"There is no {concepts}. {remedy}")
        return concepts, graphs

    def _with_files(self, model: BartStoryteller, data: StoryData) -> BartStoryteller:
        concepts, graphs = self._files(sources := model.perception.sources, data)
        is_idle = sources.relations == "file" and not sources.needs_regions
        return model.with_files(concepts, None if is_idle else graphs, data.encoding)

    def _visual_genome(self, data: StoryData) -> Path:
        return Path(self.visual_genome).expanduser() if self.visual_genome else data.visual_genome()

    def _knowledge_graph(self, data: StoryData) -> KnowledgeGraph | None:
        if not self._knowledge.enabled or self.sources.concepts == "none":
            return None
        file = self._knowledge.file or find_relationships(self._visual_genome(data))
        return stages.knowledge_graph(self._knowledge, Path(file).expanduser(), data.encoding)

    def _perception(
        self,
        setup: Setup[StoryData],
        detector: Detector,
        sequences: Mapping[str, Sequence[PhotoSequence]],
        sentences: Sequence[str],
    ) -> Perception:
        (data, device, train_stage), sources, concepts = setup, self.sources, self._concepts
        perception = Perception(sources, detector, device=device)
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
                perception.predictor, self.reports["relations"] = stages.train_relation_predictor(
                    self._relations, self._visual_genome(data), *rest
                )
        if sources.concepts == "siglip":
            perception.tagger = stages.concept_tagger(concepts, sentences, device)
        return perception

    def _require_sound(
        self, model: Settings, search: Search, detector: Detector, training: Sequence[PhotoSequence]
    ) -> None:
        """Before the stages, which take hours on a whole dataset."""
        require_counts(**{k: v for k, v in model.items() if k.endswith(("_size", "_depth"))})
        require_counts(0, **{"model.lora_rank": (rank := model.get("lora_rank", 0))})
        require(model["bart"] or not rank, "model.lora_rank needs a pretrained model.bart.")
        with blaming("model"):
            bart = build_bart(model["bart"], model["bart_sizes"], model["freeze"])
        photos = max(len(sequence.photos) for sequence in training)
        require_room(search, photos, bart)
        limit = bart.config.max_position_embeddings
        regions = {"graph": detector.max_regions, "global": 1}.get(self.visual, 0)
        concepts = max(self._concepts.per_photo, self._knowledge.max_concepts)
        require(
            photos * (1 + max(regions + concepts, self.max_words)) + 3 <= limit,
            f"A story would not fit BART's {limit} positions. Lower detector.max_regions, "
            "concepts.per_photo, knowledge.max_concepts or text.max_words.",
        )


def _stories(sequences: Sequence[PhotoSequence]) -> list[tuple[str, ...]]:
    return [story for sequence in sequences for story in sequence.stories]
