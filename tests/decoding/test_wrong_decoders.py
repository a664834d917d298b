"""The check at a run's start: it names each usual mistake, and leaves a right decoder alone."""

import random

import numpy as np
import pytest
import torch
from helpers import assert_same_run, prepared, quick, run_training
from torch import nn
from torch.nn import functional as F

from examples.own_project.gru import GRUDecoder
from lightning_modules import captioning
from lightning_modules.transformer_vba_rpa import TransformerVBARPA
from tuwen.captioning.networks.deep_nic import DeepNICDecoder
from tuwen.captioning.networks.transformer import TransformerDecoder
from tuwen.decoding.contract import require_contract
from tuwen.decoding.decoder import Step
from tuwen.errors import UserError
from tuwen.text.vocabulary import PAD
from tuwen.vision.features import FeatureShape

WORDS, SHAPE = 50, FeatureShape(vector_size=10, regions=9, region_size=6)
SMALL = {"depth": 2, "encoder_depth": 1, "heads": 2, "hidden_size": 16, "feedforward_size": 8}


class SeesTheNextWord(GRUDecoder):
    def forward(self, memory, words):
        hidden = self._read(words, memory["photo"]) + self.embedding(words.roll(-1, 1))
        return self.output(hidden[words != PAD])


class SeesItInTrainingOnly(SeesTheNextWord):
    def forward(self, memory, words):
        return (SeesTheNextWord if self.training else GRUDecoder).forward(self, memory, words)


class HidesItBehindZeros(SeesTheNextWord):
    def __init__(self, *sizes):
        super().__init__(*sizes)
        nn.init.zeros_(self.output.weight)


class SeesItInBfloat16(SeesTheNextWord):
    def forward(self, memory, words):
        return super().forward(memory, words).bfloat16()


class MixesThePhotos(GRUDecoder):
    def prepare(self, features):
        return {"photo": self.photo(features.vector).softmax(0)}


class ForgetsItsState(GRUDecoder):
    def step(self, memory, state, words):
        return Step(super().step(memory, state, words).logits, state)


class KeepsItsStateItself(GRUDecoder):
    def start(self, memory):
        self.state = super().start(memory)
        return {}

    def step(self, memory, state, words):
        logits, self.state, *_ = super().step(memory, self.state, words)
        return Step(logits, {})


class AlwaysDropsOut(GRUDecoder):
    def _read(self, words, before):
        return F.dropout(super()._read(words, before))


class KeepsThePadding(GRUDecoder):
    def forward(self, memory, words):
        return self.output(self._read(words, memory["photo"]))


class PutsLayersFirst(GRUDecoder):
    def start(self, memory):
        return {"hidden": memory["photo"][None]}


class ReturnsNoDictionary(GRUDecoder):
    def prepare(self, features):
        return self.photo(features.vector)


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (SeesTheNextWord, "SeesTheNextWord breaks the decoder contract: a token sees a later one"),
        (SeesItInTrainingOnly, "in training mode, a token sees a later one"),
        (HidesItBehindZeros, "a token sees a later one"),
        (SeesItInBfloat16, "a token sees a later one"),
        (MixesThePhotos, "depend on the other captions or photos"),
        (ForgetsItsState, "different logits for word 2, .* carry in the state"),
        (KeepsItsStateItself, "once the rows are reordered"),
        (AlwaysDropsOut, "training=self.training"),
        (KeepsThePadding, r"here \[24, 50\], and gave \[5, 7, 50\]"),
        (PutsLayersFirst, r"'hidden' from `start` .* here \[5, ...\], and is \[1, 5, 256\]"),
        (ReturnsNoDictionary, "`prepare` must give a dictionary of tensors"),
    ],
)
def test_a_mistake_is_named(kind, message):
    with pytest.raises(UserError, match=message):
        require_contract(kind(WORDS, SHAPE), WORDS, SHAPE)


class Halve(nn.Module):
    def forward(self, x, update):
        return update / 2


class Gate(nn.Module):
    """Shut at the start, and open by the mean of all tokens, which includes the later ones."""

    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.zeros(()))

    def forward(self, x, update):
        return update + self.scale * x.mean(0)


@pytest.mark.parametrize("sublayer", ["self_attention", "vba", "cross_attention", "feedforward"])
def test_a_wrong_layer_inside_ours_is_caught_even_behind_a_shut_gate(sublayer):
    decoder = TransformerDecoder(WORDS, SHAPE, **SMALL)
    decoder.layers[-1].attach(sublayer, Gate())
    with pytest.raises(UserError, match="a token sees a later one"):
        require_contract(decoder, WORDS, SHAPE)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (Halve(), "other logits once it is loaded"),
        (nn.Bilinear(16, 16, 16), "attached.feedforward.weight"),
    ],
)
def test_a_layer_that_a_stored_model_would_lose_is_caught(layer, message):
    decoder = TransformerDecoder(WORDS, SHAPE, **SMALL)
    decoder.layers[0].attach("feedforward", layer)
    with pytest.raises(UserError, match=f"{message}.*__init__ of a subclass"):
        require_contract(decoder, WORDS, SHAPE)


def test_only_a_sublayer_that_is_there_and_free_takes_a_module():
    layer = TransformerDecoder(WORDS, SHAPE, **SMALL).layers[0]
    layer.attach("feedforward", Halve())
    for name, message in {
        "cross-attention": "Did you mean cross_attention",
        "vba": "cannot be 'vba'",
        "feedforward": "has a module already",
    }.items():
        with pytest.raises(UserError, match=message):
            layer.attach(name, Halve())


class Restless(GRUDecoder):
    """Right, though in training it draws from every generator and keeps counts and statistics."""

    def __init__(self, *sizes, hidden_size=16):
        super().__init__(*sizes, hidden_size)
        self.output, self.calls = nn.Sequential(nn.BatchNorm1d(hidden_size), self.output), 0
        self.generator = torch.Generator().manual_seed(1)
        self.register_buffer("total", torch.zeros(()))

    def _read(self, words, before):
        hidden = super()._read(words, before)
        if self.training:
            self.calls, self.total = self.calls + 1, self.total.add_(1) + 1
            noise = random.random() + np.random.rand() + torch.rand((), generator=self.generator)
            hidden = F.dropout(hidden) + noise
        return hidden


class NormalisesByItself(GRUDecoder):
    def _read(self, words, before):
        hidden = super()._read(words, before)
        return hidden - hidden.mean((0, 1)) if self.training else hidden


class SamplesALatent(GRUDecoder):
    def prepare(self, features):
        return {name: x + torch.randn_like(x) for name, x in super().prepare(features).items()}


class ForbidsPaddingAndNormalises(GRUDecoder):
    def forward(self, memory, words):
        return super().forward(memory, words).index_fill(1, torch.tensor(PAD), -torch.inf)

    def step(self, memory, state, words):
        logits, state, *_ = super().step(memory, state, words)
        return Step(logits.index_fill(1, torch.tensor(PAD), -torch.inf).log_softmax(1), state)


class InBfloat16(TransformerDecoder):
    def _decode(self, *arguments):
        with torch.autocast("cpu", torch.bfloat16):
            logits, attention = super()._decode(*arguments)
        return logits.float(), attention


class WithLargeLogits(TransformerDecoder):
    def __init__(self, *sizes, **settings):
        super().__init__(*sizes, **settings)
        self.output.weight = self.embedding.weight


RIGHT = [
    (Restless, {}),
    (NormalisesByItself, {}),
    (SamplesALatent, {}),
    (ForbidsPaddingAndNormalises, {}),
    (DeepNICDecoder, {"hidden_size": 16, "dropout": 0.5, "photo_dropout": 0.5}),
    (InBfloat16, SMALL | {"hidden_size": 128, "depth": 4}),
    (WithLargeLogits, SMALL | {"hidden_size": 256}),
]


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize(("kind", "settings"), RIGHT)
def test_a_right_decoder_passes_and_nothing_changes(kind, settings, mixed):
    def everything():
        own = [getattr(decoder, "calls", 0), [layer.training for layer in decoder.modules()]]
        generators = [torch.default_generator, getattr(decoder, "generator", torch.Generator())]
        tensors = [*decoder.state_dict().values(), *(each.get_state() for each in generators)]
        numpy = np.random.get_state()
        return (
            own,
            random.getstate(),
            numpy[1].tolist(),
            numpy[2],
            [t.numpy().tobytes() for t in tensors],
        )

    decoder = kind(WORDS, SHAPE, **settings)
    decoder.embedding.eval()
    before = everything()
    with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
        require_contract(decoder, WORDS, SHAPE)
    assert everything() == before


class Unchanged(TransformerVBARPA):
    pass


class WithAWrongGate(TransformerVBARPA):
    def assemble(self, parts, **network):
        super().assemble(parts, **network)
        self.decoder.layers[0].attach("cross_attention", Gate())


def test_a_wrong_decoder_stops_the_run_before_it_has_a_folder(cli, tmp_path):
    settings = ["experiment=transformer", f"model._target_={__name__}.WithAWrongGate"]
    status, _, errors = cli("train", *quick(tmp_path / "run", *settings))
    assert status == 1 and "a token sees a later one" in errors and "Traceback" not in errors
    assert not (tmp_path / "run").exists()


def test_only_a_run_with_the_users_code_is_checked(monkeypatch):
    checked = []
    monkeypatch.setattr(captioning, "require_contract", lambda *given: checked.append(given))
    prepared("experiment=transformer")
    module, _ = prepared("experiment=transformer", f"model._target_={__name__}.Unchanged")
    assert checked == [(module.decoder, len(module.corpus.vocabulary), module.backbone.shape)]


@pytest.mark.slow
def test_the_check_changes_no_result(tmp_path):
    settings = ["experiment=transformer", "model.dropout=0.1", "data.batch_size=8"]
    run_training(tmp_path / "plain", *settings)
    run_training(tmp_path / "checked", *settings, f"model._target_={__name__}.Unchanged")
    assert_same_run(tmp_path / "plain", tmp_path / "checked")


@pytest.mark.parametrize(("kind", "warns"), [(NormalisesByItself, True), (SamplesALatent, False)])
def test_a_check_that_cannot_be_made_is_a_warning(kind, warns, capsys):
    require_contract(kind(WORDS, SHAPE), WORDS, SHAPE)
    assert ("Warning: in training mode" in capsys.readouterr().err) == warns


def test_a_decoder_that_cannot_be_imported_is_refused_except_in_a_script(monkeypatch):
    class Local(TransformerDecoder):
        pass

    monkeypatch.setattr(Unchanged, "decoder_class", Local)
    settings = ["experiment=transformer", f"model._target_={__name__}.Unchanged"]
    with pytest.raises(UserError, match="Local is defined inside a function"):
        prepared(*settings)
    Local.__module__ = "__main__"
    assert type(prepared(*settings)[0].decoder) is Local
