"""Telling a photo's copies, resized or re-encoded, from other photos.

A hash has the signs of the 16 x 16 lowest frequencies of the photo's brightness, as in pHash
(Zauner 2010), and the mean colour of each quarter, for drawings that differ only in colour.
benchmarks/copies.py measures the tolerances.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

SIDE, FREQUENCIES = 64, 16
# The signs that may differ, and the levels by which a colour may. Different drawings on one plain
# background are much more alike than different photos, so they have the stricter pair.
PHOTO_TOLERANCE, PLAIN_TOLERANCE = (30, 6), (16, 2)
_COSINES = np.cos(np.outer(np.arange(FREQUENCIES), np.arange(SIDE) + 0.5) * np.pi / SIDE)
_HASH = np.dtype([("signs", "u8", 4), ("colours", "u1", 12), ("is_plain", "?")])


def perceptual_hash(photo: Image.Image) -> str:
    small = photo.resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    brightness = np.asarray(small.convert("L"), float)
    spectrum = (_COSINES @ brightness @ _COSINES.T).flatten()
    # A flat or symmetric picture has zeros, whose signs would be noise.
    signs = spectrum > 1 + 0.1 * np.abs(spectrum[1:]).mean()
    is_plain = (np.abs(brightness - np.median(brightness)) <= 4).mean() > 0.6
    colours = small.reduce(SIDE // 2).tobytes()
    return (np.packbits(signs).tobytes() + colours + is_plain.tobytes()).hex()


def find_copies(hashes: Sequence[str], among: Sequence[str]) -> Iterator[np.ndarray]:
    """For each of `hashes`, the indices of its copies in `among`."""
    known = _parse(among)
    # Sorted by brightness, a photo's copies lie in one short stretch.
    order = np.argsort(totals := known["colours"].sum(1, dtype=int))
    known, totals = known[order], totals[order]
    words, reach = np.ascontiguousarray(known["signs"].T), 12 * PHOTO_TOLERANCE[1]
    for signs, colours, is_plain in _parse(hashes):
        colours = colours.astype(int)
        start, stop = totals.searchsorted([colours.sum() - reach, colours.sum() + reach + 1])
        different = np.bitwise_count(words[:, start:stop] ^ signs[:, None]).sum(0, dtype=np.uint16)
        near = start + np.flatnonzero(different <= PHOTO_TOLERANCE[0])
        gaps = np.c_[different[near - start], np.abs(known["colours"][near] - colours).max(1)]
        are_plain = known["is_plain"][near, None] & is_plain
        yield order[near[(gaps <= np.where(are_plain, PLAIN_TOLERANCE, PHOTO_TOLERANCE)).all(1)]]


def _parse(hashes: Sequence[str]) -> np.ndarray:
    return np.frombuffer(bytes.fromhex("".join(hashes)), _HASH)
