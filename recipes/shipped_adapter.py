"""Train `everyday`, the adapter of SmolVLM that comes with tuwen, and pack it into tuwen/shipped.

python recipes/shipped_adapter.py COCO FLICKR8K [--run runs/shipped/everyday]
"""

import argparse
import re
from pathlib import Path

from packing import packed_metrics, train_and_pack

from tuwen.captioning import report
from tuwen.data.records import Record
from tuwen.experiment.building import build
from tuwen.experiment.composition import ConfigLoader
from tuwen.reports.rendering import render
from tuwen.storage.files import write_json_lines, write_text
from tuwen.storage.loading import load_model
from tuwen.storage.model_folder import SHIPPED_MODELS

NAME, FROM_FLICKR8K = "everyday", 120


def splits_of(name: str, root: Path) -> dict[str, list[Record]]:
    config = ConfigLoader().compose(["experiment=vlm_lora", f"data={name}", f"data.root={root}"])
    splits: dict[str, list[Record]] = build("data", config.data).photos_of()
    return splits


def coco_id(photo: Record) -> int:
    """The same in 2014's and 2017's file names."""
    return int(re.findall(r"\d+", photo.path.stem)[-1])


def tidied(caption: str) -> str:
    """The adapter would copy Flickr8k's spaces before punctuation, and COCO's missing stops."""
    text = re.sub(r" (?=[.,;!?]|'s\b|n't\b)", "", " ".join(caption.split())).rstrip(".")
    return f"{text[0].upper()}{text[1:]}."


def mixed_splits(coco: Path, flickr8k: Path) -> dict[str, list[Record]]:
    """COCO's three sets overlap, so a photo that any of them holds out is not trained on."""
    sets = {name: splits_of(name, coco) for name in ("coco", "coco2017", "coco_cn")}
    held_out = {coco_id(p) for splits in sets.values() for p in [*splits["val"], *splits["test"]]}
    in_english = {coco_id(p): p for name in ("coco2017", "coco") for p in sets[name]["train"]}
    training = [photo for number, photo in in_english.items() if number not in held_out]
    training += splits_of("flickr8k", flickr8k)["train"][:FROM_FLICKR8K]
    return sets["coco"] | {"train": training}


def ship(coco: Path, flickr8k: Path, run: Path) -> None:
    splits, folder = mixed_splits(coco, flickr8k), SHIPPED_MODELS[NAME]
    rows = [
        {"image": str(photo.path.absolute()), "caption": tidied(caption), "split": split}
        for split, photos in splits.items()
        for photo in photos
        for caption in photo.captions
    ]
    mixed = run.with_name(f"{run.name}_data")
    write_json_lines(mixed / "captions.jsonl", rows)
    recipe = ["experiment=vlm_lora", "data=folder", f"data.root={mixed}", "trainer.max_epochs=1"]
    train_and_pack(recipe, run, folder)

    metrics = packed_metrics(folder, ["data=coco", f"data.root={coco}"], "test")
    card = report.caption_card(NAME, load_model(folder), metrics, folder=NAME)
    template = Path(report.__file__).parent / "templates/shipped_adapter_card.md"
    counts = {"coco": len(splits["train"]) - FROM_FLICKR8K, "flickr8k": FROM_FLICKR8K}
    write_text(folder / "README.md", render(template, card=card, **counts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coco", type=Path, metavar="COCO")
    parser.add_argument("flickr8k", type=Path, metavar="FLICKR8K")
    parser.add_argument("--run", type=Path, default=Path("runs/shipped", NAME))
    options = parser.parse_args()
    ship(options.coco, options.flickr8k, options.run)


if __name__ == "__main__":
    main()
