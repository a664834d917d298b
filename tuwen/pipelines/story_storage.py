"""A storyteller's part of the `model/` folder. See docs/formats.md."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from tuwen.data.story_inputs import InputBuilder
from tuwen.decoding.search import Search
from tuwen.errors import require
from tuwen.files import read_json, read_text, write_json, write_text
from tuwen.knowledge.commonsense import KnowledgeGraph
from tuwen.knowledge.concepts import ConceptTagger
from tuwen.knowledge.perception import Perception, Sources
from tuwen.networks.bart import StoryTokens
from tuwen.networks.message_passing import RelationPredictor
from tuwen.networks.story import StoryNetwork
from tuwen.pipelines.model_folder import build_backbone, describe_backbone, write_model
from tuwen.pipelines.storyteller import Storyteller
from tuwen.stages import weights_fingerprint
from tuwen.vision.detectors import Detector

TOKENIZER, TRIPLES, VOCABULARY = "tokenizer.json", "triples.json", "vocabulary.json"
PREDICTOR_SETTINGS = ("objects", "predicates", "hidden_size", "iterations", "relations_per_region")


def save_storyteller(teller: Storyteller, folder: Path) -> None:
    seeing, inputs, knowledge = teller.perception, teller.build_inputs, teller.knowledge
    tagger, predictor = seeing.tagger, seeing.predictor
    description = {
        "network": teller.settings,
        "frozen_fingerprint": weights_fingerprint(teller.network.frozen_weights().values()),
        "sources": asdict(seeing.sources),
        "detector": asdict(seeing.detector),
        "backbone": seeing.backbone and describe_backbone(seeing.backbone),
        "concept_backbone": tagger and describe_backbone(tagger.backbone),
        "relation_predictor": predictor
        and {name: getattr(predictor, name) for name in PREDICTOR_SETTINGS},
        "knowledge": knowledge
        and {"max_concepts": knowledge.max_concepts, "neighbour_room": knowledge.neighbour_room},
        "search": asdict(teller.search),
    }
    weights = _seeing_parts(seeing).state_dict()
    weights |= {
        f"network.{name}": tensor for name, tensor in teller.network.trained_weights().items()
    }
    if tagger:
        weights["concept_embeddings"] = tagger.embeddings
    if knowledge:
        write_json(folder / TRIPLES, knowledge.triples)
    words = {
        "predicates": inputs.predicates,
        "concepts": inputs.concept_words,
        "tagger": tagger and tagger.words,
    }
    write_json(folder / VOCABULARY, words)
    write_text(folder / TOKENIZER, inputs.tokens.tokenizer.to_str())
    write_model(folder, "storyteller", description, weights)


def build_storyteller(
    description: dict[str, Any], weights: dict[str, Tensor], folder: Path, precision: str | None
) -> Storyteller:
    words, sources = read_json(folder / VOCABULARY), Sources(**description["sources"])
    seeing = Perception(sources, Detector(**description["detector"]))
    if stored := description["backbone"]:
        seeing.backbone = build_backbone(stored, precision)
        if settings := description["relation_predictor"]:
            seeing.predictor = RelationPredictor(
                seeing.backbone.shape.vector_size, **settings
            ).eval()
    if stored := description["concept_backbone"]:
        embeddings = weights.pop("concept_embeddings")
        seeing.tagger = ConceptTagger(
            build_backbone(stored, precision), words["tagger"], embeddings
        )

    network = StoryNetwork(**description["network"]).eval()
    require(
        weights_fingerprint(network.frozen_weights().values()) == description["frozen_fingerprint"],
        f"The published weights of {description['network']['bart']} are no longer those that "
        "this model was trained on.",
    )
    for name, parameter in network.trained_weights().items():
        parameter.copy_(weights.pop(f"network.{name}").view_as(parameter))
    _seeing_parts(seeing).load_state_dict(weights)

    settings = description["knowledge"]
    knowledge = settings and KnowledgeGraph(read_json(folder / TRIPLES), **settings)
    tokens = StoryTokens.from_json(read_text(folder / TOKENIZER))
    inputs = InputBuilder(tokens, sources.visual, words["predicates"], words["concepts"])
    search = Search(**description["search"])
    return Storyteller(seeing, knowledge, inputs, network, description["network"], search)


def _seeing_parts(seeing: Perception) -> nn.ModuleDict:
    backbones = {
        "backbone": seeing.backbone,
        "concept_backbone": seeing.tagger and seeing.tagger.backbone,
    }
    parts = nn.ModuleDict({name: b for name, b in backbones.items() if b and not b.is_published})
    if seeing.predictor:
        parts["relation_predictor"] = seeing.predictor
    return parts
