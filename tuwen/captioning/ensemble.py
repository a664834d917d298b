"""Captioners that decode together, and their folder. See docs/formats.md."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any, Self

import torch

from tuwen.captioning.batches import Encoder
from tuwen.captioning.decoder_captioner import DecoderCaptioner
from tuwen.captioning.networks.ensemble import EnsembleDecoder, JointFeatures
from tuwen.captioning.pipeline import Caption, Explanation
from tuwen.captioning.storage import LOADER as CAPTIONER
from tuwen.captioning.storage import store_captioner
from tuwen.decoding.search import Search
from tuwen.errors import require
from tuwen.storage.files import atomically, write_json
from tuwen.storage.loading import load_model
from tuwen.storage.model_folder import DESCRIPTION, FORMAT_VERSION, write_model
from tuwen.vision.backbone import Backbone
from tuwen.vision.features import Features
from tuwen.vision.photos import Photo
from tuwen.vision.regions import RegionBackbone

MEMBERS = "members"


class Ensemble(DecoderCaptioner):
    """Members may have any decoders and backbones. The search is the first's, unless given."""

    def __init__(
        self, captioners: Sequence[DecoderCaptioner], search: Search | None = None
    ) -> None:
        require(len(captioners) > 1, "An ensemble needs at least two captioners.")
        require(
            all(isinstance(each, DecoderCaptioner) for each in captioners),
            "An ensemble joins captioners with a vocabulary of words, each opened with "
            "tuwen.load(FOLDER). A vision-language model cannot be a member.",
        )
        first = captioners[0]
        for number, other in enumerate(captioners, start=1):
            require(
                (other.vocabulary.words, other.tokenizer)
                == (first.vocabulary.words, first.tokenizer),
                f"Model {number} has another vocabulary than model 1. Train an ensemble's members "
                "on the same captions, with the same text settings.",
            )
        flat = [m for c in captioners for m in (c.members if isinstance(c, Ensemble) else [c])]
        self.members: list[DecoderCaptioner] = flat
        _share_backbones(flat)
        decoder = EnsembleDecoder([member.decoder for member in self.members])
        shared = first.vocabulary, first.tokenizer, search or first.search
        super().__init__(first.backbone, decoder, *shared)

    def to(self, device: torch.device) -> Self:
        for member in self.members:
            member.to(device)
        return self

    def region_backbones(self) -> list[RegionBackbone]:
        return [backbone for member in self.members for backbone in member.region_backbones()]

    def explain(self, photo: Photo, caption: Caption | None = None) -> Explanation:
        """Members' regions may differ, so the attention is that of the first which has any."""
        caption = caption or next(self.candidates(photo))[0]
        each = (member.explain(photo, caption).attention for member in self.members)
        return Explanation(
            caption, next((one for one in each if one is not None), None), None, None
        )

    def encode(self, encode: Encoder) -> tuple[Features, None]:
        return JointFeatures.of([member.encode(encode)[0] for member in self.members]), None

    def save(self, path: str | os.PathLike[str]) -> None:
        folder = Path(path).expanduser().absolute()
        require(
            not folder.exists() or (folder.is_dir() and not any(folder.iterdir())),
            f"{folder} is in use, and nothing is written over. Choose a new folder.",
        )
        about: dict[str, object] = {
            "kind": "ensemble",
            "loader": f"{__name__}.LOADER",
            MEMBERS: len(self.members),
        }
        about["search"] = asdict(self.search)
        with atomically(folder) as partial:
            for number, member in enumerate(self.members):
                write_model(place := partial / MEMBERS / str(number), *store_captioner(member))
                member.training_photos.write(place)
            reduce(or_, (member.training_photos for member in self.members)).write(partial)
            write_json(partial / DESCRIPTION, {"format_version": FORMAT_VERSION, **about})


def _share_backbones(captioners: Sequence[DecoderCaptioner]) -> None:
    """Equal published backbones become one, which then runs once for each photo."""
    published: dict[str, Backbone] = {}
    for captioner in captioners:
        own = shared = captioner.backbone
        if own.is_published:
            shared = published.setdefault(repr(own.description()), own)
        if captioner.tagger and captioner.tagger.backbone is own:
            captioner.tagger.backbone = shared
        captioner.backbone = shared


def _build(
    description: dict[str, Any], _: object, folder: Path, allow: bool, precision: str | None
) -> Ensemble:
    places = (folder / MEMBERS / str(number) for number in range(description[MEMBERS]))
    members = [load_model(place, "cpu", allow, precision, "captioner") for place in places]
    return Ensemble(members, Search(**description["search"]))


LOADER = CAPTIONER._replace(
    build=_build,
    why_no_export="it is an ensemble, and an export holds one decoder. Export one of the "
    f"captioners in its {MEMBERS}/ folder.",
)
