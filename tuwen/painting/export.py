"""A GAN's text encoder and generator as two ONNX networks and a script."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from tuwen.console import note
from tuwen.errors import require
from tuwen.painting import standalone
from tuwen.painting.networks.generator import as_bytes
from tuwen.painting.networks.text_encoders import (
    LSTMTextEncoder,
    PretrainedTextEncoder,
    TextEncoder,
)
from tuwen.reports.rendering import render
from tuwen.storage.exporting import CARD, SOURCE_CARD, require_agreement
from tuwen.storage.files import write_json, write_text
from tuwen.storage.onnx_files import (
    FORMAT_VERSION,
    SETTINGS,
    VOCABULARY,
    Named,
    running_onnx,
    write_onnx,
)
from tuwen.text.vocabulary import UNKNOWN

if TYPE_CHECKING:
    from tuwen.painting.gan_painter import GanPainter

SCRIPT, TEMPLATE = "draw.py", Path(__file__).with_name("templates") / "export_card.md"
PROBE_LENGTHS, LEVELS = (1, 4, 12), 2
_SEGMENTED = ("thulac", "jieba")  # which the script has to approximate


@torch.no_grad()
def export_painter(painter: "GanPainter", folder: Path) -> None:
    encoder, noise_size = painter.text_encoder, painter.generator.noise_size
    require(
        noise_size >= standalone.BLOCK,
        f"This model cannot be exported: its noise has under {standalone.BLOCK} numbers, and the "
        "exported script could not draw the same from a seed.",
    )
    tokenizer = _write_vocabulary(encoder, folder)
    about = {"tokenizer": tokenizer, "max_words": encoder.max_words, "noise_size": noise_size}
    write_json(folder / SETTINGS, {"format_version": FORMAT_VERSION, "kind": "painter", **about})
    shutil.copyfile(standalone.__file__, folder / SCRIPT)
    about |= {"has_card": (folder / SOURCE_CARD).exists(), "has_map": bool(painter.prompt_map)}
    write_text(folder / CARD, render(TEMPLATE, is_segmented=tokenizer in _SEGMENTED, **about))
    if painter.prompt_map:
        note("The export reads only its training captions' language: the prompt map is left out.")
    if tokenizer in _SEGMENTED:
        note(f"The export has no {tokenizer}, and may split a prompt otherwise. See its {CARD}.")
    note("Converting the networks to ONNX.")
    _write_networks(painter, folder)
    with running_onnx():
        _check(painter, standalone.Painter(folder, torch.get_num_threads()))


def _write_vocabulary(encoder: TextEncoder, folder: Path) -> str:
    """Returns the script's name for its tokeniser."""
    if isinstance(encoder, LSTMTextEncoder):
        write_json(folder / VOCABULARY, encoder.vocabulary.words)
        return "attngan" if encoder.reads_as_attngan else encoder.tokenizer.name
    assert isinstance(encoder, PretrainedTextEncoder)
    subwords = encoder.tokenizer.backend_tokenizer  # as it is for `words`, which needs offsets
    subwords.no_padding()
    subwords.enable_truncation(encoder.max_words + encoder.tokenizer.num_special_tokens_to_add())
    subwords.save(str(folder / "tokenizer.json"))
    return "subwords"


def _write_networks(painter: "GanPainter", folder: Path) -> None:
    encoder, generator = painter.text_encoder, painter.generator

    def encode(inputs: Named) -> Named:
        return {"sentence": (_vector(encoder, inputs["tokens"]) - painter.centre) / painter.spread}

    def generate(inputs: Named) -> Named:
        pixels, _ = generator(
            inputs["sentence"], painter.steer(inputs["sentence"], inputs["noise"])
        )
        return {"picture": as_bytes(pixels)}

    tokens = {"tokens": torch.full((1, 5), UNKNOWN)}
    write_onnx(folder / "text_encoder.onnx", encode, [encoder], tokens, {"tokens": [1]})
    example = encode(tokens) | {"noise": torch.zeros(1, generator.noise_size)}
    write_onnx(folder / "generator.onnx", generate, [generator], example)


def _vector(encoder: TextEncoder, tokens: Tensor) -> Tensor:
    """`encode` for one prompt, which needs no padding."""
    if isinstance(encoder, LSTMTextEncoder):
        _, (last, _) = encoder.lstm(encoder.embedding(tokens))
        return torch.cat(last.unbind(), dim=1)
    assert isinstance(encoder, PretrainedTextEncoder)
    return encoder.model(tokens, attention_mask=torch.ones_like(tokens)).last_hidden_state.mean(1)


def _check(painter: "GanPainter", exported: standalone.Painter) -> None:
    encoder, differences = painter.text_encoder, []
    for seed, length in enumerate(PROBE_LENGTHS):
        if isinstance(encoder, LSTMTextEncoder):  # tuwen's own words, as Chinese ones may differ
            prompt = " ".join(np.random.default_rng(seed).choice(encoder.vocabulary.words, length))
            tokens = encoder.number([word for word, _ in encoder.words(prompt)]).tolist()
        else:
            prompt = " ".join(np.random.default_rng(seed).choice(["a", "red", "bird"], length))
            tokens = exported.subwords.encode(prompt).ids
        (expected,) = painter.sample([prompt], [seed])
        found = exported.paint(tokens, standalone.seeded_noise(painter.generator.noise_size, seed))
        differences.append(np.abs(np.asarray(found, int) - np.asarray(expected)).max())
    require_agreement("pictures", max(differences), LEVELS)
    note(f"Checked against PyTorch: pixels differ by up to {max(differences)} of 255 levels.")
