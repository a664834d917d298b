"""The papers' headline claims, and the CSV that has a row for each run that tests one."""

import csv
import io
from pathlib import Path
from typing import Any, NamedTuple

from tuwen.storage.files import read_text, write_text

RUNS = Path(__file__).parents[1] / "docs/claims.csv"
RATES, SEEDS = (0.001, 0.002, 0.004), (0, 1, 2)  # the first seed chooses the rate
TEXT_COLUMNS = ("experiment", "processor", "precision")
CAPTION_RECIPE = [
    *("preset=cpu", "backbone.image_size=112", "scoring.meteor=false"),
    # No schedule to run out: the rate stays, and an average of the weights does the settling.
    *("scheduler=constant", "weight_averaging=0.99", "trainer.max_epochs=40"),
    *("callbacks.early_stopping.patience=2", "+callbacks.early_stopping.min_delta=0.5"),
]
STORY_RECIPE = [
    *("preset=cpu", "data=vist", "scoring.meteor=false", "knowledge.more_than=1"),
    *("model.lora_rank=8", "model.own_photo=true", "data.batch_size=4", "search.max_length=25"),
    # The last step is tested, so validating during training would only cost time.
    *("trainer.check_val_every_n_epoch=9", "callbacks.samples=null"),
    "callbacks.last_checkpoint=null",
]
PICTURE_RECIPE = [
    *("preset=cpu", "data=cub", "data.bad_files=skip", "model.image_size=32"),
    *("model.discriminator_width=32", "trainer.max_epochs=6"),
    *("scoring.val_samples=150", "scoring.samples=500", "scoring.r_precision=null"),
]

Run = dict[str, Any]


class Claim(NamedTuple):
    page: str  # in the docs
    baseline: str  # an experiment, and any settings of its own
    model: str
    settings: list[str]  # of both
    gains: dict[str, float]  # the paper's, in each score that it claims; 0 where it gives no size
    is_relative: bool = False  # they are shares of the baseline's score, and not points
    shown: tuple[str, ...] = ("bleu4", "cider")
    rates: tuple[float, ...] = RATES
    ablations: tuple[str, ...] = ()  # the model with some of its parts

    @property
    def arms(self) -> tuple[str, ...]:
        return self.baseline, *self.ablations, self.model


CAPTION_CLAIMS = {
    "deep_nic": Claim(
        "deep_nic",
        "nic",
        "deep_nic",
        [*CAPTION_RECIPE, "data=flickr8k", "model.hidden_size=256", "model.photo_every_step=true"],
        {"bleu4": 0, "cider": 0},
    ),
    "dual_attention": Claim(
        "dual_attention",
        "adaptive_attention",
        "chinese_caption_dual_att",
        [
            *(*CAPTION_RECIPE, "data=flickr8k_cn", "model.hidden_size=256"),
            *("model.word_size=128", "model.attention_size=64"),
        ],
        {"bleu4": 1.8},
    ),
    "transformer": Claim(
        "transformer",
        "transformer",
        "transformer_vba_rpa",
        [*CAPTION_RECIPE, "data=flickr8k", "model.hidden_size=128", "model.feedforward_size=512"],
        {"bleu4": 0.067},
        is_relative=True,
    ),
}
STORY_CLAIMS = {
    "knowledge_graph": Claim(
        "story",
        "story_from_concepts knowledge.enabled=false",
        "story_from_concepts knowledge.enabled=true",
        [
            *(*STORY_RECIPE, "concepts.source=descriptions", "concepts.per_photo=5"),
            *("knowledge.max_concepts=10", "knowledge.neighbour_room=1"),
            *("trainer.max_steps=100", "scheduler.warmup_steps=8", "trainer.limit_val_batches=1"),
        ],
        {"distinct2": 0, "distinct3": 0, "distinct4": 0, "bleu4": 0.25, "cider": 0.166},
        is_relative=True,
        shown=("distinct2", "distinct3", "distinct4", "words", "bleu4", "cider"),
        rates=(0.002,),
    ),
    "scene_graphs": Claim(
        "story",
        "visual_story visual=global",
        "visual_story visual=graph",
        [
            *(*STORY_RECIPE, "data.bad_files=skip", "relations.source=message_passing"),
            *("detector.size=400", "detector.max_regions=10", "concepts.per_photo=6"),
            *("knowledge.max_concepts=8", "knowledge.neighbour_room=1"),
            *("scheduler.warmup_steps=4", "trainer.max_epochs=2"),
        ],
        {"bleu4": 0.19, "cider": 0.166},
        is_relative=True,
        rates=(0.002,),
    ),
}
PICTURE_CLAIMS = {
    "gan_parts": Claim(
        "gan",
        "dfgan",
        "dfgan_cbam",
        PICTURE_RECIPE,
        {"fd_dinov2": 0},  # the paper's gain is in Inception's features, on another scale
        shown=("fd_dinov2", "kd_dinov2"),
        rates=(0.001,),
        ablations=("dfgan model.conditioning_augmentation=true", "dfgan model.cbam=true"),
    ),
}
CLAIMS = CAPTION_CLAIMS | STORY_CLAIMS | PICTURE_CLAIMS


def _rows(file: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(read_text(file).splitlines() if file.exists() else []))


def read_runs(file: Path, experiment: str) -> list[Run]:
    return [
        {name: cell if name in TEXT_COLUMNS else float(cell) for name, cell in row.items() if cell}
        for row in _rows(file)
        if row["experiment"] == experiment
    ]


def append_run(file: Path, run: Run) -> None:
    """A column that the run adds stays empty in the earlier rows."""
    rows, text = [*_rows(file), run], io.StringIO()
    writer = csv.DictWriter(text, {**rows[0], **run}, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_text(file, text.getvalue())


def chosen_rate(runs: list[Run]) -> float:
    """Only the claims about captions try several."""
    searched = (run for run in runs if run["seed"] == SEEDS[0])
    return max(searched, key=lambda run: run.get("val_cider", 0))["lr"]
