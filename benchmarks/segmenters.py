"""How far the segmenter alone moves BLEU, for one fixed set of Chinese captions.

python benchmarks/segmenters.py REFERENCES CANDIDATES
"""

from pathlib import Path

import typer

from tuwen.errors import exit_on_user_error
from tuwen.metrics.bootstrap import paired_bootstrap, photo_counts
from tuwen.metrics.score_files import score_files
from tuwen.metrics.titles import TITLES
from tuwen.reports.tables.formats import aligned

SCORES = ["bleu1", "bleu2", "bleu3", "bleu4"]


def main(references: Path, candidates: Path) -> None:
    with exit_on_user_error():
        scored = {
            name: score_files(references, candidates, name, meteor=False)
            for name in ("jieba", "thulac", "char")
        }
    jieba = scored.pop("jieba")
    rows = [["", *map(TITLES.__getitem__, SCORES)]]
    rows.append(["jieba", *(f"{jieba.values[key]:.1f}" for key in SCORES)])
    for name, scores in scored.items():
        found = paired_bootstrap(photo_counts(jieba), photo_counts(scores))
        moves = (found[key] for key in SCORES)
        rows.append(
            [
                name,
                *(f"{m.b:.1f} ({m.difference:+.1f}; {m.low:+.1f} to {m.high:+.1f})" for m in moves),
            ]
        )
    print(aligned(rows))


if __name__ == "__main__":
    typer.run(main)
