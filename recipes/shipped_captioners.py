"""Train `en` and `zh_flickr8k`, the captioners of Flickr8k, and pack them into tuwen/shipped.

python recipes/shipped_captioners.py FLICKR8K [--runs runs/shipped]
"""

import argparse
from pathlib import Path

from packing import packed_metrics, train_and_pack

from tuwen.captioning import report
from tuwen.reports.rendering import render
from tuwen.storage.files import write_text
from tuwen.storage.loading import load_model
from tuwen.storage.model_folder import SHIPPED_MODELS

DATASETS = {"en": "flickr8k", "zh_flickr8k": "flickr8k_cn"}


def ship(name: str, root: Path, run: Path) -> None:
    data, folder = [f"data={DATASETS[name]}", f"data.root={root}"], SHIPPED_MODELS[name]
    train_and_pack(["experiment=best_captioner", *data], run, folder)
    metrics = packed_metrics(folder, data, "val", "test")
    card = report.caption_card(name, load_model(folder), metrics, folder=name)
    template = Path(report.__file__).parent / "templates/shipped_card.md"
    write_text(folder / "README.md", render(template, name=name, card=card))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, metavar="FLICKR8K")
    parser.add_argument("--runs", type=Path, default=Path("runs/shipped"))
    options = parser.parse_args()
    for name in DATASETS:
        ship(name, options.root, options.runs / name)


if __name__ == "__main__":
    main()
