"""An output is in the format that its name says, or is refused before anything is read."""

import json

import pytest
from helpers import read_json, write


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("table absent --out t.doc", "Choose from: .txt, .md, .tex, .docx, .xlsx, .csv"),
        ("table absent --out t.xls --format csv", "Choose from: .txt"),
        ("table absent --out t.csv --format latex", "End the name in .tex"),
        ("table absent --out file/t.csv", "file is not a folder"),
        ("compare a b --out c.html", "Choose from: .txt, .json."),
        ("compare a b --tally x.json --out c.csv", "Choose from: .txt, .json."),
        ("compare a b --ballot --out b.pdf", "Choose from: .html"),
        ("score a b --per-photo p.csv", "Choose from: .jsonl"),
        ("evaluate absent --per-photo p.json", "Choose from: .jsonl"),
        ("evaluate absent --out r.json", "a folder for predictions"),
        ("caption absent a.jpg --explain why.png", "a folder for PNG files"),
        ("draw absent bird --out bird.PNG", "a folder for PNG files"),
        ("draw absent bird --out file", "file is not a folder"),
        ("ensemble a b --out both.safetensors", "a folder for the model's"),
        ("ensemble a b --out .", "is in use"),
    ],
)
def test_a_name_that_would_mislead_is_refused(cli, tmp_path, monkeypatch, command, message):
    monkeypatch.chdir(tmp_path)
    file = write(tmp_path / "file", "kept")
    status, out, errors = cli(*command.split())
    assert (status, out) == (1, "") and message in errors
    assert [*tmp_path.iterdir()] == [file]


def test_a_comparison_is_written_as_its_name_says(cli, tmp_path):
    def captions(name, text):
        return write(tmp_path / name, {f"{n}.jpg": [f"{text} number {n}"] for n in range(30)})

    right, wrong = captions("right.json", "a red dog"), captions("wrong.json", "a blue cat")
    command = ["compare", wrong, right, "--references", right]
    printed = cli(*command, "--out", tmp_path / "c.json")[1]
    as_json = cli(*command, "--json", "--out", tmp_path / "c.txt")[1]
    assert (tmp_path / "c.txt").read_text("utf-8") == printed and "CIDEr" in printed
    assert read_json(tmp_path / "c.json") == json.loads(as_json)
    assert "exists already" in cli(*command, "--out", tmp_path / "c.txt")[2]
