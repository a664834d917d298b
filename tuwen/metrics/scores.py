"""A split's scores, with the protocol that they were computed under."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tuwen.metrics.titles import TITLES, figure_style
from tuwen.storage.files import Json, write_json_lines

# Keys of a protocol that describe the system's outputs, so two systems may differ in them.
CANDIDATE_KEYS = (
    *("converted_candidates", "empty_candidates"),
    *("clip_cut_candidates", "grounding_cut_candidates"),
    *("cut_prompts", "partly_cut_prompts", "blanked_pictures", "unused_pictures"),
)


def counted(**counts: int) -> dict[str, int]:
    """The counts that are not zero, for a protocol."""
    return {key: count for key, count in counts.items() if count}


@dataclass(frozen=True)
class Scores:
    values: dict[str, float]
    protocol: dict[str, Any]  # its "absent" says why a score could not be computed
    by_photo: dict[str, float] = field(default_factory=dict)  # CIDEr, if there is one
    reference_tokens: list[list[str]] = field(default_factory=list)
    candidate_tokens: list[str] = field(default_factory=list)
    texts: Mapping[str, str] = field(default_factory=dict)  # the candidates, as they were given
    baselines: dict[str, dict[str, float]] = field(default_factory=dict)  # such as chance
    per_photo: dict[str, dict[str, Any]] = field(default_factory=dict)  # each one's scores
    breakdowns: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)  # by column

    def to_json(self) -> Json:
        extras = {"baselines": self.baselines, "breakdowns": self.breakdowns}
        return {**self.values, **{k: v for k, v in extras.items() if v}, "protocol": self.protocol}

    def write_per_photo(self, file: Path, replace: bool = True) -> None:
        lines = ({"image": name, **own} for name, own in self.per_photo.items())
        write_json_lines(file, lines, replace=replace)

    def summary(self) -> str:
        return "  ".join(
            f"{TITLES.get(key, key)} {value:{figure_style(key)}}"
            for key, value in self.values.items()
            if not key.startswith("album_")
        )
