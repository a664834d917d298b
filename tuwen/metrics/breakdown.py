"""Where a model fails: its scores on each group of photos."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from pycocoevalcap.bleu.bleu import Bleu

from tuwen.data.tables import plain_name
from tuwen.errors import UserError, require
from tuwen.metrics.coco_instances import Instances
from tuwen.metrics.samples import Sample, captions_only
from tuwen.metrics.scores import Scores

CATEGORY = "category"
AVERAGED_SCORES = ("rouge_l", "cider", "clipscore", "refclipscore", "chair_s")


def break_down(
    scores: Scores, samples: Iterable[Sample], column: str, instances: Instances | None = None
) -> dict[str, dict[str, float]]:
    """The scores for each value of the column, largest group first. Groups may overlap."""
    groups = defaultdict(list)
    captions = captions_only(samples)
    for sample, values in zip(captions, _column_values(captions, column, instances), strict=True):
        for value in values or ["(none)"]:
            groups[value].append(sample.name)
    ordered = sorted(groups, key=lambda value: (-len(groups[value]), value))
    rows = {name: row for row, name in enumerate(sorted(scores.texts))}  # in the token lists
    return {value: _scores_of(scores, groups[value], rows) for value in ordered}


def _column_values(
    samples: Sequence[Sample], column: str, instances: Instances | None
) -> list[Sequence[str]]:
    names = list(dict.fromkeys(name for sample in samples for name in sample.columns))
    if found := [name for name in names if plain_name(name) == plain_name(column)]:
        name = column if column in found else found[0]
        return [sample.columns.get(name, ()) for sample in samples]
    require(
        plain_name(column) == CATEGORY,
        f"The photos have no column {column}. They have: {', '.join(names) or 'none'}.",
    )
    if not instances:
        raise UserError("COCO's categories need --instances (scoring.instances in training).")
    return [sorted(each) for each in instances.categories([sample.name for sample in samples])]


def _scores_of(scores: Scores, names: Sequence[str], rows: Mapping[str, int]) -> dict[str, float]:
    figures: dict[str, float] = {"photos": len(names)}
    if "bleu4" in scores.values:  # a corpus score, which cannot be averaged
        references = {name: scores.reference_tokens[rows[name]] for name in names}
        candidates = {name: [scores.candidate_tokens[rows[name]]] for name in names}
        figures["bleu4"] = 100 * Bleu(4).compute_score(references, candidates, verbose=0)[0][3]
    for key in filter(scores.values.__contains__, AVERAGED_SCORES):
        figures[key] = fmean(scores.per_photo[name][key] for name in names)
    return {key: round(value, 4) for key, value in figures.items()}
