"""`tuwen score --images`: two folders of anybody's pictures."""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import median_low

from PIL import Image

from tuwen.console import note, progress
from tuwen.errors import listing, require
from tuwen.hardware import pick_device
from tuwen.metrics.distances import score_features
from tuwen.metrics.picture_networks import picture_network
from tuwen.metrics.scores import Scores
from tuwen.storage.stages import fingerprint
from tuwen.vision.photos import BadPhotoError, find_photos, inspect_photos, load_photo
from tuwen.vision.pixel_cache import middle_square

Size = tuple[int, int]


def score_folders(
    real: Path,
    fake: Path,
    network: str = "inception",
    weights: Path | None = None,
    size: int | None = None,
) -> Scores:
    """Both sides are resized alike, since the features react to resolution."""
    reals, fakes = _checked_pictures(real), _checked_pictures(fake)
    real_sizes, fake_sizes = ([_size(path) for _, path in side] for side in (reals, fakes))
    if size is None and len({*real_sizes, *fake_sizes}) > 1:
        size = min(median_low(map(min, sizes)) for sizes in (real_sizes, fake_sizes))
        note(f"The pictures differ in size, so each one's middle square is scored at {size} px.")

    def load(path: Path) -> Image.Image:
        return middle_square(path, size) if size else load_photo(path)

    encoder, paths = picture_network(network, weights, pick_device()), dict(reals)
    scores = score_features(
        encoder,
        encoder.cached_features([key for key, _ in reals], lambda key: load(paths[key]), size),
        encoder.features(progress((load(path) for _, path in fakes), "pictures", len(fakes))),
    )
    width, height = (size, size) if size else real_sizes[0]
    scores.protocol.update(
        image_size=width if width == height else f"{width}x{height}",
        real_sizes=_size_range(real_sizes),
        generated_sizes=_size_range(fake_sizes),
        references_fingerprint=fingerprint([key for key, _ in reals]),
    )
    return scores


def _size(path: Path) -> Size:
    with Image.open(path) as image:
        return image.size


def _size_range(sizes: Sequence[Size]) -> str:
    ordered = sorted(set(sizes), key=lambda size: (size[0] * size[1], size))
    return " to ".join(dict.fromkeys(f"{w}x{h}" for w, h in (ordered[0], ordered[-1])))


def _checked_pictures(folder: Path) -> list[tuple[str, Path]]:
    """In the order of their fingerprints, so that their names do not change a score."""
    require(folder.is_dir(), f"{folder} is not a folder. --images takes two folders of pictures.")
    paths = find_photos(folder)
    if sheets := [path for path in paths if re.fullmatch(r"sheet(-\d+)?\.png", path.name)]:
        note(f"The contact sheets of `tuwen draw` are left out:\n{listing(sheets)}")
        paths = [path for path in paths if path not in sheets]
    findings = inspect_photos(paths)
    bad = [finding for finding in findings if isinstance(finding, BadPhotoError)]
    require(not bad, f"{len(bad):,} pictures are broken:\n{listing(bad)}\nRepair or remove them.")
    require(len(paths) >= 2, f"{folder} holds {len(paths)} pictures, and a distance needs two.")
    return sorted(zip(map(str, findings), paths, strict=True))
