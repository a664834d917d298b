"""A split's scores, with the protocol that they were computed under."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tuwen.metrics.titles import TITLES, figure_style


@dataclass(frozen=True)
class Scores:
    values: dict[str, float]
    protocol: dict[str, Any]  # its "absent" says why a score could not be computed
    by_photo: dict[str, float] = field(default_factory=dict)  # CIDEr, if there is one
    reference_tokens: list[list[str]] = field(default_factory=list)
    candidate_tokens: list[str] = field(default_factory=list)
    texts: Mapping[str, str] = field(default_factory=dict)  # the candidates, as they were given
    baselines: dict[str, dict[str, float]] = field(default_factory=dict)  # such as chance

    def to_json(self) -> dict[str, Any]:
        baselines = {"baselines": self.baselines} if self.baselines else {}
        return {**self.values, **baselines, "protocol": self.protocol}

    def summary(self) -> str:
        return "  ".join(
            f"{TITLES.get(key, key)} {value:{figure_style(key)}}"
            for key, value in self.values.items()
            if not key.startswith("album_")
        )
