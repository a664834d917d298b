"""The ballot: one page of blind, shuffled pairs for a human study (the story paper's 3.4)."""

import random
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from tuwen.console import note
from tuwen.errors import listing, require
from tuwen.metrics.judging import FORMAT_VERSION, NEITHER, Pair
from tuwen.metrics.picture_folders import common_side
from tuwen.reports.rendering import data_url, render_page
from tuwen.storage.files import Json, write_text
from tuwen.storage.stages import fingerprint
from tuwen.vision.photos import load_photo, load_thumbnail
from tuwen.vision.pixel_cache import middle_square

# A photo's longer side. A story's are smaller, so that a ballot can still be sent by mail.
CAPTION_PHOTO, STORY_PHOTO = 960, 480
DRAWN_PICTURE, LOSSLESS_PICTURE = 512, 256  # the most that is shown, and the most in a PNG
REPEATS = {
    "repeated": "Questions that a judge answered again alike, which count once",
    "contradicted": "Questions that a judge answered again differently, which do not count",
}


def write_ballot(
    pairs: Sequence[Pair], path: Path, count: int = 100, seed: int = 0, subset: bool = False
) -> int:
    """Returns the number of pairs. Each system is on the left in half of them.

    With `subset`, pairs may lack their photos, and the ballot is drawn from the others.
    """
    different = [pair for pair in pairs if not pair.is_identical]
    outputs = "pictures" if pairs[0].prompt else "texts"
    require(different, f"The two systems have the same {outputs} in every pair: nothing to judge.")
    usable = [pair for pair in different if all(image.is_file() for image in pair.images)]
    require(
        usable,
        f"Judges need the photos, and none are found, such as {different[0].images[0]}. Name their "
        "folder with --photos.",
    )
    missing = [image for pair in different for image in pair.images if not image.is_file()]
    require(
        subset or not missing,
        f"{len(different) - len(usable):,} of {len(pairs):,} pairs lack a photo:\n"
        f"{listing(missing, 5)}\nName their folder with --photos, or add --subset to have only "
        "the others judged.",
    )
    left_out = {
        f"have identical {outputs}": len(pairs) - len(different),
        "lack a photo": len(different) - len(usable),
    }
    for reason, number in left_out.items():
        if number:
            note(f"{number:,} of {len(pairs):,} pairs {reason}, and are left out.")
    generator = random.Random(seed)
    chosen = generator.sample(usable, min(count, len(usable)))
    card = partial(_picture_card, side=_side_of(chosen)) if pairs[0].prompt else _card
    cards = [card(pair, is_swapped=bool(number % 2)) for number, pair in enumerate(chosen)]
    generator.shuffle(cards)
    about = {"format_version": FORMAT_VERSION, "ballot": fingerprint([c["texts"] for c in cards])}
    values = {"cards": cards, "criteria": pairs[0].criteria, "neither": NEITHER, "about": about}
    write_text(path, render_page("ballot.html", title="Which is better?", **values), replace=False)
    return len(cards)


def _card(pair: Pair, is_swapped: bool) -> dict[str, object]:
    side = CAPTION_PHOTO if len(pair.images) == 1 else STORY_PHOTO
    photos = [load_thumbnail(photo, side) for photo in pair.images]
    return {
        "id": fingerprint(pair.id),
        "photos": [(data_url(photo), *photo.size) for photo in photos],
        "texts": [(fingerprint(text), text) for text in pair.texts[:: -1 if is_swapped else 1]],
    }


def _side_of(pairs: Sequence[Pair]) -> int | None:
    """One size for both systems, or their resolution would tell them apart."""
    return common_side(*([load_photo(pair.images[n]).size for pair in pairs] for n in (0, 1)))


def _picture_card(pair: Pair, is_swapped: bool, side: int | None) -> dict[str, object]:
    order, photos = -1 if is_swapped else 1, []
    for path in pair.images[::order]:
        picture = middle_square(path, side) if side else load_photo(path)
        picture.thumbnail((DRAWN_PICTURE, DRAWN_PICTURE))
        picture.info.clear()  # which may name the system
        kind = "png" if max(picture.size) <= LOSSLESS_PICTURE else "jpeg"
        photos.append((data_url(picture, kind), *picture.size))
    texts = [(fingerprint(text), "") for text in pair.texts[::order]]
    return {"id": fingerprint(pair.id), "prompt": pair.prompt, "photos": photos, "texts": texts}


def tally_sheet(result: Json) -> str:
    votes = {criterion: own for criterion, own in result.items() if isinstance(own, dict)}
    lines = [
        f"Judges: {result['judges']}",
        f"Identical pairs, which are not judged: {result['identical']:,} of {result['pairs']:,}",
        *(f"{title}: {result[key]:,}" for key, title in REPEATS.items() if key in result),
        "",
        "| criterion | A | B | neither | answers |",
        "|---|---|---|---|---|",
    ]
    for criterion, counts in votes.items():
        total = sum(counts.values())
        shares = [f"{count / total:.1%}" if total else "-" for count in counts.values()]
        lines.append(f"| {criterion} | {' | '.join(shares)} | {total} |")
    return "\n".join(lines)
