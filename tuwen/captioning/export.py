"""A captioner as two ONNX networks and a script, written against the decoder contract alone.

`start.onnx` goes from pixels to the first word, and `step.onnx` from each word to the next. So a
decoder's state may grow, and may have other entries after its first step than before it.
"""

import shutil
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from tuwen.captioning import standalone
from tuwen.captioning.networks.sentence_memory import Queries
from tuwen.console import note
from tuwen.decoding.attention import replay
from tuwen.decoding.decoder import Decoder, Rows
from tuwen.errors import require
from tuwen.reports.rendering import render
from tuwen.storage.exporting import CARD, SOURCE_CARD, require_agreement
from tuwen.storage.files import Json, write_json, write_text
from tuwen.storage.onnx_files import (
    FORMAT_VERSION,
    SETTINGS,
    VOCABULARY,
    Named,
    running_onnx,
    write_onnx,
)
from tuwen.text.vocabulary import START, UNKNOWN
from tuwen.vision.backbone import Backbone
from tuwen.vision.features import Features
from tuwen.vision.probe_photos import probe_photo

if TYPE_CHECKING:
    from tuwen.captioning.decoder_captioner import DecoderCaptioner

SCRIPT, TEMPLATE = "caption.py", Path(__file__).with_name("templates") / "export_card.md"
MEMORY, STATE, NEXT = "memory.", "state.", "next_"
PROBES, MAX_PROBE_WORDS, TOLERANCE = 3, 30, 0.01
_SEARCH = ("max_length", "length_penalty", "no_repeat_ngram", "repetition_penalty")


@torch.no_grad()
def export_captioner(captioner: "DecoderCaptioner", folder: Path) -> None:
    require(
        not captioner.region_backbones(),
        "This model cannot be exported: it reads ready-made region features, and the detector "
        "that makes them from a photo is not part of it.",
    )
    require(
        not captioner.search.must_include,
        "This model cannot be exported: its search has must_include, which the exported script "
        "cannot do. Set it to [] in a copy of its model.json.",
    )
    write_json(folder / SETTINGS, _settings(captioner))
    write_json(folder / VOCABULARY, captioner.vocabulary.words)
    shutil.copyfile(standalone.__file__, folder / SCRIPT)
    has_card = (folder / SOURCE_CARD).exists()
    write_text(folder / CARD, render(TEMPLATE, search=captioner.search, has_card=has_card))
    note("Converting the networks to ONNX.")
    _write_networks(captioner, folder)
    with running_onnx():
        _check(captioner, standalone.Captioner(folder, torch.get_num_threads()))


def _backbones(captioner: "DecoderCaptioner") -> dict[str, Backbone]:
    """By the name of their input."""
    tagger, shared = captioner.tagger, captioner.backbone
    own = {"tagger_pixels": tagger.backbone} if tagger and tagger.backbone is not shared else {}
    return {"pixels": shared, **own}


def _settings(captioner: "DecoderCaptioner") -> Json:
    search, backbones = captioner.search, _backbones(captioner)
    steering = search.steering(captioner.vocabulary, captioner.tokenizer)
    return {
        "format_version": FORMAT_VERSION,
        "kind": "captioner",
        "preprocessing": {name: asdict(each.preprocessing) for name, each in backbones.items()},
        "tokenizer": captioner.tokenizer.name,
        "search": {name: getattr(search, name) for name in _SEARCH}
        | {name: getattr(steering, name) for name in ("beginning", "excluded", "texts")},
    }


def _write_networks(captioner: "DecoderCaptioner", folder: Path) -> None:
    decoder, backbones, encode = captioner.decoder, _backbones(captioner), _encoder(captioner)
    first_word, word = torch.tensor([START]), torch.tensor([UNKNOWN])

    def start(pixels: Named) -> Named:
        memory = decoder.prepare(encode(pixels))
        return _advance(decoder, memory, decoder.start(memory), first_word) | _named(MEMORY, memory)

    def step(inputs: Named) -> Named:
        outputs = _advance(decoder, _rows(MEMORY, inputs), _rows(STATE, inputs), inputs["word"])
        return {NEXT + name: each for name, each in outputs.items()}

    pixels = {name: each.preprocessing(probe_photo(0))[None] for name, each in backbones.items()}
    first = start(pixels)
    memory, state = _rows(MEMORY, first), _rows(STATE, first)
    states = [state] + [state := decoder.step(memory, state, word).state for _ in range(3)]
    example = {"word": word} | _named(MEMORY, memory) | _named(STATE, state)
    write_onnx(folder / "step.onnx", step, [decoder], example, _growing_axes(states))
    networks = [*backbones.values(), captioner.tagger, captioner.memory, decoder]
    write_onnx(folder / "start.onnx", start, [n for n in networks if n is not None], pixels)


def _encoder(captioner: "DecoderCaptioner") -> Callable[[Named], Features]:
    """`DecoderCaptioner.encode` for one photo, with tensors in place of the tagger's words."""
    tagger, memory = captioner.tagger, captioner.memory
    blank = Features(torch.empty(0), torch.empty(0))
    marks = captioner.with_labels(blank, [[each] for each in tagger.labels] if tagger else [])
    assert marks.labels is not None
    labels, words = (each.clone() for each in marks.labels.nonzero().T)  # a label's words

    def encode(pixels: Named) -> Features:
        found = {
            name: Features(*(part.half().float() for part in backbone(pixels[name])[:2]))
            for name, backbone in _backbones(captioner).items()
        }
        features = found["pixels"]
        if memory:  # with a key that only pads, since ONNX gets `any` of no keys wrong
            padding = torch.zeros(1, 1, dtype=torch.long)
            features = memory(Queries(features.vector, torch.ones(1, dtype=torch.bool), padding))
        if not tagger:
            return features
        is_sure = tagger(found.get("tagger_pixels", found["pixels"])).sigmoid() > tagger.threshold
        counts = torch.zeros(1, len(captioner.vocabulary))
        counts = counts.scatter_add(1, words[None], is_sure.float()[:, labels])
        return features._replace(labels=counts.clamp(max=1))

    return encode


def _advance(decoder: Decoder, memory: Rows, state: Rows, word: Tensor) -> Named:
    logits, state, *_ = decoder.step(memory, state, word)
    return {"log_probs": logits.log_softmax(1)} | _named(STATE, state)


def _growing_axes(states: list[Rows]) -> dict[str, list[int]]:
    first, last = states[0], states[-1]
    require(
        all(state.keys() == first.keys() for state in states),
        "This model cannot be exported: its decoder's state gains or loses entries after the "
        "first step. Keep what grows in one tensor.",
    )
    return {
        STATE + name: [n for n in range(each.ndim) if each.size(n) != last[name].size(n)]
        for name, each in first.items()
    }


def _named(prefix: str, rows: Rows) -> Named:
    return {prefix + name: each for name, each in rows.items()}


def _rows(prefix: str, named: Named) -> Rows:
    return {name.removeprefix(prefix): named[name] for name in named if name.startswith(prefix)}


def _check(captioner: "DecoderCaptioner", exported: standalone.Captioner) -> None:
    """Compares every word's log-probability along random captions, so that no near tie matters."""
    length, differences = min(captioner.search.max_length, MAX_PROBE_WORDS), []
    for seed in range(PROBES):
        photo, random = probe_photo(seed), np.random.default_rng(seed)
        words = random.integers(UNKNOWN + 1, len(captioner.vocabulary), length).tolist()
        features, _ = captioner.encode(partial(_features_of, photo))
        expected = torch.cat([each.logits for each in replay(captioner.decoder, features, words)])
        arrays = exported.start(photo)
        found = [arrays] + [arrays := exported.step(arrays, word) for word in words[:-1]]
        log_probs = torch.from_numpy(np.concatenate([each["log_probs"] for each in found]))
        gaps = (log_probs - expected.log_softmax(1)).abs().where(expected != -torch.inf, 0)
        differences.append(gaps.nan_to_num(torch.inf).max().item())
    # Rounding may still tip one probe's label over the tagger's threshold, or change a neighbour.
    require_agreement("log-probabilities", median(differences), TOLERANCE)
    note(f"Checked against PyTorch: log-probabilities differ by {median(differences):.1g}.")


def _features_of(photo: Image.Image, backbone: Backbone) -> Features:
    return backbone.encode(backbone.preprocessing(photo)[None])
