"""The ballot: one page of blind, shuffled pairs for a human study (the story paper's 3.4)."""

import random
from collections.abc import Sequence
from pathlib import Path

from tuwen.console import note
from tuwen.errors import listing, require
from tuwen.metrics.judging import CRITERIA, FORMAT_VERSION, NEITHER, Pair
from tuwen.reports.rendering import data_url, render_page
from tuwen.storage.files import Json, write_text
from tuwen.storage.stages import fingerprint
from tuwen.vision.photos import load_thumbnail

# A photo's longer side. A story's are smaller, so that a ballot can still be sent by mail.
CAPTION_PHOTO, STORY_PHOTO = 960, 480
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
    require(different, "The two systems write the same text for every photo: nothing to judge.")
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
        "have identical texts": len(pairs) - len(different),
        "lack a photo": len(different) - len(usable),
    }
    for reason, number in left_out.items():
        if number:
            note(f"{number:,} of {len(pairs):,} pairs {reason}, and are left out.")
    generator = random.Random(seed)
    chosen = generator.sample(usable, min(count, len(usable)))
    cards = [_card(pair, is_swapped=bool(number % 2)) for number, pair in enumerate(chosen)]
    generator.shuffle(cards)
    about = {"format_version": FORMAT_VERSION, "ballot": fingerprint([c["texts"] for c in cards])}
    values = {"cards": cards, "criteria": CRITERIA, "neither": NEITHER, "about": about}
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


def tally_sheet(result: Json) -> str:
    lines = [
        f"Judges: {result['judges']}",
        f"Identical texts, which are not judged: {result['identical']:,} of {result['pairs']:,}",
        *(f"{title}: {result[key]:,}" for key, title in REPEATS.items() if key in result),
        "",
        "| criterion | A | B | neither | answers |",
        "|---|---|---|---|---|",
    ]
    for criterion in CRITERIA:
        total = sum(result[criterion].values())
        shares = [f"{count / total:.1%}" if total else "-" for count in result[criterion].values()]
        lines.append(f"| {criterion} | {' | '.join(shares)} | {total} |")
    return "\n".join(lines)
