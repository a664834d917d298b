"""How well `tuwen caption --check` finds captions that were labelled wrong, at each threshold.

python benchmarks/doubtful_labels.py benchmarks/everyday_labels.csv COCO/val2014

The table has the columns image, split, caption and verdict, which is right or wrong. Those of
everyday_labels.csv are model-labelled.
"""

import argparse
import csv
from pathlib import Path

import torch

from tuwen.metrics.clip_score import PROMPTS
from tuwen.storage.stages import file_fingerprint
from tuwen.vision.text_matching import SIGLIP, ImageTextModel

THRESHOLDS = 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 0.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    parser.add_argument("photos", type=Path)
    options = parser.parse_args()
    rows = [*csv.DictReader(options.labels.read_text(encoding="utf-8").splitlines())]
    model, photos = ImageTextModel(SIGLIP), [options.photos / row["image"] for row in rows]
    vectors = model.cached_photos(photos, [*map(file_fingerprint, photos)])
    texts = model.cached_texts([PROMPTS["en"] + row["caption"] for row in rows])
    fits = model.match_probability((vectors * texts).sum(1))

    for split in dict.fromkeys(row["split"] for row in rows):
        own = [number for number, row in enumerate(rows) if row["split"] == split]
        fit, is_wrong = fits[own], torch.tensor([rows[n]["verdict"] == "wrong" for n in own])
        wrong, right = fit[is_wrong], fit[~is_wrong]
        auc, worst = (wrong[:, None] < right).float().mean(), fit.argsort()[: len(own) // 4]
        print(
            f"{split}: {len(wrong)} of {len(own)} are wrong. AUC {auc:.2f}. The quarter with the "
            f"lowest fit holds {is_wrong[worst].sum()} of them."
        )
        for threshold in THRESHOLDS:
            marked = ((each < threshold).sum() for each in (wrong, right))
            print("  below {}: {} wrong and {} right".format(threshold, *marked))


if __name__ == "__main__":
    main()
