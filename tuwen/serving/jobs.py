"""What passes between the HTTP process, which never imports torch, and the model's process."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple


class Refusal(Exception):
    """A request's HTTP status, and OpenAI's fields for an error. `param` is the one at fault."""

    def __init__(
        self, status: int, message: str, param: str | None = None, code: str | None = None
    ) -> None:
        super().__init__(status, message, param, code)
        self.status, self.message, self.param, self.code = status, message, param, code


@dataclass(frozen=True)
class Job:
    ticket: Path  # a file that is deleted once nobody waits for the result
    prompt: str | None = None
    count: int = 1
    seed: int | None = None


@dataclass(frozen=True)
class TextJob(Job):
    # Files, since a large JPEG is decoded at a smaller scale from one, as on the command line.
    photos: Sequence[Path] = ()
    tiling: bool | None = None
    max_tokens: int | None = None
    search: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class PictureJob(Job):
    size: str = "auto"
    format: str = "png"
    quality: int = 100  # of a JPEG or WebP
    truncation: float | None = None


class Text(NamedTuple):
    text: str
    words: int
    is_cut: bool
    seed: int | None = None  # that samples it again


class Picture(NamedTuple):
    file: bytes
    size: str
    about: Mapping[str, object]  # its seed, and the words that did not count


Result = Sequence[Text] | Sequence[Picture] | Refusal
