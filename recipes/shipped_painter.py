"""Train `birds`, the painter that comes with tuwen, and pack it into tuwen/shipped.

python recipes/shipped_painter.py CUB [--run runs/shipped/birds] [--sheet docs/birds.jpg]
"""

import argparse
from pathlib import Path

from packing import packed_metrics, train_and_pack

from tuwen.experiment.building import build
from tuwen.experiment.composition import ConfigLoader
from tuwen.painting.batches import choose_prompts
from tuwen.painting.report import TEMPLATES
from tuwen.reports.contact_sheet import contact_sheet
from tuwen.reports.rendering import render
from tuwen.storage.files import write_text
from tuwen.storage.loading import load_model
from tuwen.storage.model_folder import SHIPPED_MODELS

NAME, ON_THE_SHEET = "birds", 64


def ship(root: Path, run: Path, sheet: Path) -> None:
    data, folder = ["data=cub", f"data.root={root}", "data.bad_files=skip"], SHIPPED_MODELS[NAME]
    recipe = ["experiment=best_painter", *data]
    train_and_pack(recipe, run, folder)

    config = ConfigLoader().compose(recipe)
    scoring = [f"scoring.{key}={config.scoring[key]}" for key in ("network", "samples")]
    scoring.append(f"scoring.r_precision_samples={config.scoring.r_precision_samples}")
    metrics = packed_metrics(folder, [*data, *scoring], "test")
    photos = build("data", config.data).photos_of()
    card = render(TEMPLATES / "card.md", name=NAME, folder=NAME, metrics=metrics)
    page = render(TEMPLATES / "shipped_card.md", card=card, training=photos["train"])
    write_text(folder / "README.md", page)

    # The first pictures that are scored, so nobody chose them.
    texts = [prompt.text for prompt in choose_prompts(photos["test"], ON_THE_SHEET)]
    pictures = list(load_model(folder).sample(texts, range(len(texts))))
    contact_sheet(pictures, texts).save(sheet, quality=85)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, metavar="CUB")
    parser.add_argument("--run", type=Path, default=Path("runs/shipped", NAME))
    parser.add_argument("--sheet", type=Path, default=Path("docs/birds.jpg"))
    options = parser.parse_args()
    ship(options.root, options.run, options.sheet)


if __name__ == "__main__":
    main()
