"""Train `zh`, the Chinese captioner that comes with tuwen, and pack it into tuwen/shipped.

python recipes/shipped_zh.py COCO TEXT [--held-out FILE] [--run runs/shipped/zh]

COCO has the photos, or some of them, and TEXT is the folder of COCO-CN's lists and sentences.
"""

import argparse
from pathlib import Path

from packing import packed_metrics, train_and_pack

from tuwen.captioning import report
from tuwen.data.caption_files import read_numbered_lines
from tuwen.reports.rendering import render
from tuwen.storage.files import read_lines, write_json_lines, write_text
from tuwen.storage.loading import load_model
from tuwen.storage.model_folder import SHIPPED_MODELS
from tuwen.storage.stages import fingerprint

NAME, VALIDATION_PHOTOS = "zh", 250
CAPTIONS = ("imageid.human-written-caption.txt", "imageid.manually-translated-caption.txt")
RECIPE = [
    "experiment=best_captioner",
    "backbone=siglip2",
    "data.text_only=true",
    "data.bad_files=skip",
    "monitor=val/cider",
]


def write_dataset(coco: Path, text: Path, held_out: Path | None, folder: Path) -> list[str]:
    """The official training list, less the test photos and a few for validation."""

    def names_in(file: Path) -> set[str]:
        return {name for _, name in read_lines(file)}

    def photo(name: str) -> Path:
        return coco.absolute() / name.split("_")[1] / f"{name}.jpg"

    test = names_in(held_out or text / "coco-cn_test.txt")
    splits = dict.fromkeys(names_in(text / "coco-cn_train.txt"), "train")
    present = sorted(
        (name for name in splits.keys() - test if photo(name).exists()), key=fingerprint
    )
    splits |= dict.fromkeys(present[:VALIDATION_PHOTOS], "val") | dict.fromkeys(test, "test")
    rows = [
        {"image": str(photo(row.image)), "caption": row.caption, "split": splits[row.image]}
        for file in CAPTIONS
        for row in read_numbered_lines(text / file, "utf-8")
        if row.image in splits
    ]
    write_json_lines(folder / "captions.jsonl", rows)
    return ["data=folder", "data.name=coco_cn", f"data.root={folder}"]


def ship(coco: Path, text: Path, held_out: Path | None, run: Path) -> None:
    data = write_dataset(coco, text, held_out, run.with_name(f"{run.name}_data"))
    train_and_pack([*RECIPE, *data], run, folder := SHIPPED_MODELS[NAME])
    metrics = packed_metrics(folder, [*data, "data.bad_files=skip"], "val", "test")
    card = report.caption_card(NAME, load_model(folder), metrics, folder=NAME)
    template = Path(report.__file__).parent / "templates/shipped_zh_card.md"
    write_text(folder / "README.md", render(template, card=card))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coco", type=Path, metavar="COCO")
    parser.add_argument("text", type=Path, metavar="TEXT")
    parser.add_argument("--held-out", type=Path, help="test photos' names; by default the official")
    parser.add_argument("--run", type=Path, default=Path("runs/shipped", NAME))
    options = parser.parse_args()
    ship(options.coco, options.text, options.held_out, options.run)


if __name__ == "__main__":
    main()
