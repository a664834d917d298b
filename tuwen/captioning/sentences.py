"""Training a captioner from sentences, with or without captioned photos beside them."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch.nn.utils.rnn import pad_sequence

from tuwen.captioning.networks.sentence_memory import Queries, SentenceMemory, sentence_keys
from tuwen.data.description import PhotoData
from tuwen.data.records import Record
from tuwen.errors import require
from tuwen.targets import Settings
from tuwen.vision.backbone import Backbone
from tuwen.vision.feature_cache import FeatureCache, cache_features
from tuwen.vision.text_matching import ImageTextModel


def training_records(data: PhotoData) -> list[Record]:
    return [*data.photos_of()["train"], *data.captions_without_photos]


def require_text_tower(backbone: Settings) -> None:
    require(
        backbone.get("source") == "transformers" and not backbone.get("finetune"),
        "Learning from sentences needs a frozen SigLIP, whose text tower reads them. Add "
        "backbone=siglip for English, or backbone=siglip2 for any language.",
    )


def fill_memory(
    memory: SentenceMemory, backbone: Backbone, name: str, data: PhotoData
) -> "QueryReader":
    """Runs the stages, and adds the training captions that the memory lacks.

    `name` is the backbone's, on the hub or as a folder.
    """
    records = training_records(data)
    captions = [*dict.fromkeys(text for record in records for text in record.captions)]
    known, keys = set(memory.keys.tolist()), sentence_keys(captions)
    new = [row for row, key in enumerate(keys.tolist()) if key not in known]
    most = max(len(record.captions) for record in records)
    require(
        len(known) + len(new) >= memory.neighbours + most,
        f"{len(captions):,} different sentences are too few: the decoder reads the nearest "
        f"{memory.neighbours} (sentence_memory.neighbours). Give it thousands.",
    )
    if new:
        vectors = _encode(name, backbone, [captions[row] for row in new])
    photos = [record for split in ("train", "val") for record in data.photos_of()[split]]
    cache = cache_features(backbone, {photo.fingerprint: photo.path for photo in photos})
    if not known:  # the photos' mean needs no caption, so validation's photos add to it
        of_photos = torch.cat([cache.read([photo.fingerprint]).vector for photo in photos])
        memory.fit(vectors.to(backbone.device), of_photos.to(backbone.device))
    if new:
        memory.add(keys[new], vectors)
    return QueryReader(cache)


def _encode(name: str, backbone: Backbone, sentences: Sequence[str]) -> torch.Tensor:
    model = ImageTextModel(name, backbone.device)
    require(model.is_siglip, f"Learning from sentences needs a SigLIP, not a {model.kind}.")
    model.require_readable(sentences, remedy="backbone=siglip2")
    model.are_cut(sentences, "training sentences")
    return (model.text_in_bfloat16() if backbone.uses_bfloat16 else model).cached_texts(sentences)


@dataclass(frozen=True)
class QueryReader:
    cache: FeatureCache

    def __call__(self, records: Sequence[Record], augment: bool = False) -> Queries:
        """A held-out photo may retrieve any sentence, as it does in prediction."""
        has_photo = torch.tensor([bool(record.fingerprint) for record in records])
        vectors = torch.zeros(len(records), self.cache.shape.vector_size)
        if photos := [record.fingerprint for record in records if record.fingerprint]:
            vectors[has_photo] = self.cache.read(photos).vector
        own = [sentence_keys(r.captions if r.split == "train" else ()) for r in records]
        return Queries(vectors, has_photo, pad_sequence(own, batch_first=True))
