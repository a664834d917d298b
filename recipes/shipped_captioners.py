"""Train the two captioners that come with tuwen, and pack them into tuwen/shipped.

python recipes/shipped_captioners.py FLICKR8K [--runs runs/shipped]
"""

import argparse
import shutil
from pathlib import Path

from safetensors.torch import load_file, save

from tuwen.captioning import report
from tuwen.experiment.composition import ConfigLoader
from tuwen.experiment.evaluate import evaluate_model
from tuwen.experiment.results import metrics_of
from tuwen.experiment.train import train
from tuwen.reports.rendering import render
from tuwen.storage.files import write_text
from tuwen.storage.loading import load_model
from tuwen.storage.model_folder import SHIPPED, WEIGHTS

DATASETS = {"en": "flickr8k", "zh": "flickr8k_cn"}


def ship(name: str, root: Path, run: Path) -> None:
    data, folder = [f"data={DATASETS[name]}", f"data.root={root}"], SHIPPED[name]
    train(ConfigLoader().compose(["experiment=best_captioner", *data, f"run_dir={run}"]))
    shutil.copytree(run / "model", folder, dirs_exist_ok=True)
    halved = {key: weight.half() for key, weight in load_file(run / "model" / WEIGHTS).items()}
    (folder / WEIGHTS).write_bytes(save(halved))  # save_file would make it private

    scores = {split: evaluate_model(folder, data, split) for split in ("val", "test")}
    card = report.caption_card(name, load_model(folder), metrics_of(scores), folder=name)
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
