"""CHAIR (Rohrbach et al. 2018), x100: the objects that a caption names and its photo lacks."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tuwen.errors import require
from tuwen.metrics.coco_instances import Instances
from tuwen.metrics.samples import Figures, Sample, captions_only
from tuwen.storage.files import read_text
from tuwen.text.chinese import language_of

SYNONYMS = Path(__file__).with_name("coco_synonyms.txt")
_ANIMALS = "bird cat dog horse sheep cow elephant bear zebra giraffe animal cub"
# Word pairs that name one thing, the given word, which need not be a COCO object.
_PAIRS = {
    **{f"{age} {animal}": animal for age in ("baby", "adult") for animal in _ANIMALS.split()},
    "passenger jet": "jet",
    "passenger train": "train",
    "toilet seat": "toilet",
    "train track": "track",
}


@dataclass(frozen=True)
class CHAIR:
    instances: Instances

    def __call__(self, samples: Iterable[Sample]) -> Figures:
        """A photo has its annotated objects, and those that its references name."""
        samples = captions_only(samples)
        names, texts = [s.name for s in samples], [str(s.output) for s in samples]
        require(language_of(texts) == "en", "CHAIR knows only the English names of COCO's objects.")
        per_photo: dict[str, dict[str, object]] = {}
        mentions, counts = 0, []
        objects = self.instances.categories(names)
        unknown = sorted(set().union(*objects) - set(_vocabulary()[1].values()))
        require(not unknown, f"CHAIR knows only COCO's 80 categories, not {unknown!r:.100}.")
        for sample, annotated in zip(samples, objects, strict=True):
            present = annotated.union(*map(named_objects, sample.references))
            named = named_objects(str(sample.output))
            absent = [each for each in named if each not in present]
            per_photo[sample.name] = {"chair_s": 100 * bool(absent), "hallucinated": absent}
            if named:
                per_photo[sample.name]["chair_i"] = round(100 * len(absent) / len(named), 4)
            mentions += len(named)
            counts.append(len(absent))
        require(mentions, "No caption names one of COCO's objects, so there is no CHAIR.")
        values = {
            "chair_s": round(100 * sum(map(bool, counts)) / len(counts), 4),
            "chair_i": round(100 * sum(counts) / mentions, 4),
        }
        return Figures(values, per_photo, {"chair_objects": self.instances.fingerprint(names)})


def named_objects(caption: str) -> list[str]:
    """COCO's category for each mention, in order."""
    pattern, categories = _vocabulary()
    mentions = pattern.findall(" ".join(caption.lower().split()))
    if any(categories[mention] == "toilet" for mention in mentions):  # its seat is not a chair
        mentions = [mention for mention in mentions if mention not in ("seat", "seats")]
    return [category for mention in mentions if (category := categories[mention])]


@cache
def _vocabulary() -> tuple[re.Pattern[str], dict[str, str | None]]:
    lines = [line.split(", ") for line in read_text(SYNONYMS).splitlines() if line[0] != "#"]
    singular = {name: names[0] for names in lines for name in names}
    every = singular | {pair: singular.get(meant) for pair, meant in _PAIRS.items()}
    categories = {form: own for name, own in every.items() for form in _forms(name)}
    longest_first = "|".join(sorted(categories, key=len, reverse=True))
    return re.compile(rf"(?<![\w-])(?:{longest_first})(?![\w-])"), categories


def _forms(name: str) -> set[str]:
    from textblob.en.inflect import pluralize  # slow to import

    *before, last = name.split()
    regular = f"{last}es" if last.endswith(("s", "x", "ch", "sh")) else f"{last}s"
    return {" ".join([*before, form]) for form in (last, regular, pluralize(last))}
