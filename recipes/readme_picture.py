"""Draw docs/outputs.jpg: what the shipped models make of five photos and five prompts.

python recipes/readme_picture.py COCO
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps

import tuwen
from tuwen.reports.contact_sheet import GAP, contact_sheet
from tuwen.reports.fonts import picture_font

PHOTOS = [565778, 500663, 418281, 303818, 397133]  # of val2017, all under CC BY 2.0
PROMPTS = [
    "a small yellow bird with black wings",
    "a blue bird with a white belly",
    "a red bird with a short beak",
    "a black bird with a long beak",
    "a brown bird with a speckled breast",
]
TILE, HEADING = 170, 26


def row(heading: str, pictures: Sequence[Image.Image], texts: Sequence[str]) -> Image.Image:
    sheet = contact_sheet([ImageOps.fit(picture, (TILE, TILE)) for picture in pictures], texts)
    sheet = ImageOps.expand(sheet, (0, HEADING, 0, 0), "white")
    ImageDraw.Draw(sheet).text((GAP, GAP), heading, "black", picture_font(15))
    return sheet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coco", type=Path, metavar="COCO")
    paths = [parser.parse_args().coco / f"val2017/{number:012}.jpg" for number in PHOTOS]
    photos = [*map(Image.open, paths)]
    birds = [*tuwen.load("birds", kind="painter").sample(PROMPTS, range(len(PROMPTS)))]
    rows = [
        row(
            "tuwen caption everyday",
            photos,
            tuwen.load("everyday", kind="captioner").caption(paths),
        ),
        row(
            "tuwen story narrator",
            photos,
            tuwen.load("narrator", kind="storyteller").story(paths).sentences,
        ),
        row("tuwen draw birds", birds, PROMPTS),
    ]
    picture, top = Image.new("RGB", (rows[0].width, sum(each.height for each in rows))), 0
    for each in rows:
        picture.paste(each, (0, top))
        top += each.height
    picture.save(Path(__file__).parents[1] / "docs/outputs.jpg", quality=88)


if __name__ == "__main__":
    main()
