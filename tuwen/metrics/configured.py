"""The scores that `scoring.scores` lists, which follow a task's standard ones."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from PIL import Image

from tuwen.errors import UserError, require
from tuwen.metrics.scores import Scores
from tuwen.targets import Settings, make
from tuwen.vision.photos import Crop, load_photo


class Sample(NamedTuple):
    name: str
    output: str | Image.Image  # a caption, a story or a picture
    references: Sequence[str]  # for a picture, its prompt
    sources: Sequence[Path | Crop]

    def photos(self) -> list[Image.Image]:
        """They are read only when a score asks."""
        return [load_photo(source) for source in self.sources]


class Score(Protocol):
    def __call__(self, samples: Iterable[Sample]) -> Mapping[str, float]:
        """Figures by name. A `UserError` leaves them absent, with its message as the reason."""


def build_scores(listed: Sequence[Settings]) -> dict[str, Score]:
    require(
        all(isinstance(each, Mapping) and each.get("_target_") for each in listed),
        "scoring.scores is a list of classes, such as '[{_target_:mine.MyScore}]'.",
    )
    titles = (" ".join(f"{k}={v}".removeprefix("_target_=") for k, v in e.items()) for e in listed)
    return dict(zip(titles, (make("scoring.scores", each) for each in listed), strict=True))


def add_scores(
    found: Scores, scores: Mapping[str, Score], samples: Callable[[], Iterable[Sample]]
) -> None:
    for title, score in scores.items():
        found.protocol["scores"] = list(scores)
        try:
            values = score(samples())
        except UserError as error:
            found.protocol.setdefault("absent", {})[title] = str(error)
            continue
        taken = ", ".join(values.keys() & found.values.keys())
        require(not taken, f"{title} gives {taken}, as another score does. Name its own anew.")
        found.values.update({name: float(value) for name, value in values.items()})
