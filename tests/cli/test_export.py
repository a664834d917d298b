"""What `tuwen export` refuses, and that a folder appears whole or not at all."""

import shutil

import pytest
from helpers import PROJECT, read_json, write

from tuwen.captioning.decoder_captioner import DecoderCaptioner
from tuwen.captioning.networks.deep_nic import DeepNICDecoder
from tuwen.captioning.storage import store_captioner
from tuwen.decoding.search import Search
from tuwen.storage.model_folder import write_model
from tuwen.text.tokenizers import Tokenizer
from tuwen.text.vocabulary import Vocabulary
from tuwen.vision.regions import RegionBackbone

STORED = PROJECT / "tests/fixtures"
MODEL = STORED / "format_1/deep_nic"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["vist", "--out", "out"], "scene graphs"),  # and nothing is downloaded
        ([STORED / "format_1/ensemble", "--out", "out"], "it is an ensemble"),
        ([STORED / "release_a9e38b3/adding", "--out", "out"], "has no write_export"),
        ([MODEL, "--out", "out", "--prompt", "Describe it."], "is for a vision-language model"),
        ([STORED / "format_1/gan", "--out", "out", "--prompt", "a bird"], "gan is a painter."),
        (["en", "--out", "model.onnx"], "names a folder"),
        (["en", "--out", "used"], "is in use"),
        (["en", "--out", "used/.kept"], "is not a folder"),
    ],
)
def test_a_refusal_gives_its_reason(cli, arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kept = write(tmp_path / "used/.kept", "kept")
    status, out, errors = cli("export", *arguments)
    assert (status, out) == (1, "") and message in errors
    assert sorted(tmp_path.rglob("*")) == [kept.parent, kept] and kept.read_text() == "kept"


def test_the_working_folder_is_not_replaced(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "cannot be the working folder" in cli("export", "en", "--out", ".")[2]


def test_a_model_of_regions_is_refused(cli, tmp_path):
    backbone = RegionBackbone(region_size=4, max_regions=3)
    decoder = DeepNICDecoder(5, backbone.shape, depth=1, hidden_size=4)
    parts = backbone, decoder, Vocabulary(["a"]), Tokenizer("space"), Search()
    write_model(tmp_path / "model", *store_captioner(DecoderCaptioner(*parts)))
    assert "ready-made region features" in cli("export", tmp_path, "--out", tmp_path / "out")[2]
    assert [*tmp_path.iterdir()] == [tmp_path / "model"]


def test_a_search_that_the_script_lacks_is_refused(cli, tmp_path):
    file = shutil.copytree(MODEL / "model", tmp_path / "model") / "model.json"
    stored = read_json(file)
    write(file, stored | {"search": stored["search"] | {"must_include": ["circle"]}})
    assert "has must_include" in cli("export", tmp_path, "--out", tmp_path / "out")[2]


def test_an_empty_folder_is_filled_unless_it_is_used_meanwhile(cli, tmp_path, monkeypatch):
    (out := tmp_path / "out").mkdir()
    monkeypatch.setattr(DecoderCaptioner, "write_export", lambda *_: write(out / "other", "kept"))
    assert "is in use" in cli("export", MODEL, "--out", out)[2]
    assert sorted(tmp_path.rglob("*")) == [out, out / "other"]

    (out / "other").unlink()
    monkeypatch.setattr(DecoderCaptioner, "write_export", lambda _, to: write(to / "new", "new"))
    assert cli("export", MODEL, "--out", out) == (0, f"{out}\n", "")
    assert sorted(tmp_path.rglob("*")) == [out, out / "MODEL_CARD.md", out / "new"]
