"""A captioner's part of the `model/` folder. See docs/formats.md."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from tuwen.captioning.decoder_captioner import DecoderCaptioner
from tuwen.captioning.networks.sentence_memory import SentenceMemory
from tuwen.captioning.networks.tagger import Tagger
from tuwen.data.training_photos import TrainingPhotos
from tuwen.decoding.decoder import Decoder
from tuwen.decoding.search import Search
from tuwen.errors import UserError
from tuwen.storage.files import json_text, read_json
from tuwen.storage.loading import Loader, import_stored
from tuwen.storage.model_folder import Stored
from tuwen.text.tokenizers import Tokenizer
from tuwen.text.vocabulary import Vocabulary
from tuwen.vision.backbone import Backbone
from tuwen.vision.stored_backbones import build_backbone, describe_backbone

VOCABULARY = "vocabulary.json"


def store_captioner(captioner: DecoderCaptioner) -> Stored:
    decoder, tagger = captioner.decoder, captioner.tagger
    description = {
        "loader": f"{__name__}.LOADER",
        "decoder": {
            "class": f"{type(decoder).__module__}.{type(decoder).__qualname__}",
            "settings": decoder.settings,
        },
        "backbone": describe_backbone(captioner.backbone),
        "tagger": tagger and _describe_tagger(tagger, captioner.backbone),
        **({"sentence_memory": captioner.memory.settings} if captioner.memory else {}),
        "tokenizer": captioner.tokenizer.name,
        "search": asdict(captioner.search),
        "language": captioner.language(),
    }
    texts = {VOCABULARY: json_text(captioner.vocabulary.words)}
    return Stored("captioner", description, _stored_parts(captioner).state_dict(), texts)


def build_captioner(
    description: dict[str, Any],
    weights: dict[str, Tensor],
    folder: Path,
    allow_custom_code: bool,
    precision: str | None,
) -> DecoderCaptioner:
    path = description["decoder"]["class"]
    decoder_class = import_stored("decoder", path, allow_custom_code)
    if not (isinstance(decoder_class, type) and issubclass(decoder_class, Decoder)):
        raise UserError(f"{path} is not a decoder.")
    vocabulary = Vocabulary(read_json(folder / VOCABULARY))
    backbone = build_backbone(description["backbone"], precision)
    memory = None
    if settings := description.get("sentence_memory"):
        memory = SentenceMemory(backbone.shape.vector_size, **settings).eval()
    shape = (memory or backbone).shape
    decoder = decoder_class(len(vocabulary), shape, **description["decoder"]["settings"])
    tagger = None
    if stored := description["tagger"]:
        own = stored["backbone"] and build_backbone(stored["backbone"], precision)
        tagger = Tagger(own or backbone, **stored["settings"]).eval()
    tokenizer, search = Tokenizer(description["tokenizer"]), Search(**description["search"])
    captioner = DecoderCaptioner(
        backbone, decoder.eval(), vocabulary, tokenizer, search, tagger, memory
    )
    _stored_parts(captioner).load_state_dict(weights)
    captioner.training_photos = TrainingPhotos.read(folder)
    return captioner


def _stored_parts(captioner: DecoderCaptioner) -> nn.ModuleDict:
    parts = nn.ModuleDict({"decoder": captioner.decoder})
    if not captioner.backbone.is_published:
        parts["backbone"] = captioner.backbone
    if captioner.memory:
        parts["memory"] = captioner.memory
    if tagger := captioner.tagger:
        parts["tagger"] = nn.ModuleDict({"hidden": tagger.hidden, "output": tagger.output})
        if tagger.backbone is not captioner.backbone and not tagger.backbone.is_published:
            parts["tagger_backbone"] = tagger.backbone
    return parts


def _describe_tagger(tagger: Tagger, shared: Backbone) -> dict[str, Any]:
    names = ("labels", "hidden_size", "dropout", "threshold")
    return {
        "backbone": None if tagger.backbone is shared else describe_backbone(tagger.backbone),
        "settings": {name: getattr(tagger, name) for name in names},
    }


LOADER = Loader("captioner", "tuwen caption", "tuwen.captioning.task.CaptionTask", build_captioner)
