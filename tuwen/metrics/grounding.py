"""Grounding, x100: whether each sentence of a story is about its own photo."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import NamedTuple, cast

import torch
from torch import Tensor

from tuwen.errors import UserError, require
from tuwen.metrics.clip_score import load_scoring_model
from tuwen.metrics.samples import Figures, Sample, StoryDetails
from tuwen.metrics.scores import counted
from tuwen.text.chinese import language_of
from tuwen.vision.photos import inspect_photos
from tuwen.vision.text_matching import ImageTextModel


class _Story(NamedTuple):
    name: str
    details: StoryDetails
    photos: list[str]  # fingerprints, so that copies count as one photo


@dataclass(frozen=True)
class Grounding:
    model: str | None = None
    device: str = "auto"

    def __call__(self, samples: Iterable[Sample]) -> Figures:
        stories, paths = _with_photos(list(samples))
        sentences = [text for story in stories for text in story.details.sentences]
        model = load_scoring_model(self.model, language_of(sentences), self.device)
        choosers = {(s.details.concept_model, "concepts or the occasion") for s in stories}
        for name, chosen in choosers | {(s.details.ranking_model, "sentences") for s in stories}:
            require(
                not _same_model(model, name),
                f"{model.name} chose the {chosen}, so it would flatter the stories. Name another "
                "model with scoring.clip_model.",
            )
        model.require_readable(sentences)
        photos = model.cached_photos([*paths.values()], [*paths])
        own = [(story, story.details.sentences) for story in stories]
        human = [(story, each) for story in stories for each in story.details.references]
        human_sentences = [text for _, each in human for text in each]
        cut = counted(
            grounding_cut_candidates=sum(model.are_cut(sentences, "sentences")),
            grounding_cut_references=sum(model.are_cut(human_sentences, "human sentences")),
        )
        scored = list(_score_sentences(own, model, photos, [*paths]))
        values = {
            **_means(scored),
            **_means(list(_score_sentences(human, model, photos, [*paths])), "_human"),
            "grounding_chance": fmean(100 / len(set(s.photos)) for s in stories for _ in s.photos),
        }
        return Figures(
            {key: round(value, 4) for key, value in values.items()},
            {story.name: _means([each]) for story, each in zip(stories, scored, strict=True)},
            {
                "clip_model": model.name,
                "clip_weights": model.weights_key,
                "grounding_sequences": len(stories),
                **cut,
            },
        )


def nearest_to_own(cosines: Tensor, own: Tensor) -> Tensor:
    """For each sentence, whether its photo beats the sequence's others. A tie is shared."""
    in_sequence = cosines[:, own.unique()]
    best = in_sequence.amax(1, keepdim=True)
    return (cosines.gather(1, own[:, None]) == best)[:, 0] / (in_sequence == best).sum(1)


def share_beaten(cosines: Tensor, own: Tensor, in_other_album: Tensor) -> Tensor:
    """For each sentence, the share of other albums' photos that its own beats. A tie is a half."""
    margins = cosines.gather(1, own[:, None]) - cosines[:, in_other_album]
    return (margins.sign().mean(1) + 1) / 2


def _same_model(model: ImageTextModel, name: str | None) -> bool:
    """Compares weights, since a copy may have any name."""
    if name is None or name == model.name:
        return name is not None
    try:
        return ImageTextModel(name, "cpu").weights_key == model.weights_key
    except UserError:  # it is no image-text model
        return False


def _score_sentences(
    versions: Sequence[tuple[_Story, Sequence[str]]],
    model: ImageTextModel,
    photos: Tensor,
    keys: Sequence[str],
) -> Iterator[dict[str, list[float]]]:
    columns = {key: column for column, key in enumerate(keys)}
    albums: dict[str, list[int]] = {}
    for story, _ in versions:
        albums.setdefault(story.details.album, []).extend(columns[key] for key in story.photos)
    texts = model.cached_texts([text for _, sentences in versions for text in sentences])
    by_story = texts.split([len(sentences) for _, sentences in versions])
    for (story, _), vectors in zip(versions, by_story, strict=True):
        cosines, own = vectors @ photos.T, torch.tensor([columns[key] for key in story.photos])
        in_other_album = torch.ones(len(keys), dtype=torch.bool)
        in_other_album[albums[story.details.album]] = False
        figures = {"grounding": nearest_to_own(cosines, own)}
        if in_other_album.any():
            figures["grounding_albums"] = share_beaten(cosines, own, in_other_album)
        yield {key: each.tolist() for key, each in figures.items()}


def _means(scored: Sequence[dict[str, list[float]]], suffix: str = "") -> dict[str, float]:
    pooled: dict[str, list[float]] = {}
    for figures in scored:
        for key, each in figures.items():
            pooled.setdefault(key + suffix, []).extend(each)
    return {key: round(100 * fmean(each), 4) for key, each in pooled.items()}


def _with_photos(samples: Sequence[Sample]) -> tuple[list[_Story], dict[str, Path]]:
    """The stories whose photos are all readable: many of VIST's are no longer online."""
    require(samples and all(sample.story for sample in samples), "it is a score of stories")
    paths = list({cast(Path, path): None for sample in samples for path in sample.sources})
    found = zip(paths, inspect_photos(paths), strict=True)
    readable: dict[object, str] = {path: key for path, key in found if isinstance(key, str)}
    whole = [sample for sample in samples if readable.keys() >= set(sample.sources)]
    stories = [
        _Story(sample.name, cast(StoryDetails, sample.story), keys)
        for sample in whole
        if len(set(keys := [readable[path] for path in sample.sources])) > 1
    ]
    require(stories, "no sequence has all its photos, and at least two that differ")
    by_key = {key: cast(Path, path) for path, key in readable.items()}
    return stories, {key: by_key[key] for story in stories for key in story.photos}
