"""Stories' scores: by photo sequence, by album, and their diversity."""

from collections.abc import Mapping, Sequence

from tuwen.metrics.captions import score_captions
from tuwen.metrics.diversity import diversity
from tuwen.metrics.scores import Scores
from tuwen.metrics.tokens import choose_tokenizer


def score_stories(
    references: Mapping[str, Sequence[str]],
    candidates: Mapping[str, str],
    albums: Mapping[str, str] | None = None,
    tokenizer: str = "auto",
    meteor: bool = True,
    album_references: Mapping[str, Sequence[str]] | None = None,
) -> Scores:
    """`albums` gives each sequence's album. An album's candidate is its first sequence's.

    `album_references` has, by album, the stories of the sequences that are not in `references`.
    """
    texts = [story for stories in references.values() for story in stories]
    tokenizer = choose_tokenizer(tokenizer, texts, for_english="vist")
    scores = score_captions(references, candidates, tokenizer, meteor)
    if albums:
        first: dict[str, str] = {}
        pooled: dict[str, list[str]] = {}
        for name in sorted(references):
            first.setdefault(albums[name], candidates[name])
            pooled.setdefault(albums[name], []).extend(references[name])
        further = {album: more for album, more in (album_references or {}).items() if more}
        for album, more in further.items():
            pooled[album] += more
        is_same = len(pooled) == len(references) and not further
        by_album = scores if is_same else score_captions(pooled, first, tokenizer, meteor)
        scores.values.update({f"album_{key}": value for key, value in by_album.values.items()})
        absent = {f"album_{key}": why for key, why in by_album.protocol["absent"].items()}
        scores.protocol["absent"].update(absent)
        scores.protocol["albums"] = len(pooled)
        if further:
            scores.protocol["album_references"] = by_album.protocol["references"]
    values, absent = diversity([tokens.split() for tokens in scores.candidate_tokens])
    scores.values.update(values)
    scores.protocol["absent"].update(absent)
    return scores


def human_diversity(scores: Scores) -> dict[str, float]:
    """The diversity of one reference per story, since Distinct-n falls as a set grows."""
    return diversity([tokens[0].split() for tokens in scores.reference_tokens])[0]
