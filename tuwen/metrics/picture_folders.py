"""`tuwen score --images`: anybody's pictures, against real ones and against their prompts."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import median_low

import torch
from PIL import Image

from tuwen.console import note, progress
from tuwen.data.fields import Named
from tuwen.errors import require, require_choice
from tuwen.hardware import pick_device
from tuwen.metrics.configured import FurtherScores
from tuwen.metrics.distances import score_features
from tuwen.metrics.picture_matching import Matcher, why_unreadable
from tuwen.metrics.picture_networks import picture_network
from tuwen.metrics.picture_prompts import (
    PromptedPicture,
    checked_pictures,
    pictures_in,
    prompt_key,
    read_prompted_pictures,
)
from tuwen.metrics.retrieval import r_precision
from tuwen.metrics.samples import Sample
from tuwen.metrics.scores import Scores
from tuwen.storage.stages import fingerprint
from tuwen.vision.photos import load_photo
from tuwen.vision.pixel_cache import middle_square
from tuwen.vision.text_matching import SIGLIP

Size = tuple[int, int]
PROMPT_SCORES = ("r_precision", "clipscore")


def score_folders(
    real: Path | None,
    fake: Path,
    network: str = "inception",
    weights: Path | None = None,
    size: int | None = None,
    *,
    scores: Sequence[str] = (),
    clip_model: str | None = None,
    r_precision_model: str | None = None,
    encoding: str = "utf-8",
    fields: Named | None = None,
    device: str = "auto",
) -> Scores:
    """Both sides are resized alike, since the features react to resolution.

    The `scores` compare each picture with its prompt, and need no `real` ones.
    """
    chosen = _score_keys(scores)
    require(
        real or chosen,
        "Give two folders of pictures: the real, then the generated. Only `--scores "
        "r_precision,clipscore` needs no real ones.",
    )
    require("clipscore" in chosen or not clip_model, "--clip-model needs --scores clipscore.")
    require(
        "r_precision" in chosen or not r_precision_model,
        "--r-precision-model needs --scores r_precision.",
    )
    reals = _all_in(real) if real else []
    prompted = read_prompted_pictures(fake, encoding, fields) if chosen or fake.is_file() else []
    fakes = sorted((each.fingerprint, each.path) for each in prompted) or _all_in(fake)
    real_sizes, fake_sizes = ([_size(path) for _, path in side] for side in (reals, fakes))
    size = size or common_side(real_sizes, fake_sizes)

    def load(path: Path) -> Image.Image:
        return middle_square(path, size) if size else load_photo(path)

    found = Scores({}, {"samples": len(fakes), "absent": {}})
    if reals:
        encoder, paths = picture_network(network, weights, pick_device(device)), dict(reals)
        found = score_features(
            encoder,
            encoder.cached_features([key for key, _ in reals], lambda key: load(paths[key]), size),
            encoder.features(progress((load(path) for _, path in fakes), "pictures", len(fakes))),
        )
        found.protocol["real_sizes"] = size_range(real_sizes)
        found.protocol["references_fingerprint"] = fingerprint([key for key, _ in reals])
    width, height = (size, size) if size else fake_sizes[0]
    found.protocol["image_size"] = width if width == height else f"{width}x{height}"
    found.protocol["generated_sizes"] = size_range(fake_sizes)
    if chosen:
        keys = sorted(prompt_key(each.prompt) for each in prompted)
        found.protocol["prompts_fingerprint"] = fingerprint(keys)
    if "r_precision" in chosen:
        _add_r_precision(found, prompted, load, r_precision_model or SIGLIP, pick_device(device))
    if "clipscore" in chosen:
        samples = (Sample(str(p.path), load(p.path), [p.prompt], []) for p in prompted)
        further = FurtherScores(["clipscore"], clip_model, device=device)
        further.add_to(found, lambda: samples, strict=True)
    return found


def common_side(*sides: Sequence[Size]) -> int | None:
    """The median shorter side, in the set of smaller pictures. None if all have one size."""
    if len({size for sizes in sides for size in sizes}) == 1:
        return None
    side = min(median_low(map(min, sizes)) for sizes in sides if sizes)
    note(f"The pictures differ in size, so each one's middle square is taken, at {side} px.")
    return side


def size_range(sizes: Iterable[Size]) -> str:
    ordered = sorted(set(sizes), key=lambda size: (size[0] * size[1], size))
    return " to ".join(dict.fromkeys(f"{w}x{h}" for w, h in (ordered[0], ordered[-1])))


def _score_keys(names: Sequence[str]) -> list[str]:
    """A score may be named by its key or its title."""
    keys = [name.strip().lower().replace("-", "_") for name in names]
    for key in keys:
        require_choice("With --images, --scores", key, PROMPT_SCORES)
    return keys


def _add_r_precision(
    scores: Scores,
    pictures: Sequence[PromptedPicture],
    load: Callable[[Path], Image.Image],
    model: str,
    device: torch.device,
) -> None:
    texts, wordings = [p.prompt for p in pictures], [prompt_key(p.prompt) for p in pictures]
    is_alike = len(set(wordings)) < 2
    if reason := "it needs prompts that differ" if is_alike else why_unreadable(texts):
        scores.protocol["absent"]["r_precision"] = reason
        return
    matcher = Matcher(model, texts, device)
    shown = progress((load(each.path) for each in pictures), "R-precision", len(pictures))
    vectors, groups = matcher.network.features(shown), torch.arange(len(texts))
    scores.values["r_precision"], candidates = r_precision(vectors, matcher.texts, groups, wordings)
    scores.baselines["chance"] = {"r_precision": round(100 / candidates, 4)}
    scores.protocol.update(matcher.protocol(candidates))


def _size(path: Path) -> Size:
    with Image.open(path) as image:
        return image.size


def _all_in(folder: Path) -> list[tuple[str, Path]]:
    require(folder.is_dir(), f"{folder} is not a folder. --images takes two folders of pictures.")
    found = checked_pictures(pictures_in(folder))
    require(len(found) >= 2, f"{folder} holds {len(found)} pictures, and a distance needs two.")
    return found
