"""Train `vist`, the storyteller that comes with tuwen, and pack it into tuwen/shipped.

python recipes/shipped_storyteller.py VIST [--run runs/shipped/vist]
"""

import argparse
from pathlib import Path

from packing import packed_metrics, train_and_pack

from tuwen.reports.rendering import render
from tuwen.storage.files import read_json, write_text
from tuwen.storage.loading import load_model
from tuwen.storage.model_folder import SHIPPED_MODELS
from tuwen.storytelling import report

NAME = "vist"
RECIPE = [
    "experiment=visual_story",
    "preset=cpu",
    "data.text_only=true",
    "prose=true",
    "model.lora_rank=8",
    "model.own_photo=true",
    "detector.size=400",
    "detector.max_regions=3",
    "concepts.per_photo=6",
    "concepts.max_words=1500",
    "knowledge.max_concepts=8",
    "knowledge.neighbour_room=1",
    "optimizer.lr=0.001",
    "scheduler.warmup_steps=30",
    "trainer.max_epochs=1",
]


def ship(root: Path, run: Path) -> None:
    data, folder = ["data=vist", f"data.root={root}", "data.bad_files=skip"], SHIPPED_MODELS[NAME]
    train_and_pack([*RECIPE, *data], run, folder)

    metrics = packed_metrics(folder, data, "test")
    card = report.story_card(NAME, load_model(folder), metrics, folder=NAME)
    template = Path(report.__file__).parent / "templates/shipped_card.md"
    page = render(template, card=card, told=read_json(run / "metrics.json")["text_only"])
    write_text(folder / "README.md", page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, metavar="VIST")
    parser.add_argument("--run", type=Path, default=Path("runs/shipped", NAME))
    options = parser.parse_args()
    ship(options.root, options.run)


if __name__ == "__main__":
    main()
