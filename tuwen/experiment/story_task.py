"""The parts of a run that are particular to storytelling."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from omegaconf import DictConfig
from pytorch_lightning import seed_everything

from tuwen.console import note
from tuwen.data.records import SPLITS
from tuwen.data.stories import PhotoSequence
from tuwen.data.story_batches import StoryDataset, StoryExample
from tuwen.data.story_inputs import InputBuilder
from tuwen.decoding.stories import require_room
from tuwen.errors import require, require_choice, require_counts
from tuwen.experiment.building import blaming, build, factory, plain
from tuwen.experiment.monitors import choose_monitor
from tuwen.experiment.relation_stage import train_relation_predictor
from tuwen.experiment.task import Task
from tuwen.knowledge.commonsense import KnowledgeGraph, read_triples
from tuwen.knowledge.concepts import ConceptTagger, concept_words, embed_words
from tuwen.knowledge.perception import Perception, Sources
from tuwen.knowledge.scene import Scene
from tuwen.knowledge.scene_files import ByPhoto, parse_concepts, parse_graph
from tuwen.knowledge.visual_genome import find_relationships
from tuwen.metrics.tokens import choose_tokenizer
from tuwen.networks.bart import StoryTokens, build_bart
from tuwen.networks.story import StoryNetwork
from tuwen.pipelines.story_evaluation import StoryEvaluation, evaluate_stories
from tuwen.pipelines.storyteller import Storyteller, see_sequences
from tuwen.training.optimization import Optimization
from tuwen.vision.detectors import Detector
from tuwen.vision.text_matching import require_siglip


def load_stories(
    data: Any, splits: Sequence[str], sources: Sources
) -> dict[str, list[PhotoSequence]]:
    require(
        hasattr(data, "load_stories"), f"{data.name} has no stories. Use data=vist or data=folder."
    )
    return data.load_stories(splits, sources.needs_photos)


def concepts_file(given: str | None, data: Any) -> Path:
    path = Path(given).expanduser().absolute() if given else data.root / "concepts.json"
    require(path.is_file(), f"There is no {path}. Name the concepts' file: concepts.file=FILE.")
    return path


class StoryTask(Task):
    def __init__(self, config: DictConfig, data: Any) -> None:
        self.config, self.data = config, data
        concepts, relations = config.concepts, config.relations
        self.sources = Sources(config.visual, relations.source, concepts.source, concepts.per_photo)
        require(
            (config.visual, concepts.source) != ("none", "none"),
            "With visual=none and concepts.source=none the model would read nothing. Keep one.",
        )
        require(not config.init_from, "init_from is for captioners. Name a BART with model.bart.")
        require_choice("model.concept_embedding", config.model.concept_embedding, ["own", "bart"])
        require_counts(max_words=config.text.max_words)
        self.sequences = load_stories(data, SPLITS, self.sources)
        if concepts.source == "file":
            concepts.file = str(concepts_file(concepts.file, data))
        if relations.file:
            relations.file = str(Path(relations.file).expanduser().absolute())
        stories = [story for sequence in self.sequences["train"] for story in sequence.stories]
        self.sentences = [sentence for story in stories for sentence in story]
        choose_monitor(config, [sequence.references for sequence in self.sequences["val"]])
        self.training_set = f"{len(stories):,} stories"
        self.reports: dict[str, Any] = {}

    def prepare(self, device: torch.device) -> Any:
        config, sequences = self.config, self.sequences
        search, schedule = build("search", config.search), build("scheduler", config.scheduler)
        scoring = choose_tokenizer(config.scoring.tokenizer, self.sentences)
        bart, knowledge = config.model.bart, self._knowledge()
        require(
            not Path(str(bart)).is_absolute(), "model.bart is stored, so it must be a hub name."
        )
        tokens = StoryTokens.pretrained(bart) if bart else StoryTokens.trained_on(self.sentences)
        self._require_sound_network(search)
        perception = self._perception(device)
        seen, vectors = see_sequences(
            [*sequences["train"], *sequences["val"]], perception, knowledge
        )

        # The network's sizes depend on what the training photos show.
        training = seen[: len(sequences["train"])]
        inputs = self._input_builder(tokens, [scene for scenes in training for scene in scenes])
        settings = self._network_settings(inputs, perception, max(map(len, training)))
        seed_everything(config.seed, verbose=False)
        with blaming("model"):
            network = StoryNetwork(**settings)
        teller = Storyteller(perception, knowledge, inputs, network, settings, search)
        module = build(
            "model",
            config.model.module,
            storyteller=teller,
            optimization=Optimization(factory("optimizer", config.optimizer), schedule),
            label_smoothing=config.label_smoothing,
            scoring_tokenizer=scoring,
        )
        module.build_optimizer()  # refuses a wrong setting

        # Validation cuts a story that is longer than any in training.
        remaining, count = iter(seen), network.max_photos
        for split in ("train", "val"):
            examples = []
            for sequence, scenes in zip(sequences[split], remaining, strict=False):
                told = [
                    tokens.encode_story(s[:count], config.text.max_words) for s in sequence.stories
                ]
                groups = [[story] for story in told] if split == "train" else [told]
                examples += [StoryExample(sequence, scenes[:count], group) for group in groups]
            self.data.datasets[split] = StoryDataset(examples, inputs, vectors)
        self.files = (perception.concepts_file, perception.graphs_file)
        return module

    def evaluate(self, teller: Storyteller, split: str) -> StoryEvaluation:
        teller.perception.concepts_file, teller.perception.graphs_file = self.files
        protocol = self.data.story_protocol(split)
        return evaluate_stories(teller, self.sequences[split], protocol, **self.config.scoring)

    def stage_reports(self) -> dict[str, Any]:
        return self.reports

    def _visual_genome(self) -> Path:
        given = self.config.visual_genome
        return Path(given).expanduser() if given else self.data.visual_genome()

    def _knowledge(self) -> KnowledgeGraph | None:
        settings = self.config.knowledge
        if not settings.enabled or self.sources.concepts == "none":
            return None
        path = (
            Path(settings.file).expanduser()
            if settings.file
            else find_relationships(self._visual_genome())
        )
        triples = read_triples(path, settings.more_than, self.data.encoding)
        note(f"The knowledge graph has {len(triples):,} triples, from {path}.")
        return KnowledgeGraph(triples, settings.max_concepts, settings.neighbour_room)

    def _perception(self, device: torch.device) -> Perception:
        config, sources, encoding = self.config, self.sources, self.data.encoding
        concepts, relations = config.concepts, config.relations
        with blaming("detector"):
            seeing = Perception(sources, Detector(**plain(config.detector)), device=device)
        require(
            not concepts.file or sources.concepts == "file",
            "concepts.file needs concepts.source=file.",
        )
        require(
            bool(relations.file) == (sources.relations == "file"),
            "relations.file and relations.source=file go together.",
        )
        if sources.concepts == "file":
            seeing.concepts_file = ByPhoto(Path(concepts.file), parse_concepts, encoding)
        if relations.file:
            seeing.graphs_file = ByPhoto(Path(relations.file), parse_graph, encoding)
        photos = [p for split in SPLITS for s in self.sequences[split] for p in s.photos]
        for file in filter(None, [seeing.concepts_file, seeing.graphs_file]):
            file.of(list(dict.fromkeys(str(photo.path) for photo in photos)))  # the test photos too
        if sources.concepts == "siglip":
            require(
                self.data.language == "en", "SigLIP reads English only. Change concepts.source."
            )
            require_counts(min_count=concepts.min_count, max_words=concepts.max_words)
            require_siglip("concepts.backbone.name", concepts.backbone.name)
        if sources.visual != "none":
            require(
                not config.backbone.finetune, "Regions are cached: set backbone.finetune=false."
            )
            seeing.backbone = backbone = build("backbone", config.backbone).to(device)
            if (sources.visual, sources.relations) == ("graph", "message_passing"):
                most, skip = seeing.detector.max_regions, self.data.bad_files == "skip"
                trained = train_relation_predictor(
                    relations, self._visual_genome(), backbone, most, skip
                )
                seeing.predictor, self.reports["relations"] = trained
        if sources.concepts == "siglip":
            words = concept_words(self.sentences, concepts.min_count, concepts.max_words)
            eye = build("concepts.backbone", concepts.backbone).to(device)
            embeddings = embed_words(concepts.backbone.name, words, eye)
            seeing.tagger = ConceptTagger(eye, words, embeddings)
        return seeing

    def _input_builder(self, tokens: StoryTokens, scenes: Sequence[Scene]) -> InputBuilder:
        predicates = sorted(
            {relation.predicate for scene in scenes for relation in scene.relations}
        )
        words = sorted({word for scene in scenes for word in (*scene.concepts, *scene.expansions)})
        has_own = self.config.model.concept_embedding == "own" and words
        return InputBuilder(tokens, self.sources.visual, predicates, words if has_own else None)

    def _network_settings(
        self, inputs: InputBuilder, seeing: Perception, photos: int
    ) -> dict[str, Any]:
        settings = plain(self.config.model)
        del settings["module"], settings["concept_embedding"]
        if not settings["bart"]:
            settings["bart_sizes"]["vocab_size"] = inputs.tokens.tokenizer.get_vocab_size()
        return settings | {
            "max_photos": photos,
            "region_size": seeing.backbone and seeing.backbone.shape.vector_size,
            "predicates": 1 + len(inputs.predicates) if inputs.visual == "graph" else None,
            "concept_words": inputs.concept_words and 1 + len(inputs.concept_words),
        }

    def _require_sound_network(self, search: Any) -> None:
        """Before the stages, which take hours on a whole dataset."""
        config, model = self.config, plain(self.config.model)
        require_counts(**{k: model[k] for k in ("concept_size", "graph_size", "graph_depth")})
        with blaming("model"):
            bart = build_bart(model["bart"], model["bart_sizes"], model["freeze"])
        photos = max(len(sequence.photos) for sequence in self.sequences["train"])
        require_room(search, photos, bart)
        limit = bart.config.max_position_embeddings
        regions = {"graph": config.detector.max_regions, "global": 1}.get(config.visual, 0)
        concepts = max(config.concepts.per_photo, config.knowledge.max_concepts)
        require(
            photos * (1 + max(regions + concepts, config.text.max_words)) + 3 <= limit,
            f"A story would not fit BART's {limit} positions. Lower detector.max_regions, "
            "concepts.per_photo, knowledge.max_concepts or text.max_words.",
        )
