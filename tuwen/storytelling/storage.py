"""A storyteller's part of the `model/` folder. See docs/formats.md."""

from dataclasses import asdict
from pathlib import Path

from torch import Tensor, nn

from tuwen.decoding.search import Search
from tuwen.errors import require
from tuwen.storage.files import Json, json_text, read_json, read_text
from tuwen.storage.loading import Loader
from tuwen.storage.model_folder import Stored
from tuwen.storage.stages import weights_fingerprint
from tuwen.storytelling.bart_storyteller import BartStoryteller
from tuwen.storytelling.inputs import InputBuilder
from tuwen.storytelling.knowledge.commonsense import KnowledgeGraph
from tuwen.storytelling.knowledge.concepts import ConceptTagger
from tuwen.storytelling.knowledge.detectors import Detector
from tuwen.storytelling.knowledge.perception import Perception, Sources
from tuwen.storytelling.networks.bart import StoryTokens
from tuwen.storytelling.networks.message_passing import RelationPredictor
from tuwen.storytelling.networks.story import StoryNetwork
from tuwen.vision.stored_backbones import build_backbone, describe_backbone

TOKENIZER, TRIPLES, VOCABULARY = "tokenizer.json", "triples.json", "vocabulary.json"
PREDICTOR_SETTINGS = ("objects", "predicates", "hidden_size", "iterations", "relations_per_region")


def store_storyteller(teller: BartStoryteller) -> Stored:
    perception, inputs, knowledge = teller.perception, teller.build_inputs, teller.knowledge
    tagger, predictor = perception.tagger, perception.predictor
    description = {
        "loader": f"{__name__}.LOADER",
        "network": teller.settings,
        "frozen_fingerprint": weights_fingerprint(teller.network.frozen_weights().values()),
        "sources": asdict(perception.sources),
        "detector": asdict(perception.detector),
        "backbone": perception.backbone and describe_backbone(perception.backbone),
        "concept_backbone": tagger and describe_backbone(tagger.backbone),
        "relation_predictor": predictor
        and {name: getattr(predictor, name) for name in PREDICTOR_SETTINGS},
        "knowledge": knowledge
        and {"max_concepts": knowledge.max_concepts, "neighbour_room": knowledge.neighbour_room},
        "search": asdict(teller.search),
        "prose": teller.prose,
    }
    weights = _perception_parts(perception).state_dict()
    weights |= {f"network.{name}": each for name, each in teller.network.trained_weights().items()}
    if tagger:
        weights["concept_embeddings"] = tagger.embeddings
    words = {
        "predicates": inputs.predicates,
        "concepts": inputs.concept_words,
        "tagger": tagger and tagger.words,
    }
    texts = {VOCABULARY: json_text(words), TOKENIZER: inputs.tokens.tokenizer.to_str()}
    texts |= {TRIPLES: json_text(knowledge.triples)} if knowledge else {}
    return Stored("storyteller", description, weights, texts)


def build_storyteller(
    description: Json,
    weights: dict[str, Tensor],
    folder: Path,
    _allow_code: bool,
    precision: str | None,
) -> BartStoryteller:
    words, sources = read_json(folder / VOCABULARY), Sources(**description["sources"])
    perception = Perception(sources, Detector(**description["detector"]))
    if stored := description["backbone"]:
        perception.backbone = build_backbone(stored, precision)
        if settings := description["relation_predictor"]:
            size = perception.backbone.shape.vector_size
            perception.predictor = RelationPredictor(size, **settings).eval()
    if stored := description["concept_backbone"]:
        backbone, embeddings = build_backbone(stored, precision), weights.pop("concept_embeddings")
        perception.tagger = ConceptTagger(backbone, words["tagger"], embeddings.float())

    network = StoryNetwork(**description["network"]).eval()
    require(
        weights_fingerprint(network.frozen_weights().values()) == description["frozen_fingerprint"],
        f"The published weights of {description['network']['bart']} are no longer those that "
        "this model was trained on.",
    )
    for name, parameter in network.trained_weights().items():
        parameter.copy_(weights.pop(f"network.{name}").view_as(parameter))
    _perception_parts(perception).load_state_dict(weights)

    settings = description["knowledge"]
    knowledge = settings and KnowledgeGraph(read_json(folder / TRIPLES), **settings)
    tokens = StoryTokens.from_json(read_text(folder / TOKENIZER))
    inputs = InputBuilder(tokens, sources.visual, words["predicates"], words["concepts"])
    search = Search(**description["search"])
    parts = perception, knowledge, inputs, network, description["network"], search
    return BartStoryteller(*parts, prose=description.get("prose", False))


def _perception_parts(perception: Perception) -> nn.ModuleDict:
    backbones = {
        "backbone": perception.backbone,
        "concept_backbone": perception.tagger and perception.tagger.backbone,
    }
    parts = nn.ModuleDict({name: b for name, b in backbones.items() if b and not b.is_published})
    if perception.predictor:
        parts["relation_predictor"] = perception.predictor
    return parts


LOADER = Loader(
    "storyteller",
    "tuwen story",
    "tuwen.storytelling.task.StoryTask",
    build_storyteller,
    why_no_export="Python code builds its scene graphs and concepts between its networks, and "
    "ONNX cannot hold that. Use `tuwen serve`.",
)
