"""Every field of a captions file can be seen and named, and none gets a meaning by a guess."""

import base64
import io
import json

import pyarrow.parquet
import pytest
from helpers import make_photos, write
from PIL import Image

from datamodules.folder import FolderDataModule
from tuwen import UserError
from tuwen.data.caption_files import read_caption_file, read_captions

FLAGGED = "image,caption,{}\na.jpg,one,True\nb.jpg,two,False\nc.jpg,three,False\n"


def texts(path, **options):
    return [row.caption for row in read_caption_file(path, **options).rows]


def records(root, **settings):
    return FolderDataModule(root=root, **settings).read()


def png(shade):
    Image.new("RGB", (8, 8), (shade, 0, 0)).save(file := io.BytesIO(), "png")
    return file.getvalue()


def write_parquet(path, rows):
    path.parent.mkdir(exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)


def chat(image, *turns):
    roles = ["user", "assistant"] * len(turns)
    messages = [{"role": r, "content": t} for r, t in zip(roles, turns, strict=False)]
    return {"images": [image], "messages": messages}


@pytest.mark.parametrize("flag", ["is_valid", "approved", "skip"])
def test_a_flag_with_no_fixed_meaning_is_asked_about(tmp_path, flag):
    path = write(tmp_path / "a.csv", FLAGGED.format(flag))
    with pytest.raises(UserError, match=f"data.fields.ignore={flag}"):
        texts(path)
    assert texts(path, fields={"ignore": flag}) == ["one", "two", "three"]
    assert texts(path, fields={"keep": flag}) == ["one"]
    assert texts(path, fields={"drop": flag}) == ["two", "three"]


def test_any_field_may_be_the_flag_but_it_must_exist(tmp_path):
    path = write(tmp_path / "a.csv", FLAGGED.format("blurred"))
    assert texts(path, fields={"drop": "blurred"}) == ["two", "three"]
    with pytest.raises(UserError, match=r"no field blured.*It has: image, caption, blurred"):
        texts(path, fields={"drop": "blured"})


@pytest.mark.parametrize(
    "entries",
    [
        [chat("a.jpg", "<image>Describe it.", "A dog."), chat("a.jpg", "How many?", "1")],
        [chat("a.jpg", "Describe it.\n<image>", "A dog.", "How many?", "1")],
        [
            {"image": "a.jpg", "query": "Describe it.", "response": "A dog."},
            {"image": "a.jpg", "query": "How many?", "response": "1"},
        ],
    ],
)
def test_answers_to_other_questions_are_no_captions(tmp_path, entries):
    path = write(tmp_path / "a.json", entries)
    with pytest.raises(UserError, match=r"(?s)2 different questions.*How many.*data\.question"):
        texts(path)
    assert texts(path, question="describe") == ["A dog."]
    assert texts(path, question=["describe", "many"]) == ["A dog.", "1"]
    assert texts(path, fields={"ignore": "question"}) == ["A dog.", "1"]
    with pytest.raises(UserError, match="0 questions"):
        texts(path, question="colour")


def test_a_folder_trains_on_the_chosen_question_and_says_which(tmp_path, capsys):
    names = ["a.jpg", "b.jpg", "c.jpg"]
    write(tmp_path / "captions.json", [chat(n, "Name it.", "A dog.", "Why?", "No.") for n in names])
    assert {r.captions for r in records(tmp_path, question="name")} == {("A dog.",)}
    assert "They answer 'Name it.'. Left out by question: 3." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("document", "name"),
    [
        (
            {
                "images": [{"id": 1, "file_name": "a.jpg", "domain": "near"}],
                "annotations": [{"id": 5, "image_id": 1, "caption": "a dog"}],
            },
            "domain",
        ),
        (
            {"images": [{"filename": "a.jpg", "domain": "near", "sentences": [{"raw": "a dog"}]}]},
            "domain",
        ),
        (
            {"images": [{"filename": "a.jpg", "sentences": [{"raw": "a dog", "by": "near"}]}]},
            "sentences.by",
        ),
        ([{"image": "a.jpg", "caption": "a dog", "meta": {"at": {"x": "near"}}}], "meta.at.x"),
        ({"near": {"image": "a.jpg", "caption": "a dog"}}, "key"),
        (
            [
                {
                    "data": {"image": "a.jpg"},
                    "annotations": [
                        {"by": "near", "result": [{"type": "textarea", "value": {"text": "a"}}]}
                    ],
                }
            ],
            "annotation.by",
        ),
        (
            {
                "albums": [{"id": 7, "title": "near"}],
                "annotations": [
                    [
                        {"album_id": 7, "story_id": 1, "photo_flickr_id": "a.jpg", "text": "a dog"}
                        | {"worker_arranged_photo_order": 0}
                    ]
                ],
            },
            "albums.title",
        ),
    ],
)
def test_a_field_of_any_record_is_shown_and_can_be_named(tmp_path, document, name):
    reading = read_caption_file(path := write(tmp_path / "a.json", document))
    assert name in reading.fields.partition("not used: ")[2].split(", ")
    assert reading.columns()["a.jpg"][name] == ["near"]
    assert texts(path, fields={"caption": name}) == ["near"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "image,title,description\na.jpg,Rex,a dog\n", "both description and title"),
        ("a.json", {"a.jpg": [{"caption": "a", "raw": "b"}]}, "both caption and raw"),
    ],
)
def test_two_fields_that_could_be_the_text_are_asked_about(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        read_captions(write(tmp_path / name, content))


def test_a_name_is_not_ignored_where_the_layout_has_no_fields(tmp_path):
    with pytest.raises(UserError, match="layout is fixed"):
        texts(write(tmp_path / "a.txt", "a.jpg#0 a dog"), fields={"caption": "raw"})


def test_photos_are_read_from_a_parquet_files_own_bytes(tmp_path):
    rows = [{"image": {"bytes": png(n % 4), "path": None}, "text": f"{n % 4}"} for n in range(8)]
    write_parquet(tmp_path / "data/train-00000-of-00002.parquet", rows[:4])
    write_parquet(tmp_path / "data/train-00001-of-00002.parquet", rows[4:])
    found = records(tmp_path)
    assert len(found) == 4 and {record.split for record in found} == {"train", "val", "test"}
    for record in found:
        assert record.captions == (record.captions[0],) * 2
        assert record.path.read_bytes() == png(int(record.captions[0]))


def test_shards_give_their_splits_and_photos_of_one_name_stay_apart(tmp_path):
    for shade, split in enumerate(["train", "validation", "test"]):
        row = {"image": {"bytes": png(shade), "path": "0.png"}, "text": f"{shade}"}
        write_parquet(tmp_path / f"data/{split}-00000-of-00001.parquet", [row])
    found = {record.split: record.path.read_bytes() for record in records(tmp_path)}
    assert found == {"train": png(0), "val": png(1), "test": png(2)}


def test_photos_are_read_from_data_addresses(tmp_path):
    addresses = [f"data:image/png;base64,{base64.b64encode(png(n)).decode()}" for n in range(3)]
    lines = (json.dumps(chat(address, "What?", f"{n}")) for n, address in enumerate(addresses))
    write(tmp_path / "captions.jsonl", "\n".join(lines))
    found = {int(record.captions[0]): record.path.read_bytes() for record in records(tmp_path)}
    assert found == {n: png(n) for n in range(3)}


@pytest.mark.parametrize("other", ["captions.xlsx", "more.csv", "test/metadata.csv", "a.txt"])
def test_a_second_file_of_captions_is_named(tmp_path, capsys, other):
    write(tmp_path / "captions.csv", FLAGGED.format("note"))
    records(tmp_path)
    assert "not read" not in capsys.readouterr().err
    write(tmp_path / other, "a cat")
    records(tmp_path)
    assert f"These files are not read:\n  {other}\n" in capsys.readouterr().err


def test_a_name_that_means_two_photos_is_asked_about(tmp_path):
    make_photos(tmp_path, ["a.jpg", "images/a.jpg"])
    write(tmp_path / "captions.csv", FLAGGED.format("note"))
    with pytest.raises(UserError, match=r"a\.jpg could be .*data\.images"):
        records(tmp_path)
    assert records(tmp_path, images="images")[0].name == "images/a.jpg"


def test_photos_that_the_file_does_not_name_are_counted(tmp_path, capsys):
    make_photos(tmp_path, ["a.jpg", "b.jpg", "c.jpg", "d.jpg", "e.jpg"])
    write(tmp_path / "captions.csv", FLAGGED.format("note"))
    assert len(records(tmp_path)) == 3
    assert f"2 other photos, such as {tmp_path / 'd.jpg'}," in capsys.readouterr().err
