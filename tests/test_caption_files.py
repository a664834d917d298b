import pytest
from helpers import write

from tuwen import UserError
from tuwen.data.caption_files import read_captions

EXPECTED = [("a.jpg", "一只狗, running"), ("b.jpg", "a cat")]
CLEAN = 'image,caption\na.jpg,"一只狗, running"\nb.jpg,a cat\n'
AS_SAVED = {
    "clean.csv": CLEAN,
    "excel.CSV": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old_mac.csv": CLEAN.replace("\n", "\r"),
    "semicolons.csv": "sep=;\nImage;Caption;\na.jpg;一只狗, running;\n;;\nb.jpg;a cat;\n",
    "tabs.tsv": "caption\tFile Name\n一只狗, running\ta.jpg\n\na cat\tb.jpg",
    "title.csv": "My photos, 2026\n\n" + CLEAN + ",\n\n",
    "numbered_title.csv": "Photo set #2\n" + CLEAN,
    "spaces.txt": '"image" , "caption"\n a.jpg, "一只狗, running"\nimage,caption\nb.jpg , a cat \n',
    "pandas.csv": ',image_id,file_name,text\n0,7,a.jpg,"一只狗, running"\n1,8,b.jpg,a cat\n',
    "token.txt": "a.jpg#0\t一只狗, running\n\nb.jpg#zhc#0 a cat\r\n",
    "lines.jsonl": '{"image": "a.jpg", "caption": "一只狗, running"}\n\n'
    '{"File_Name": "b.jpg", "captions": ["a cat"]}',
    "map.json": {"a.jpg": ["一只狗, running"], "b.jpg": "a cat"},
    "coco.json": {
        "images": [{"id": 2, "file_name": "b.jpg"}, {"id": 1, "file_name": "a.jpg"}],
        "annotations": [
            {"image_id": 1, "caption": "一只狗, running"},
            {"image_id": "2", "caption": "a cat"},
        ],
    },
}


@pytest.mark.parametrize("name", AS_SAVED)
def test_a_file_as_really_saved_reads_like_the_clean_one(tmp_path, name):
    rows = read_captions(write(tmp_path / "我的 照片" / name, AS_SAVED[name]))
    assert [(row.image, row.caption) for row in rows] == EXPECTED


@pytest.mark.parametrize(
    "content",
    [
        "image,Caption 1,Caption 2,Caption 3\na.jpg,a dog,a pup,\n",
        "image,caption\na.jpg,\"['a dog', 'a pup']\"\n",
        "image,caption\na.jpg,['a dog' 'a pup']\n",
    ],
    ids=["columns", "pandas", "numpy"],
)
def test_one_row_may_hold_several_captions(tmp_path, content):
    rows = read_captions(write(tmp_path / "captions.csv", content))
    assert [(row.image, row.caption) for row in rows] == [("a.jpg", "a dog"), ("a.jpg", "a pup")]


@pytest.mark.parametrize("encoding", ["gb18030", "utf-16"])
def test_another_encoding_is_named_and_can_be_set(tmp_path, encoding):
    path = tmp_path / "captions.csv"
    path.write_text(CLEAN, encoding=encoding)
    with pytest.raises(UserError, match=r"captions\.csv.*`encoding` setting"):
        read_captions(path)
    assert [(row.image, row.caption) for row in read_captions(path, encoding)] == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "image,caption\n", "no captions"),
        ("a.csv", "a.jpg,a dog\n", "no header"),
        ("a.csv", "image,caption,Caption\n", "two columns"),
        ("a.csv", "image,caption\na.jpg,a dog, running\n", "line 2 has 3 cells"),
        ("a.csv", 'image,caption\na.jpg,"a dog\nb.jpg,a cat\n', "line 2.*quotation"),
        ("a.csv", "image,caption\na.jpg;a dog\n", "line 2 has 1 cells"),
        ("a.csv", "image,caption\na.jpg,a\n,a dog\n", "line 3 names no image"),
        ("a.tsv", 'image\tcaption\na.jpg\t"a dog\nb.jpg\t12"\n', "line 2: a quotation runs on"),
        ("a.xlsx", "PK", "Save its sheet as CSV"),
        ("a.jsonl", '{"image": "a", "caption": "b"}\n{"image"', "line 2 is not valid JSON"),
        ("a.jsonl", '{"image": "a", "caption": null}', "line 1: a caption must be text"),
        ("a.json", '{"a": "x", "a": "y"}', "1 repeated"),
        ("a.json", {"annotations": [{"image_id": 1, "bbox": []}]}, "lacks 'caption'"),
        ("a.json", "7", "neither"),
    ],
)
def test_a_faulty_file_is_named_with_its_fault(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message) as raised:
        read_captions(write(tmp_path / name, content))
    assert name in str(raised.value)
