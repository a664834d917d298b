"""Scoring one file against another, and against the photos."""

from collections.abc import Sequence
from pathlib import Path

from tuwen.data.fields import Named
from tuwen.errors import require, require_choice
from tuwen.metrics.captions import count_empty, score_captions
from tuwen.metrics.configured import NAMED_SCORES, FurtherScores
from tuwen.metrics.file_pairs import Pairs, read_pairs
from tuwen.metrics.scores import Scores
from tuwen.metrics.stories import score_stories
from tuwen.metrics.titles import SCORE_TITLES
from tuwen.text.scripts import require_cuttable

_BLEU = [key for key in SCORE_TITLES if key.startswith("bleu")]


def score_files(
    references: Path | None,
    candidates: Path,
    tokenizer: str = "auto",
    subset: bool = False,
    encoding: str = "utf-8",
    meteor: bool = True,
    stories: bool = False,
    *,
    reference_fields: Named | None = None,
    candidate_fields: Named | None = None,
    candidate_encoding: str | None = None,
    question: Sequence[str] | None = None,
    scores: Sequence[str] = (),
    photos: Path | None = None,
    clip_model: str | None = None,
    instances: Sequence[Path] = (),
    by: Sequence[str] = (),
    device: str = "auto",
) -> Scores:
    """The arguments are the options of `tuwen score`. See docs/scores.md."""
    for_captions = "--scores and --by are for captions, not --stories."
    require(not (stories and (scores or by)), for_captions)
    chosen = _score_keys(scores) or [*SCORE_TITLES]
    require(
        references or chosen == ["clipscore"],
        "Give two files, REFERENCES CANDIDATES. Only `--scores clipscore` needs no references.",
    )
    needs_photos = any(key.endswith("clipscore") for key in chosen)
    require(needs_photos or not (photos or clip_model), "Add --scores clipscore, for the photos.")
    named = [key for key in chosen if key in NAMED_SCORES]
    further = FurtherScores(named, clip_model, instances, by, device)

    reading = reference_fields, candidate_fields, candidate_encoding, question, needs_photos
    pairs = read_pairs(references, candidates, subset, encoding, stories, *reading)
    require(not (pairs.is_by_album and (scores or by)), for_captions)
    samples = pairs.samples(needs_photos, photos)
    if named == chosen:
        empty = count_empty([*pairs.candidates.values()])
        found = Scores({}, {"photos": len(samples), **empty, "absent": {}})
    else:
        found = _standard_scores(pairs, tokenizer, meteor and "meteor" in chosen, stories)
    for key in SCORE_TITLES.keys() - chosen:
        for figures in (found.values, found.protocol["absent"], *found.per_photo.values()):
            figures.pop(key, None)
    found.protocol.update(pairs.protocol)
    further.add_to(found, lambda: samples, strict=True)
    return found


def _score_keys(names: Sequence[str]) -> list[str]:
    """A score may be named by its key or its title."""
    keys = {key.replace("_", ""): [key] for key in (*SCORE_TITLES, *NAMED_SCORES)} | {"bleu": _BLEU}
    plain = [name.strip().lower().replace("-", "").replace("_", "") for name in names]
    for name in plain:
        require_choice("--scores", name, keys)
    return list(dict.fromkeys(key for name in plain for key in keys[name]))


def _standard_scores(pairs: Pairs, tokenizer: str, meteor: bool, stories: bool) -> Scores:
    if tokenizer == "space":
        require_cuttable([*pairs.candidates.values()], tokenizer, "--tokenizer")
    if not (stories or pairs.is_by_album):
        return score_captions(pairs.references, pairs.candidates, tokenizer, meteor)
    albums = None if pairs.is_by_album else pairs.albums
    scores = score_stories(pairs.references, pairs.candidates, albums, tokenizer, meteor)
    if pairs.is_by_album:
        for figures in (scores.values, scores.protocol["absent"], *scores.per_photo.values()):
            figures.update({f"album_{k}": figures.pop(k) for k in SCORE_TITLES if k in figures})
    return scores
