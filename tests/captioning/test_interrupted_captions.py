"""Captioning into a file that is interrupted, and scoring that file."""

import json

import pytest
from helpers import make_photos, write

from tuwen.captioning.decoder_captioner import DecoderCaptioner
from tuwen.data.caption_files import read_captions


@pytest.fixture
def described(monkeypatch):
    """Ctrl-C comes in the third batch, once. It gives the size of each batch."""
    sizes, describe = [], DecoderCaptioner.describe

    def counting(self, features, *rest):
        sizes.append(len(features.vector))
        if len(sizes) == 3:
            raise KeyboardInterrupt
        return describe(self, features, *rest)

    monkeypatch.setattr(DecoderCaptioner, "describe", counting)
    return sizes


@pytest.fixture
def command(english_run, tmp_path):
    make_photos(tmp_path / "photos", [f"{n}.png" for n in range(4)])
    return ["caption", english_run, tmp_path / "photos", "--batch-size", 1, "--out"]


@pytest.mark.parametrize("name", ["out.csv", "out.json", "out.jsonl"])
def test_an_interrupted_file_is_kept_and_resumed(cli, command, described, tmp_path, name):
    out = tmp_path / name
    assert cli(*command, out)[0] == 130
    assert len(read_captions(out)) == 2
    assert "other settings" in cli(*command, out, "--beam-size", 1)[2]
    status, printed, _ = cli(*command, out)
    assert (status, len(described)) == (0, 5)
    assert printed == cli(*command, whole := tmp_path / f"whole.{name}")[1]
    assert out.read_bytes() == whole.read_bytes() and not any(tmp_path.glob(".*"))


def test_a_part_never_replaces_the_users_file(cli, command, described, tmp_path):
    cli(*command, out := write(tmp_path / "out.csv", "mine"), "--overwrite")
    assert out.read_text() == "mine"
    assert cli(*command, out, "--overwrite")[0] == 0 and len(read_captions(out)) == 4


def test_an_unfinished_file_that_was_edited_is_the_users(cli, command, described, tmp_path):
    cli(*command, out := tmp_path / "out.csv")
    write(out, "corrected")
    assert "exists already" in cli(*command, out)[2] and out.read_text() == "corrected"


def test_resuming_with_other_photos_keeps_the_earlier_captions(cli, command, tmp_path):
    broken, out = write(tmp_path / "photos/4.png", "half"), tmp_path / "out.csv"
    assert cli(*command, out)[0] == 1
    make_photos(broken.parent, [broken.name])
    assert cli(*command[:2], broken, "--out", out)[0] == 0 and len(read_captions(out)) == 5


def test_captions_of_a_folder_score_against_karpathys_file(cli, english_run, tmp_path):
    names = [f"COCO_val2014_{n:012}.jpg" for n in range(3)]
    make_photos(tmp_path / "photos", names[:2])
    cli("caption", english_run, tmp_path / "photos", "--out", out := tmp_path / "en.jsonl")
    texts = [*(row.caption for row in read_captions(out)), "not there"]
    images = [
        {"filepath": "val2014", "filename": name, "cocoid": n, "sentences": [{"raw": text}]}
        for n, (name, text) in enumerate(zip(names, texts, strict=True))
    ]
    file = write(tmp_path / "dataset_coco.json", {"images": images})
    printed = cli("score", file, out, "--subset", "--tokenizer", "space", "--no-meteor", "--json")
    assert json.loads(printed[1])["bleu1"] == pytest.approx(100)
