"""What holds for any captions file."""

import csv
import io
import json
from contextlib import suppress

import pytest
from helpers import write
from hypothesis import given, settings
from hypothesis import strategies as st

from tuwen import UserError
from tuwen.data.caption_files import read_captions

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
names = st.from_regex(r"[a-z0-9狗é][a-z0-9 _,;-]{0,6}\.jpg", fullmatch=True)
captions = st.text("ab 狗，。é,;|\t\n\"'#=\\", max_size=12).map(lambda text: f"a{text}b")
pairs = st.lists(st.tuples(names, captions), min_size=1, max_size=5)
documents = st.recursive(
    st.none() | st.integers(0, 2) | st.text("a.", max_size=2),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["image", "image_id", "caption", "images", "annotations", "id"]), inner
        )
    ),
    max_leaves=8,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


def read(path, text):
    return [(row.image, row.caption) for row in read_captions(write(path, text))]


@seeded
@given(
    pairs=pairs,
    separator=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    before=st.sampled_from(["", "\ufeff", "\n\n", "My photos\n"]),
    header=st.sampled_from([("image", "caption"), ("File Name", "TEXT"), ("图片", "描述")]),
)
def test_any_table_gives_its_rows_back(folder, pairs, separator, ending, quoting, before, header):
    style = {"delimiter": separator, "lineterminator": ending, "quoting": quoting}
    csv.writer(sheet := io.StringIO(), **style).writerows([header, *pairs])
    assert read(folder / "a.csv", before + sheet.getvalue()) == pairs


@seeded
@given(pairs=st.lists(st.tuples(names, st.text(min_size=1)), min_size=1, max_size=4))
def test_any_json_gives_its_rows_back(folder, pairs):
    entries = [{"image_id": name, "caption": caption} for name, caption in pairs]
    lines = "\n".join(json.dumps(entry, ensure_ascii=False) for entry in entries)
    assert read(folder / "a.jsonl", lines) == pairs
    assert read(folder / "a.json", entries) == pairs
    assert read(folder / "a.json", {"annotations": entries}) == pairs


@seeded
@given(text=st.text(',;\t\n"#0a ', max_size=20), headed=st.booleans(), document=documents)
def test_any_file_is_read_or_explained(folder, text, headed, document):
    for name, content in {"a.csv": "image,caption\n" * headed + text, "a.json": document}.items():
        with suppress(UserError):
            rows = read(folder / name, content)
            assert rows and all(image and isinstance(caption, str) for image, caption in rows)
