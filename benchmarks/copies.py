"""How well the perceptual hash tells copies from other photos, and how long a check takes.

python benchmarks/copies.py FOLDER [FOLDER ...]
"""

import argparse
import io
import time
from pathlib import Path

import numpy as np
from PIL import Image

from tuwen.data.copies import group_copies, hashes_of
from tuwen.data.records import Record
from tuwen.data.shapes import generate_shapes
from tuwen.data.training_photos import Identity, TrainingPhotos
from tuwen.vision.perceptual_hash import SIDE, find_copies, perceptual_hash
from tuwen.vision.photos import find_photos, load_photo

COPIES = {  # scales of the width and the height, and the JPEG's quality
    "quality 75": (1, 1, 75),
    "quality 30": (1, 1, 30),
    "half the size": (0.5, 0.5, 75),
    "stretched": (1.7, 1.1, 85),
}
SAMPLE, ASKED, KNOWN = 300, 50_000, 120_000


def hash_of_copy(photo: Path, width: float, height: float, quality: int) -> str:
    image, file = load_photo(photo), io.BytesIO()
    size = round(width * image.width), round(height * image.height)
    image.resize(size).save(file, "JPEG", quality=quality)
    return perceptual_hash(Image.open(file).convert("RGB"))


def measure(folder: Path) -> list[str]:
    photos = [Record(path.name, path, ()) for path in find_photos(folder)]
    hashes, groups = hashes_of(photos), [g for g in group_copies(photos) if len(g) > 1]
    print(f"{folder}: {len(photos):,} photos, {len(groups)} groups of copies")
    for group in groups:
        print("  " + " = ".join(photos[row].name for row in group))
    rows = range(0, len(photos), max(1, len(photos) // SAMPLE))
    for name, change in COPIES.items():
        copies = find_copies([hash_of_copy(photos[row].path, *change) for row in rows], hashes)
        found = np.mean([row in indices for row, indices in zip(rows, copies, strict=True)])
        print(f"  {name}: {found:.1%} found")
    return hashes


def time_check(real: list[str], photo: Path) -> None:
    """The search takes longer where colours are alike, so they are those of the real photos."""
    generator = np.random.default_rng(0)
    made = [generator.bytes(32).hex() + like[64:] for like in generator.choice(real, ASKED + KNOWN)]
    start = time.process_time()
    TrainingPhotos(frozenset(made[ASKED:])).contains([Identity([each]) for each in made[:ASKED]])
    search, image = time.process_time() - start, load_photo(photo, at_least=SIDE)
    start = time.process_time()
    for _ in range(ASKED):
        perceptual_hash(image)
    hashing = time.process_time() - start
    print(f"{ASKED:,} photos against {KNOWN:,}: {hashing:.0f} s to hash, {search:.0f} s to search")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    folders = parser.parse_args().folders
    hashes = [measure(folder) for folder in [*folders, generate_shapes(1500)]]
    time_check(hashes[0], find_photos(folders[0])[0])


if __name__ == "__main__":
    main()
