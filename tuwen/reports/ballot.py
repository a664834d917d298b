"""One self-contained page of blind, shuffled pairs: the story paper's human study (its 3.4)."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import ImageOps

from tuwen.console import note
from tuwen.errors import require
from tuwen.metrics.judging import CRITERIA, FORMAT_VERSION, NEITHER, Pair
from tuwen.reports.rendering import data_url, render_page
from tuwen.storage.files import write_text
from tuwen.storage.stages import fingerprint
from tuwen.vision.photos import load_photo

THUMBNAIL = 320


def write_ballot(pairs: Sequence[Pair], path: Path, count: int = 100, seed: int = 0) -> int:
    """Returns the number of pairs. Each system is on the left in half of them."""
    require(not path.exists(), f"{path} exists already. Name another file with --out.")
    usable = [pair for pair in pairs if all(image.is_file() for image in pair.images)]
    require(usable, f"Judges need the photos, and none are found, such as {pairs[0].images[0]}.")
    if len(usable) < len(pairs):
        note(
            f"{len(pairs) - len(usable):,} of {len(pairs):,} pairs lack a photo, and are left out."
        )
    generator = random.Random(seed)
    chosen = generator.sample(usable, min(count, len(usable)))
    cards = [_card(pair, is_swapped=bool(number % 2)) for number, pair in enumerate(chosen)]
    generator.shuffle(cards)
    about = {"format_version": FORMAT_VERSION, "ballot": fingerprint([c["texts"] for c in cards])}
    values = {"cards": cards, "criteria": CRITERIA, "neither": NEITHER, "about": about}
    write_text(path, render_page("ballot.html", title="Which is better?", **values))
    return len(cards)


def _card(pair: Pair, is_swapped: bool) -> dict[str, Any]:
    photos = (
        ImageOps.contain(load_photo(p, THUMBNAIL), (THUMBNAIL, THUMBNAIL)) for p in pair.images
    )
    return {
        "id": fingerprint(pair.id),
        "photos": [data_url(photo) for photo in photos],
        "texts": [(fingerprint(text), text) for text in pair.texts[:: -1 if is_swapped else 1]],
    }
