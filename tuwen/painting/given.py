"""Pictures that another system drew, evaluated as a painter's would be."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median_low
from typing import Any, Self, cast

import torch
from PIL import Image
from torch import Tensor

from tuwen.console import note
from tuwen.data.description import PhotoData
from tuwen.data.records import Record
from tuwen.errors import UserError, listing
from tuwen.metrics.picture_folders import size_range
from tuwen.metrics.picture_prompts import PromptedPicture, by_prompt, prompt_key
from tuwen.metrics.scores import counted
from tuwen.painting.batches import Prompt, choose_prompts
from tuwen.painting.evaluation import PictureEvaluation
from tuwen.painting.pipeline import Painter
from tuwen.painting.task import PictureTask
from tuwen.storage.stages import fingerprint
from tuwen.training.costs import Work
from tuwen.training.evaluator import Evaluator
from tuwen.vision.photos import load_photo


@dataclass
class GivenPictures(Painter):
    """A seed is a picture's place in `given`."""

    path: Path  # of their folder, or of the file that lists them
    given: Sequence[PromptedPicture]
    subset: bool = False  # they may be of any of the split's captions

    @property
    def name(self) -> str:
        path = self.path.resolve()
        return path.name if path.is_dir() else f"{path.parent.name}/{path.name}"

    @property
    def fingerprint(self) -> str:
        return fingerprint([[each.fingerprint, prompt_key(each.prompt)] for each in self.given])

    @property
    def image_size(self) -> int:
        return median_low(min(each.size) for each in self.given)

    def to(self, device: torch.device) -> Self:
        return self

    def pictures(self, prompts: str | Iterable[str], *_: Any, **__: Any) -> Iterator[Image.Image]:
        raise UserError(f"{self.path} holds pictures, and cannot draw others.")

    def sample(self, prompts: Sequence[str], seeds: Sequence[int]) -> Iterator[Image.Image]:
        for own in (self.given[seed] for seed in seeds):
            picture = load_photo(own.path)
            blanked = {} if picture.getbbox() else {"blanked": "it is black"}
            picture.info.clear()
            picture.info.update({"prompt": own.prompt, **blanked, **own.facts}.items())
            yield picture

    def match(self, prompts: Sequence[Prompt]) -> list[PromptedPicture | None]:
        """No picture is used twice, so a caption that two photos share needs two."""
        left = {key: iter(group) for key, group in by_prompt(self.given).items()}
        return [next(left.get(prompt_key(prompt.text), iter([])), None) for prompt in prompts]


@dataclass(kw_only=True)
class GivenPicturesTask(PictureTask):
    shown_seeds = 1

    def evaluator(
        self, model: Painter, data: PhotoData, split: str, device: torch.device
    ) -> Evaluator[Tensor, PictureEvaluation]:
        pictures, scorer = cast(GivenPictures, model), self.scorer(device)
        records, training = self.photos(data, split)
        usual = scorer.prompts(records, split)
        every = choose_prompts(records, sum(len(record.captions) for record in records))
        found = pictures.match(every)
        pairs = [(prompt, own) for prompt, own in zip(every, found, strict=True) if own]
        pairs = pairs[: len(usual)]
        prompts, used = [prompt for prompt, _ in pairs], [own for _, own in pairs]
        if not pictures.subset or len(pairs) < 2:
            _require_all(pictures, usual, found, split)
        protocol = data.protocol(split) | counted(unused_pictures=len(pictures.given) - len(used))
        if prompts != every[: len(prompts)]:  # which no run draws, so they share no run's table
            protocol["prompts_fingerprint"] = fingerprint([[t, r.key] for t, r in prompts])
        _report_doubts(pictures, used, [*records, *training])
        return scorer.evaluator(replace(pictures, given=used), records, training, protocol, prompts)

    def facts(
        self, model: Painter, evaluations: Mapping[str, PictureEvaluation]
    ) -> dict[str, object]:
        (evaluation, *_) = evaluations.values()
        pictures = cast(GivenPictures, evaluation.painter)
        sizes = size_range(each.size for each in pictures.given)
        about = {"name": pictures.name, "sizes": sizes, "fingerprint": pictures.fingerprint}
        return {"pictures": about}

    def workloads(self, model: Painter, evaluation: PictureEvaluation) -> Iterator[Work]:
        return iter([])


def _require_all(
    pictures: GivenPictures,
    prompts: Sequence[Prompt],
    found: Sequence[PromptedPicture | None],
    split: str,
) -> None:
    if not (missing := [p.text for p, own in zip(prompts, found, strict=False) if not own]):
        return
    first, matched = found.index(None), sum(map(bool, found))
    remedy = "`tuwen score --images` scores pictures of any prompts."
    if first >= 2:
        remedy = f"It has the first {first:,}, which scoring.samples={first} scores."
    if matched > max(first, 1):
        remedy = (
            f"--subset scores the {matched:,} that are of the split's captions, in a table apart."
        )
    raise UserError(
        f"{pictures.path} has no picture for {len(missing):,} of the {len(prompts):,} prompts that "
        f"a run draws for the {split} split:\n{listing(missing, 5)}\n`tuwen data prompts` lists "
        f"them all, and a prompt that is listed twice needs two pictures. {remedy}"
    )


def _report_doubts(
    pictures: GivenPictures, used: Sequence[PromptedPicture], photos: Sequence[Record]
) -> None:
    paths, real = {each.path for each in used}, {photo.fingerprint for photo in photos}
    if unused := [each.path for each in pictures.given if each.path not in paths]:
        note(
            f"{len(unused):,} pictures are of other prompts, or are further pictures of one, and "
            f"are left out:\n{listing(unused, 5)}"
        )
    if copies := [each.path for each in used if each.fingerprint in real]:
        note(f"Warning: {len(copies):,} pictures are the dataset's own:\n{listing(copies, 5)}")
