"""What a dataset holds, and all that is wrong with it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

from tuwen.data.copies import group_copies
from tuwen.data.records import SPLITS, Record
from tuwen.data.stories import PhotoSequence
from tuwen.text.corpus import Corpus
from tuwen.vision.photos import BadPhotoError, inspect_photos


@dataclass(frozen=True)
class SplitSurvey:
    """Statistics of the readable photos. The word counts are None if there are no words."""

    photos: int
    captions: int
    shortest: int | None = None
    median: float | None = None
    longest: int | None = None
    unknown_percent: float | None = None


@dataclass(frozen=True)
class Survey:
    language: str
    tokenizer: str
    vocabulary: int
    splits: dict[str, SplitSurvey]
    bad_photos: dict[str, str]  # the reason, by path
    shared_photos: list[dict[str, list[str]]]  # for each picture, its names in each split
    uncaptioned_photos: int
    bad_rows: Sequence[str] = ()
    uncaptioned_names: Sequence[str] = ()
    empty_splits: Sequence[str] = ()  # with no readable photo

    @property
    def has_faults(self) -> bool:
        faults = self.bad_photos, self.shared_photos, self.uncaptioned_photos, self.bad_rows
        return any(faults) or bool(self.empty_splits)


def photos_with_sentences(sequences: Sequence[PhotoSequence]) -> list[Record]:
    captions = defaultdict(list)
    for sequence in sequences:
        for story in sequence.stories:
            for photo, sentence in zip(sequence.photos, story, strict=True):
                captions[replace(photo, split=sequence.split)].append(sentence)
    return [replace(photo, captions=tuple(sentences)) for photo, sentences in captions.items()]


def survey(records: Sequence[Record], corpus: Corpus, uncaptioned: int = 0) -> Survey:
    good, bad = defaultdict(list), {}
    for record, finding in zip(records, inspect_photos([r.path for r in records]), strict=True):
        if isinstance(finding, BadPhotoError):
            bad[str(record.path)] = finding.reason
        else:
            good[record.split].append(record)
    return Survey(
        corpus.language,
        corpus.tokenizer.name,
        len(corpus.vocabulary.words),
        {split: _survey_split(good[split], corpus) for split in SPLITS},
        bad,
        _copies_across_splits([record for own in good.values() for record in own]),
        uncaptioned,
        empty_splits=[split for split in SPLITS if not good[split]],
    )


def _copies_across_splits(records: Sequence[Record]) -> list[dict[str, list[str]]]:
    pictures = []
    for rows in group_copies(records):
        pictures.append(names := dict[str, list[str]]())
        for row in rows:
            names.setdefault(str(records[row].split), []).append(records[row].name)
    return [names for names in pictures if len(names) > 1]


def _survey_split(records: Sequence[Record], corpus: Corpus) -> SplitSurvey:
    sentences = corpus.tokenizer.split_all([text for r in records for text in r.captions])
    lengths = [len(words) for words in sentences]
    if not any(lengths):
        return SplitSurvey(len(records), len(sentences))
    unknown = sum(word not in corpus.vocabulary.numbers for words in sentences for word in words)
    figures = min(lengths), median(lengths), max(lengths), 100 * unknown / sum(lengths)
    return SplitSurvey(len(records), len(sentences), *figures)
