"""The settings of a search, and which of them go together."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import torch

from tuwen.errors import require, require_choice, require_counts

MAX_WIDTH, MAX_LENGTH = 1000, 10_000
_NO_SAMPLING = {"temperature": 1.0, "top_k": 0, "top_p": 1.0, "consensus": 0, "best_of": 1}


@dataclass(frozen=True)
class SearchSettings:
    """conf/config.yaml explains the settings."""

    beam_size: int = 3
    max_length: int = 20
    length_penalty: float = 0.0
    n_best: int = 1
    no_repeat_ngram: int = 0
    sample: bool = False
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0
    groups: int = 1
    diversity: float = 0.5
    consensus: int = 0
    begin_with: str | None = None
    must_include: Sequence[str] = ()
    must_exclude: Sequence[str] = ()
    repetition_penalty: float = 1.0
    best_of: int = 1

    def __post_init__(self) -> None:
        for name in ("must_include", "must_exclude"):  # one word needs no list around it
            given = getattr(self, name) or ()
            listed = [given] if isinstance(given, str | int) else given
            object.__setattr__(self, name, tuple(map(str, listed)))
            require(
                set(",，、").isdisjoint("".join(getattr(self, name))),
                f"A phrase of {name} has a comma. For several, repeat the option, or give a list.",
            )
        if self.begin_with is not None:
            object.__setattr__(self, "begin_with", str(self.begin_with))
        require_counts(beam_size=self.beam_size, max_length=self.max_length, n_best=self.n_best)
        require_counts(0, no_repeat_ngram=self.no_repeat_ngram, top_k=self.top_k)
        require_counts(groups=self.groups, best_of=self.best_of)
        require_counts(max(2, self.n_best) if self.consensus else 0, consensus=self.consensus)
        require(
            max(self.width, self.best_of) <= MAX_WIDTH,
            f"beam_size, n_best, best_of and consensus may be at most {MAX_WIDTH}.",
        )
        require(0 <= self.diversity < torch.inf, "diversity must be at least 0.")
        require(self.beam_size % self.groups == 0, "beam_size must be a multiple of groups.")
        require(
            self.sample + (self.groups > 1) + bool(self.must_include) <= 1,
            "Choose only one of sample, groups and must_include: each is its own way to search.",
        )
        require(self.max_length <= MAX_LENGTH, f"max_length may be at most {MAX_LENGTH:,}.")
        require(0 <= self.length_penalty <= 10, "length_penalty must be from 0 to 10.")
        require(0 < self.repetition_penalty < torch.inf, "repetition_penalty must be above 0.")
        require(0 < self.temperature < torch.inf, "temperature must be above 0.")
        require(0 < self.top_p <= 1, "top_p must be above 0 and at most 1.")
        require(
            self.sample or self.n_best <= self.beam_size,
            f"n_best={self.n_best} needs a beam_size at least as large, or sampling.",
        )
        require(
            self.sample or all(getattr(self, name) == off for name, off in _NO_SAMPLING.items()),
            "temperature, top_k, top_p, best_of and consensus shape sampling. Turn it on with "
            "search.sample=true (--sample in `tuwen caption` and `tuwen story`).",
        )

    def changed(self, **settings: Any) -> Self:
        for name in settings:
            require_choice("A search setting", name, [field.name for field in fields(self)])
        if settings.get("sample") is False:  # reset the sampling settings too
            settings = _NO_SAMPLING | settings
        return replace(self, **settings)

    @property
    def width(self) -> int:
        return (self.consensus or self.n_best) if self.sample else self.beam_size

    @property
    def is_steered(self) -> bool:
        return bool(self.begin_with or self.must_include or self.must_exclude)
