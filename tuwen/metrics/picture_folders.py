"""`tuwen score --images`: two folders of anybody's pictures."""

import re
from pathlib import Path

from tuwen.console import note, progress
from tuwen.errors import listing, require
from tuwen.hardware import pick_device
from tuwen.metrics.distances import score_features
from tuwen.metrics.picture_networks import picture_network
from tuwen.metrics.scores import Scores
from tuwen.storage.stages import fingerprint
from tuwen.vision.photos import BadPhotoError, find_photos, inspect_photos, load_photo


def score_folders(
    real: Path, fake: Path, network: str = "inception", weights: Path | None = None
) -> Scores:
    reals, fakes = _checked(real), _checked(fake)
    judge, paths = picture_network(network, weights, pick_device()), dict(reals)
    scores = score_features(
        judge,
        judge.cached_features([key for key, _ in reals], lambda key: load_photo(paths[key])),
        judge.features(progress((load_photo(path) for _, path in fakes), "pictures", len(fakes))),
    )
    scores.protocol["references_fingerprint"] = fingerprint([key for key, _ in reals])
    return scores


def _checked(folder: Path) -> list[tuple[str, Path]]:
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
