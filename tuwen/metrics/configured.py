"""The extra scores and breakdowns that `scoring` asks for, beyond a task's standard ones."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from tuwen.errors import UserError, require, require_choice
from tuwen.metrics.breakdown import break_down
from tuwen.metrics.chair import CHAIR
from tuwen.metrics.clip_score import CLIPScore, RefCLIPScore
from tuwen.metrics.coco_instances import Instances
from tuwen.metrics.grounding import Grounding
from tuwen.metrics.samples import Figures, Sample, Score
from tuwen.metrics.scores import Scores
from tuwen.targets import Settings, make

NAMED_SCORES = ("clipscore", "refclipscore", "chair")  # of captions
_CLIP_SCORES: dict[str, Callable[[str | None, str], Score]] = {
    "clipscore": CLIPScore,
    "refclipscore": RefCLIPScore,
    "grounding": Grounding,
}
SETTINGS = ("scores", "clip_model", "instances", "by")  # the keys of `scoring` that are read here


class FurtherScores:
    """conf/config.yaml explains the settings."""

    def __init__(
        self,
        scores: Sequence[str | Settings] = (),
        clip_model: str | None = None,
        instances: str | Path | Sequence[str | Path] | None = None,
        by: str | Sequence[str] = (),
        device: str = "auto",
    ) -> None:
        classes = [each for each in scores if not isinstance(each, str)]
        require(
            not isinstance(scores, str)
            and all(isinstance(each, Mapping) and each.get("_target_") for each in classes),
            "scoring.scores is a list of names or classes, such as '[clipscore]' or "
            "'[{_target_:mine.MyScore}]'.",
        )
        files = [instances] if isinstance(instances, str | Path) else instances or ()
        self.instances = Instances([Path(file).expanduser() for file in files]) if files else None
        self.clip_model, self.device = clip_model, device
        self.by = [by] if isinstance(by, str) else list(map(str, by))
        self.scores = {_title(each): self._build(each) for each in scores}

    def add_to(
        self, found: Scores, samples: Callable[[], Iterable[Sample]], strict: bool = False
    ) -> None:
        """A score that fails is recorded as absent with its reason, or raises if `strict`."""

        @contextmanager
        def absent_on_error(title: str) -> Iterator[None]:
            try:
                yield
            except UserError as error:
                if strict:
                    raise
                found.protocol.setdefault("absent", {})[title] = str(error)

        for title, score in self.scores.items():
            found.protocol["scores"] = list(self.scores)
            given: Figures | Mapping[str, float] = {}
            with absent_on_error(title):
                given = score(samples())
            _merge(found, title, given if isinstance(given, Figures) else Figures(given))
        for column in self.by:
            with absent_on_error(f"breakdown by {column}"):
                found.breakdowns[column] = break_down(found, samples(), column, self.instances)

    def _build(self, listed: str | Settings) -> Score:
        if not isinstance(listed, str):
            return make("scoring.scores", listed)
        require_choice("A score's name", listed, [*_CLIP_SCORES, "chair"])
        if listed in _CLIP_SCORES:
            return _CLIP_SCORES[listed](self.clip_model, self.device)
        if not self.instances:
            raise UserError(
                "CHAIR needs COCO's objects, such as instances_val2014.json. Name that file with "
                "--instances (scoring.instances in training)."
            )
        return CHAIR(self.instances)


def _title(listed: str | Settings) -> str:
    if isinstance(listed, str):
        return listed
    return " ".join(f"{key}={value}".removeprefix("_target_=") for key, value in listed.items())


def _merge(found: Scores, title: str, figures: Figures) -> None:
    taken = ", ".join(figures.values.keys() & found.values.keys())
    require(not taken, f"{title} gives {taken}, as another score does. Name its own anew.")
    found.values.update({name: float(value) for name, value in figures.values.items()})
    found.protocol.update(figures.protocol)
    for name, own in figures.per_photo.items():
        found.per_photo.setdefault(name, {}).update(own)
