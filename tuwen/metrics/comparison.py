"""Two runs, or anybody's outputs, scored against the same references."""

from dataclasses import dataclass
from pathlib import Path

from tuwen.data.shards import files_of
from tuwen.errors import require
from tuwen.metrics.bootstrap import RESAMPLES, Difference, paired_bootstrap, photo_counts
from tuwen.metrics.score_files import score_files
from tuwen.metrics.scores import CANDIDATE_KEYS, Scores
from tuwen.storage.files import Json

MIN_PHOTOS, SHOWN_PHOTOS = 30, 5  # on fewer, the bootstrap's interval is too narrow


@dataclass(frozen=True)
class Comparison:
    differences: dict[str, Difference]
    favour_a: list[Json]  # the photos where its CIDEr leads most
    favour_b: list[Json]
    protocol: dict[str, object]

    def to_json(self) -> dict[str, object]:
        differences = {key: found._asdict() for key, found in self.differences.items()}
        photos = {"favour_a": self.favour_a, "favour_b": self.favour_b}
        return {**differences, **photos, "protocol": self.protocol}


def compare_outputs(
    a: Path,
    b: Path,
    references: Path | None = None,
    tokenizer: str = "auto",
    subset: bool = False,
    encoding: str = "utf-8",
    stories: bool = False,
    seed: int = 0,
) -> Comparison:
    """By default the references are those that a run keeps beside its predictions."""
    outputs = [path / "predictions.jsonl" if path.is_dir() else path for path in (a, b)]
    kept = [file.with_name("references.json") for file in outputs]
    for file, beside in zip(outputs, kept, strict=True):
        require(
            files_of(file)[0].exists(),
            f"{file} does not exist. Give a finished run, or a file of outputs.",
        )
        is_gan_run = file.with_name("pictures").is_dir() and not beside.exists()
        require(not is_gan_run, f"{file.parent} draws pictures. Compare those with `tuwen table`.")
    found = [references] if references else [file for file in kept if file.exists()]
    require(found, f"Neither {a} nor {b} is a run that keeps its references. Add --references.")
    scores_a, scores_b = (
        score_files(truth, file, tokenizer, subset, encoding, meteor=False, stories=stories)
        for truth, file in zip((found[0], found[-1]), outputs, strict=True)
    )
    require(
        scores_a.reference_tokens == scores_b.reference_tokens,
        f"{a} and {b} are for different photos or references, so they cannot be paired. "
        "Run `tuwen evaluate` on one dataset for both.",
    )
    require(
        len(scores_a.by_photo) >= MIN_PHOTOS,
        f"An interval needs at least {MIN_PHOTOS} different photos. Use `tuwen score` on each.",
    )
    protocol = {k: v for k, v in scores_a.protocol.items() if k not in ("absent", *CANDIDATE_KEYS)}
    for side, own in {"a": scores_a.protocol, "b": scores_b.protocol}.items():
        protocol |= {f"{key}_{side}": own[key] for key in CANDIDATE_KEYS if key in own}
    return Comparison(
        paired_bootstrap(photo_counts(scores_a), photo_counts(scores_b), seed=seed),
        _largest_leads(scores_a, scores_b, sign=-1),
        _largest_leads(scores_a, scores_b, sign=1),
        protocol | {"resamples": RESAMPLES, "seed": seed},
    )


def _largest_leads(a: Scores, b: Scores, sign: int) -> list[Json]:
    """Photos are paired by position, since two runs may name a photo differently."""
    in_b = dict(zip(a.by_photo, b.by_photo, strict=True))
    lead = {name: sign * (b.by_photo[in_b[name]] - cider) for name, cider in a.by_photo.items()}
    ranked = sorted(lead, key=lambda name: -lead[name])[:SHOWN_PHOTOS]
    return [
        {"image": n, "lead": round(lead[n], 2), "a": a.texts[n], "b": b.texts[in_b[n]]}
        for n in ranked
        if lead[n] > 0
    ]
