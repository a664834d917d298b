"""Two runs, or anybody's outputs, scored against the same references."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tuwen.errors import require
from tuwen.metrics.bootstrap import RESAMPLES, Difference, paired_bootstrap, photo_counts
from tuwen.metrics.captions import Scores
from tuwen.metrics.score_files import score_files
from tuwen.metrics.scores import OF_THE_CANDIDATES

FEWEST_PHOTOS, SHOWN_PHOTOS = 30, 5  # on fewer, the bootstrap's interval is too narrow


@dataclass(frozen=True)
class Comparison:
    differences: dict[str, Difference]
    favour_a: list[dict[str, Any]]  # the photos where its CIDEr leads most
    favour_b: list[dict[str, Any]]
    protocol: dict[str, Any]

    def to_json(self) -> dict[str, Any]:
        differences = {key: found._asdict() for key, found in self.differences.items()}
        photos = {"favour_a": self.favour_a, "favour_b": self.favour_b}
        return differences | photos | {"protocol": self.protocol}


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
        require(file.exists(), f"{file} does not exist. Give a finished run, or a file of outputs.")
        is_drawn = file.with_name("pictures").is_dir() and not beside.exists()
        require(not is_drawn, f"{file.parent} draws pictures. Compare those with `tuwen table`.")
    found = [references] if references else [file for file in kept if file.exists()]
    require(found, f"Neither {a} nor {b} is a run that keeps its references. Add --references.")
    of_a, of_b = (
        score_files(truth, file, tokenizer, subset, encoding, meteor=False, stories=stories)
        for truth, file in zip((found[0], found[-1]), outputs, strict=True)
    )
    require(
        of_a.reference_tokens == of_b.reference_tokens,
        f"{a} and {b} are for different photos or references, so they cannot be paired. "
        "Run `tuwen evaluate` on one dataset for both.",
    )
    require(
        len(of_a.by_photo) >= FEWEST_PHOTOS,
        f"An interval needs at least {FEWEST_PHOTOS} different photos. Use `tuwen score` on each.",
    )
    protocol = {k: v for k, v in of_a.protocol.items() if k not in ("absent", *OF_THE_CANDIDATES)}
    for side, own in {"a": of_a.protocol, "b": of_b.protocol}.items():
        protocol |= {f"{key}_{side}": own[key] for key in OF_THE_CANDIDATES if key in own}
    return Comparison(
        paired_bootstrap(photo_counts(of_a), photo_counts(of_b), seed=seed),
        _favourites(of_a, of_b, sign=-1),
        _favourites(of_a, of_b, sign=1),
        protocol | {"resamples": RESAMPLES, "seed": seed},
    )


def _favourites(a: Scores, b: Scores, sign: int) -> list[dict[str, Any]]:
    """Paired by their places, as the references are: two runs may name a photo differently."""
    in_b = dict(zip(a.by_photo, b.by_photo, strict=True))
    lead = {name: sign * (b.by_photo[in_b[name]] - cider) for name, cider in a.by_photo.items()}
    ranked = sorted(lead, key=lambda name: -lead[name])[:SHOWN_PHOTOS]
    return [
        {"image": n, "lead": round(lead[n], 2), "a": a.texts[n], "b": b.texts[in_b[n]]}
        for n in ranked
        if lead[n] > 0
    ]
