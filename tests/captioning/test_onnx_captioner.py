"""An exported captioner against tuwen's own captions."""

import shutil

import numpy as np
import pytest
import torch
from helpers import PROJECT, make_scenes, read_json, run_without_torch, write
from PIL import Image

from examples.own_project.gru import GRUDecoder
from tuwen import UserError
from tuwen.captioning import export, standalone
from tuwen.captioning.decoder_captioner import DecoderCaptioner
from tuwen.captioning.networks.deep_nic import DeepNICDecoder
from tuwen.captioning.networks.dual_attention import DualAttentionDecoder
from tuwen.captioning.networks.sentence_memory import SentenceMemory
from tuwen.captioning.networks.tagger import Tagger
from tuwen.captioning.networks.transformer import TransformerDecoder
from tuwen.decoding.search import Search
from tuwen.storage.exporting import export_model
from tuwen.storage.files import write_json
from tuwen.storage.loading import load_model
from tuwen.text.tokenizers import Tokenizer
from tuwen.text.vocabulary import Vocabulary
from tuwen.vision.backbone import Backbone
from tuwen.vision.preprocessing import Preprocessing

WORDS = ["一只", "狗", "小狗", "在", "玩", "iPhone", "15", "草地", "上", "球", "红", "'s"]
RECURRENT = {"depth": 2, "hidden_size": 16, "word_size": 8}
DUAL = {"hidden_size": 16, "word_size": 8, "attention_size": 5, "channel_size": 4}
LAYERS = {"depth": 1, "heads": 2, "hidden_size": 16, "feedforward_size": 8, "max_distance": 3}
FORMS = {
    **{cell: (DeepNICDecoder, RECURRENT | {"cell": cell}) for cell in ("lstm", "gru", "rnn")},
    "indrnn": (DeepNICDecoder, RECURRENT | {"photo_every_step": True, "residual": True}),
    "spatial": (DualAttentionDecoder, DUAL | {"labels": False, "channel_attention": False}),
    "vba_rpa": (TransformerDecoder, LAYERS | {"encoder_depth": 1}),
    "own": (GRUDecoder, {"hidden_size": 16}),
}


def tiny_backbone(size=32):
    backbone = Backbone("tuwen", "tiny_cnn", False, image_size=size, precision="float32")
    for layer in backbone.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.running_var.fill_(0.1)  # or every photo's features would be near 0
    return backbone


def tiny_captioner(kind, settings, memory=None):
    backbone, vocabulary = tiny_backbone(), Vocabulary(WORDS)
    decoder = kind(len(vocabulary), (memory or backbone).shape, **settings).eval()
    decoder.output.weight.data *= 5
    search = Search(max_length=6)
    return DecoderCaptioner(backbone, decoder, vocabulary, Tokenizer("char"), search, None, memory)


def assert_same_captions(captioner, folder, photos):
    exported = standalone.Captioner(folder, threads=1)
    for beams in (1, 3):
        expected = [(c.text, c.is_cut) for (c,) in captioner.candidates(photos, beam_size=beams)]
        assert [exported.caption(photo, beams) for photo in photos] == expected


@pytest.fixture
def photos(tmp_path):
    return make_scenes(tmp_path / "photos", [f"{n}.jpg" for n in range(4)])


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    torch.manual_seed(0)
    captioner = tiny_captioner(GRUDecoder, {"hidden_size": 16})
    captioner.write_export(folder := tmp_path_factory.mktemp("exported"))
    return captioner, folder


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_every_kind_of_decoder_keeps_its_captions(form, photos, tmp_path):
    captioner = tiny_captioner(*FORMS[form])
    captioner.write_export(tmp_path)
    assert_same_captions(captioner, tmp_path, photos)


@pytest.mark.slow
def test_a_tagger_reads_its_own_pixels_and_marks_a_labels_characters(photos, tmp_path):
    captioner = tiny_captioner(DualAttentionDecoder, DUAL)
    labels = ["狗", "红球", "球", "猫", "草地", "玩"]
    captioner.tagger = Tagger(tiny_backbone(48), labels, threshold=0.5).eval()
    captioner.tagger.output.bias.data[1:3] = 9
    captioner.write_export(tmp_path)
    assert {"红球", "球"} <= set(captioner.explain(photos[0]).labels) < set(labels)
    assert read_json(tmp_path / "settings.json")["preprocessing"]["tagger_pixels"]["size"] == 48
    assert_same_captions(captioner, tmp_path, photos)


@pytest.mark.slow
def test_a_sentence_memory_is_part_of_the_export(photos, tmp_path):
    size, sentences = tiny_backbone().shape.vector_size, 50
    memory = SentenceMemory(size, size=8, neighbours=3).eval()
    memory.fit(vectors := torch.randn(sentences, size), torch.rand(9, size))
    memory.add(torch.arange(1, sentences + 1), vectors)
    settings = LAYERS | {"positions": "absolute", "vba_layers": "none", "global_token": True}
    captioner = tiny_captioner(TransformerDecoder, settings | {"encoder_depth": 0}, memory)
    captioner.write_export(tmp_path)
    assert_same_captions(captioner, tmp_path, photos)


@pytest.mark.parametrize(
    "search",
    [
        {},
        {"no_repeat_ngram": 1, "length_penalty": 1.0},
        {"no_repeat_ngram": 2, "length_penalty": 2.0, "max_length": 12},
        {"repetition_penalty": 3.0},
        {"begin_with": "狗狗", "no_repeat_ngram": 1},
        {"must_exclude": ["狗", "在玩", "15", "上", "红"], "length_penalty": 2.0},
        {"max_length": 1},
    ],
    ids=str,
)
def test_the_script_follows_the_models_search(exported, search, photos, tmp_path, monkeypatch):
    captioner, folder = exported[0], shutil.copytree(exported[1], tmp_path / "copy")
    monkeypatch.setattr(captioner, "search", captioner.search.changed(**search))
    write_json(folder / "settings.json", export._settings(captioner))
    assert_same_captions(captioner, folder, photos)


@pytest.mark.parametrize("name", ["english", "space", "thulac"])
def test_the_script_joins_words_as_the_tokeniser_does(exported, name):
    script = standalone.Captioner(exported[1])
    script.settings["tokenizer"] = name
    assert script.join([*range(4, 4 + len(WORDS))]) == Tokenizer(name).join(WORDS)


def test_the_script_reads_photos_as_tuwen_does(photos, tmp_path):
    scene, files = Image.open(photos[0]), []
    transparent = scene.copy()
    transparent.putalpha(scene.getchannel("R"))
    deep = Image.fromarray(np.asarray(scene.convert("L"), np.uint16) * 257)
    forms = {"l.jpg": scene.convert("L"), "cmyk.jpg": scene.convert("CMYK"), "16.png": deep}
    forms |= {"a.png": transparent, "a.webp": transparent, "large.jpg": scene.resize((900, 700))}
    for name, image in forms.items():
        image.save(tmp_path / name)
        files.append(tmp_path / name)
    scene.convert("P").save(tmp_path / "p.gif", transparency=0)
    for turn in range(1, 9):
        (exif := Image.Exif())[0x0112] = turn
        scene.save(tmp_path / f"turn{turn}.jpg", exif=exif)
    own = Preprocessing(32, [0.4, 0.5, 0.6], [0.2, 0.3, 0.4])
    for photo in [*files, tmp_path / "p.gif", *tmp_path.glob("turn*"), transparent]:
        assert np.array_equal(standalone.pixels_of(photo, **vars(own))[0], own(photo)), photo


@pytest.mark.slow
def test_the_copied_script_runs_without_torch_and_passes_over_bad_photos(photos, tmp_path):
    source = PROJECT / "tests/fixtures/format_1/dual_attention"
    out = export_model(source, tmp_path / "我的 模型")
    half = tmp_path / "half.jpg"
    half.write_bytes(photos[0].read_bytes()[:2000])
    bad = [half, write(tmp_path / "page.jpg", "<html>"), tmp_path / "absent.jpg"]
    done = run_without_torch(out / "caption.py", *bad, *photos, cwd=tmp_path)
    found = load_model(source, "cpu", precision="float32").candidates(photos, beam_size=1)
    lines = [f"{p}\t{c.text}" + "\tcut" * c.is_cut for p, (c,) in zip(photos, found, strict=True)]
    assert (done.returncode, done.stdout.splitlines()) == (1, lines)
    assert [line.partition(": ")[0] for line in done.stderr.splitlines()] == [*map(str, bad)]
    assert (out / "MODEL_CARD.md").read_bytes() == (source / "model/README.md").read_bytes()
    paths = [str(PROJECT).encode(), b"site-packages"]
    assert not any(path in file.read_bytes() for file in out.iterdir() for path in paths)


def test_the_check_notices_a_difference(exported, monkeypatch):
    captioner, folder = exported
    bias = captioner.decoder.output.bias
    monkeypatch.setattr(bias, "data", bias.data + 0.05 * (torch.arange(len(bias)) == 7))
    with pytest.raises(UserError, match=r"log-probabilities differ .* by 0\.0[45]"):
        export._check(captioner, standalone.Captioner(folder))


@pytest.mark.slow
def test_a_decoder_that_branches_on_values_is_refused(tmp_path, capfd):
    class Branching(GRUDecoder):
        def step(self, memory, state, words):
            return super().step(memory, state, words if state["hidden"].sum() > 0 else words * 0)

    with pytest.raises(UserError, match=r"cannot turn this model \(Branching\) into ONNX"):
        tiny_captioner(Branching, {}).write_export(tmp_path)
    assert capfd.readouterr() == ("", "Converting the networks to ONNX.\n")
