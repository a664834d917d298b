"""Published files of weights, as they were saved."""

import io
import os
import pickle
import struct
import tarfile
from collections import OrderedDict

import pytest
import torch
from helpers import MODELS, compose, run_training
from torch import nn
from torchvision import models

import tuwen
from tuwen import UserError
from tuwen.painting.attngan_encoder import read_attngan_encoder
from tuwen.storage.migrations import kept_defaults
from tuwen.storage.weight_files import read_weights
from tuwen.vision.backbone import Backbone

WORDS = ["<end>", "circle", "red", "a", "blue", "ish"]


def save_as_in_2017(weights, path):
    """One storage holds all the tensors, the second of them through a view."""
    flat = torch.cat([each.flatten() for each in weights.values()])
    storages = pickle.dumps(1) + pickle.dumps((1000, "cpu", torch.FloatStorage))
    storages += struct.pack("<q", len(flat)) + flat.numpy().tobytes()
    storages += pickle.dumps([(1001, 1000, 1, len(flat) - 1)])
    tensors, start = pickle.dumps(len(weights)), 0
    for key, each in enumerate(weights.values()):
        layout = [each.ndim, *each.shape, *each.stride(), start - (key == 1)]
        tensors += pickle.dumps((key, 1000 + (key == 1), torch.FloatTensor))
        tensors += struct.pack(f"<{len(layout)}q", *layout)
        start += each.numel()

    class Parameter:
        def __init__(self, data):
            self.data = data

        def __reduce__(self):
            return nn.Parameter, (self.data,), (self.data, None, {}, True, False)

    keys = {id(each): str(key) for key, each in enumerate(weights.values())}

    class Pickler(pickle.Pickler):
        def persistent_id(self, each):
            return keys.get(id(each))

    held = OrderedDict((k, v if "running" in k else Parameter(v)) for k, v in weights.items())
    Pickler(names := io.BytesIO(), 2).dump(held)
    write_tar(path, pickle=names.getvalue(), tensors=tensors, storages=storages)


def write_tar(path, **members):
    with tarfile.open(path, "w:", format=tarfile.PAX_FORMAT) as archive:
        for name, content in members.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))


def test_a_resnet_of_2017_loads_as_torch_would_load_it_unsafely(tmp_path):
    model, pixels, file = models.resnet18().eval(), torch.randn(1, 3, 32, 32), tmp_path / "old.pth"
    save_as_in_2017({k: v for k, v in model.state_dict().items() if "tracked" not in k}, file)
    torch.testing.assert_close(read_weights(file), dict(torch.load(file, weights_only=False)))
    backbone = Backbone("torchvision", "resnet18", weights=str(file), image_size=32)
    torch.testing.assert_close(model.fc(backbone(pixels).vector), model(pixels))


@pytest.mark.parametrize("kind", ["zip", "pickle", "tar"])
def test_no_format_runs_code(tmp_path, kind):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    file = tmp_path / "weights.pth"
    if kind == "tar":
        write_tar(file, storages=pickle.dumps(Payload()), tensors=b"", pickle=b"")
    else:
        torch.save(Payload(), file, _use_new_zipfile_serialization=kind == "zip")
    with pytest.raises(UserError, match="names code to run"):
        read_weights(file)
    assert not (tmp_path / "ran").exists()


def test_the_papers_get_v1_and_stored_models_and_runs_keep_v2(monkeypatch):
    asked, resnet = [], models.resnet18()
    monkeypatch.setattr(models, "get_model", lambda _, weights: asked.append(weights) or resnet)
    for name in (compose("backbone=resnet101").backbone.name, "resnet101"):
        Backbone("torchvision", name, image_size=32)
    assert [weights.name for weights in asked] == ["IMAGENET1K_V1", "IMAGENET1K_V2"]
    old, new = ({"backbone.name": name} for name in ("resnet101", "resnet101.IMAGENET1K_V1"))
    assert kept_defaults(old, new) == {"backbone.name": "resnet101"} and not kept_defaults(new, new)
    with pytest.raises(UserError, match="Choose from: IMAGENET1K_V1"):
        Backbone("torchvision", "resnet101.v3")


@pytest.fixture
def attngan(tmp_path):
    rnn = nn.LSTM(6, 4, batch_first=True, bidirectional=True)
    network = nn.ModuleDict({"encoder": nn.Embedding(len(WORDS), 6), "rnn": rnn})
    files = tmp_path / "text_encoder200.pth", tmp_path / "captions.pickle"
    torch.save(network.state_dict(), files[0], _use_new_zipfile_serialization=False)
    numbers = {word: number for number, word in enumerate(WORDS)}
    files[1].write_bytes(pickle.dumps([[[1]], [[2]], dict(enumerate(WORDS)), numbers], 2))
    return network, *files


def test_a_gan_trains_with_attngans_encoder_and_stores_it(attngan, tmp_path):
    network, file, words = attngan
    chosen = {"source": "attngan", "file": file, "vocabulary": words}
    settings = [f"text_encoder.{name}={value}" for name, value in chosen.items()]
    run_training(tmp_path / "run", "experiment=dfgan_cbam", *MODELS["dfgan_cbam"], *settings)
    file.unlink()
    encoder = tuwen.load(tmp_path / "run").text_encoder
    _, (last, _) = network.rnn(network.encoder(torch.tensor([[3, 4, 5, 1]])))
    expected = last.transpose(0, 1).flatten(1)
    torch.testing.assert_close(encoder.encode(["A blue-ish, unheard circle.", "red"])[:1], expected)


def test_attngans_files_must_belong_together(attngan):
    _, file, words = attngan
    with pytest.raises(UserError, match="is refused"):
        read_attngan_encoder(words, file, 18)
    for content, fault in (([0, 0, dict(enumerate("ab")), 0], "knows 5 words"), (["a"], "is not")):
        words.write_bytes(pickle.dumps(content))
        with pytest.raises(UserError, match=fault):
            read_attngan_encoder(file, words, 18)
