"""Steps, guidance and size, as the arguments of a pipeline."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tuwen.errors import UserError, require, require_counts

MAX_STEPS, SIDES = 1000, range(8, 8193)


@dataclass(frozen=True)
class Sampling:
    """None is the pipeline's own."""

    steps: int | None = None
    guidance: float | None = None
    size: tuple[int, int] | None = None  # width and height

    def changed(
        self, steps: int | None, guidance: float | None, size: int | str | None
    ) -> "Sampling":
        if steps is not None:
            require_counts(steps=steps)
            require(steps <= MAX_STEPS, f"steps go up to {MAX_STEPS:,}, not {steps:,}.")
        require(
            guidance is None or (isinstance(guidance, int | float) and 0 <= guidance < math.inf),
            f"guidance must be 0 or more, such as 7.5, not {guidance!r}.",
        )
        return Sampling(
            steps or self.steps,
            self.guidance if guidance is None else float(guidance),
            self.size if size is None else parse_size(size),
        )

    def arguments(self, defaults: Mapping[str, Any], kind: str) -> dict[str, object]:
        """For a pipeline of this `kind`, whose arguments have these `defaults`."""
        given: dict[str, dict[str, object]] = {}
        if self.steps:
            given["steps"] = {"num_inference_steps": self.steps}
        if self.size:
            given["size"] = dict(zip(["width", "height"], self.size, strict=True))
        if self.guidance is not None:
            given["guidance"] = {"guidance_scale": self.guidance}
            # Qwen-Image ignores that one, and this one too unless there is a negative prompt.
            if "true_cfg_scale" in defaults and defaults.get("guidance_scale") is None:
                given["guidance"] = {"true_cfg_scale": self.guidance, "negative_prompt": " "}
        for name, own in given.items():
            require(own.keys() <= defaults.keys(), f"A {kind} takes no {name}. Leave it out.")
        return {key: value for own in given.values() for key, value in own.items()}

    def in_effect(self, defaults: Mapping[str, Any]) -> dict[str, float]:
        """The steps and the guidance, as far as the pipeline has them."""
        steps = self.steps or defaults.get("num_inference_steps")
        guidance = defaults.get("guidance_scale") if self.guidance is None else self.guidance
        found = {"steps": steps, "guidance": guidance if guidance is None else float(guidance)}
        return {name: value for name, value in found.items() if value is not None}


def parse_size(size: int | str) -> tuple[int, int]:
    sides = re.fullmatch(r"\s*(\d{1,5})(?:\s*[x×*]\s*(\d{1,5}))?\s*(?:px)?\s*", str(size).lower())
    if not sides or not all(int(side) in SIDES for side in sides.groups(sides[1])):
        raise UserError(
            f"size is a side or a width and height, such as 512 or 768x512, from {SIDES[0]} to "
            f"{SIDES[-1]:,} pixels. It cannot be {size!r}."
        )
    return int(sides[1]), int(sides[2] or sides[1])
