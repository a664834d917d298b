from zipfile import ZipFile

import pyarrow.parquet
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
    "remarks.csv": 'image,caption,comment\na.jpg,"一只狗, running",ok\nb.jpg,a cat,\n',
    "chinese.csv": CLEAN.replace("image,caption", "圖片,描述"),
    "open_clip.tsv": "filepath\ttitle\na.jpg\t一只狗, running\nb.jpg\ta cat\n",
    "address_too.csv": 'image,file_name,text\nhttp://x/1.jpg,a.jpg,"一只狗, running"\n,b.jpg,a cat',
    "wrapped.json": {
        "version": 1,
        "data": [{"image_name": i, "caption_str": c} for i, c in EXPECTED],
    },
    "pandas_columns.json": {
        "image": {"0": "a.jpg", "1": "b.jpg"},
        "caption": dict(enumerate(dict(EXPECTED).values())),
    },
    "pandas_index.json": {n: {"image": i, "caption": c} for n, (i, c) in enumerate(EXPECTED)},
    "kohya.json": {image: {"caption": caption, "tags": "x"} for image, caption in EXPECTED},
    "llava.json": [
        {
            "image": i,
            "conversations": [{"from": "human", "value": "?"}, {"from": "gpt", "value": c}],
        }
        for i, c in EXPECTED
    ],
    "llama_factory.json": [
        {"images": [i], "messages": [{"role": "user"}, {"role": "assistant", "content": c}]}
        for i, c in EXPECTED
    ],
    "chat_parts.json": [
        {
            "messages": [
                {"role": "user", "content": [{"type": "image_url", "image_url": {"url": i}}]},
                {"role": "assistant", "content": [{"type": "text", "text": c}]},
            ]
        }
        for i, c in EXPECTED
    ],
    "label_studio.json": [
        {
            "data": {"captioning": i},
            "annotations": [
                {"result": [{"type": "textarea", "value": {"text": [c]}}]},
                {"result": [], "was_cancelled": True},
            ],
        }
        for i, c in EXPECTED
    ],
    "swift.json": [{"images": [i], "query": "?", "response": c} for i, c in EXPECTED],
    "roboflow.json": [{"image": i, "prefix": "?", "suffix": c} for i, c in EXPECTED],
    "first_and_all.json": [{"image": i, "text": c, "captions": [c]} for i, c in EXPECTED],
    "pandas_split.json": {"columns": ["image", "caption"], "index": [0, 1], "data": EXPECTED},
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
        "image,caption\na.jpg,\"('a dog', 'a pup', nan)\"\n",
        "image,caption\na.jpg,\"[{'caption': 'a dog'}, {'caption': 'a pup'}]\"\n",
        "image,caption,keep\na.jpg,a dog,x\na.jpg,junk,\na.jpg,a pup,X\n",
        "image,caption,status\na.jpg,a dog,done\na.jpg,junk,Rejected\na.jpg,a pup,\n",
        "image,text,text_2\na.jpg,a dog,a pup\n",
        'image,caption\na.jpg,"{""text"": [""a dog"", ""a pup""]}"\n',
    ],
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
        ("a.xlsx", "PK", "cannot be read as a workbook"),
        ("a.jsonl", '{"image": "a", "caption": "b"}\n{"image"', "line 2 is not valid JSON"),
        ("a.jsonl", '{"image": "a", "caption": null}', "line 1: a caption must be text"),
        ("a.json", '{"a": "x", "a": "y"}', "1 repeated"),
        ("a.json", {"annotations": [{"image_id": 1, "bbox": []}]}, "its fields are image_id, bbox"),
        ("a.json", "[" * 2000 + "]" * 2000, "nested too deeply"),
        ("a.json", {"a": "x" * 20_001}, "20,000 characters"),
        ("a.csv", "图,说\n1.jpg,狗\n", "it begins '图,说'.*data.fields.image"),
        ("a.csv", "image,caption,text\na.jpg,a dog,a cat\n", "both caption and text"),
        ("a.csv", "image,caption,prediction\na.jpg,a dog,a cat\n", "both caption and prediction"),
        ("a.csv", "image,file,caption\na.jpg,b.jpg,a dog\n", "image, file could be the photo"),
        ("a.csv", "image,caption,by\na.jpg,a dog, running\n", "line 2: a text seems to spill"),
        ("a.csv", "image,caption,by\nb.jpg,a,\na.jpg,a dog,running,\n", "line 3: a text seems"),
        ("a.csv", "image,caption,rejected\na.jpg,a dog,maybe\n", "may or may not count"),
        ("a.json", [{"image": ["a.jpg", "b.jpg"], "text": "x"}], "2 pictures for one text"),
        ("a.csv", "image,lang,caption\na.jpg,en,a dog\na.jpg,de,ein Hund\n", "de here and en"),
        ("a.csv", "image,caption,split\na.jpg,a dog, running\n", "line 2: a text seems"),
        ("a.csv", "image,comment,description\na.jpg,ok,a dog\n", "both comment and description"),
        ("a.json", [{"image": "a", "text": "?", "response": "b"}], "both text and response"),
        ("a.json", '{"a": ' + "[" * 600 + '"x"' + "]" * 600 + "}", "nested too deeply"),
        ("a.txt", "a.jpg#0 " + "x" * 20_001, "20,000 characters"),
        ("a.json", "7", "neither"),
    ],
)
def test_a_faulty_file_is_named_with_its_fault(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message) as raised:
        read_captions(write(tmp_path / name, content))
    assert name in str(raised.value)


def test_a_reading_says_what_it_took_and_left(tmp_path, capsys):
    table = "File,Text,Set,author,is_rejected\na.jpg,a dog,train,me,no\nb.jpg,spam,val,me,TRUE\n"
    assert len(read_captions(path := write(tmp_path / "a.csv", table))) == 1
    assert capsys.readouterr().err == (
        f"{path}: 1 texts of 1 photos (photo: File; text: Text; split: Set; not used: author). "
        "Left out by is_rejected: 1.\n"
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "Bild,caption,de,fr\na.jpg,x,Hund,chien\n"),
        ("a.json", [{"Bild": "a.jpg", "caption": "x", "de": "Hund", "fr": "chien"}]),
    ],
)
def test_the_user_can_name_the_fields(tmp_path, name, content):
    path = write(tmp_path / name, content)
    rows = read_captions(path, fields={"image": "bild", "caption": ["de", "fr"]})
    assert [row[:2] for row in rows] == [("a.jpg", "Hund"), ("a.jpg", "chien")]
    with pytest.raises(UserError, match="no field part to be its split"):
        read_captions(path, fields={"image": "bild", "split": "part"})


def test_a_named_text_may_spill_too(tmp_path):
    path = write(tmp_path / "a.csv", "image,desc,source\na.jpg,a dog, running\n")
    with pytest.raises(UserError, match="seems to spill"):
        read_captions(path, fields={"caption": "desc"})


def test_each_caption_of_a_list_may_have_its_own_mark(tmp_path):
    sentences = [{"raw": "a dog"}, {"raw": "junk", "is_rejected": True}]
    path = write(tmp_path / "a.json", {"images": [{"filename": "a", "sentences": sentences}]})
    assert [row.caption for row in read_captions(path)] == ["a dog"]


def test_a_short_row_is_named_and_can_be_skipped(tmp_path):
    path = write(tmp_path / "a.csv", "image| n| text\na.jpg| 0| a dog\nb.jpg| 0 a cat\nc.jpg|0|\n")
    with pytest.raises(UserError, match=r"(?s)line 3 has 2 cells.*bad_files=skip"):
        read_captions(path)
    assert [row.image for row in read_captions(path, skip_bad_rows=True)] == ["a.jpg"]


def test_json_may_be_keyed_by_split_with_several_pictures_for_a_text(tmp_path):
    document = {"train": [{"image_path": ["a.png", "b.png"], "report": "x"}], "dev": {"c.png": "y"}}
    rows = read_captions(write(tmp_path / "a.json", document))
    assert [(r.image, r.split) for r in rows] == [
        ("a.png", "train"),
        ("b.png", "train"),
        ("c.png", "dev"),
    ]


def workbook(path, **sheets):
    """The least that an OpenDocument spreadsheet needs."""

    def cell(value):
        if isinstance(value, int):
            return f'<table:table-cell office:value-type="float" office:value="{value}"/>'
        text = f"<text:p>{value}</text:p>"
        return f'<table:table-cell office:value-type="string">{text}</table:table-cell>'

    tables = "".join(
        f'<table:table table:name="{name}">'
        + "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
        + "</table:table>"
        for name, rows in sheets.items()
    )
    with ZipFile(path, "w") as file:
        file.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        file.writestr("META-INF/manifest.xml", "<manifest/>")
        file.writestr("content.xml", f"<office:document-content>{tables}</office:document-content>")
    return path


def test_a_workbook_reads_like_a_table(tmp_path):
    rows = [["My photos"], ["Image", "Caption"], *EXPECTED, [7, "a bird"]]
    found = read_captions(workbook(tmp_path / "a.ods", notes=[["hello"]], photos=rows))
    assert [row[:2] for row in found] == [*EXPECTED, ("7", "a bird")]
    found = read_captions(workbook(tmp_path / "a.ods", Train=rows[:3], Test=rows[:3]))
    assert [row.split for row in found] == ["Train", "Test"]
    with pytest.raises(UserError, match="several sheets: old, new"):
        read_captions(workbook(tmp_path / "a.ods", old=rows, new=rows))


def test_parquet_reads_like_a_table(tmp_path):
    rows = [{"image": {"bytes": None, "path": image}, "text": [text]} for image, text in EXPECTED]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet")
    assert [row[:2] for row in read_captions(tmp_path / "a.parquet")] == EXPECTED


def test_a_workbooks_unnamed_cells_and_sheets_are_not_dropped_unseen(tmp_path, capsys):
    path, header = tmp_path / "a.ods", ["image", "caption"]
    workbook(path, first=[header, ["a.jpg", "one"]], more=[["b.jpg", "two"]])
    with pytest.raises(UserError, match="sheet more names photos, but has no header"):
        read_captions(path)
    workbook(path, first=[header, ["a.jpg", "one"]], more=[["Made in May"]])
    assert len(read_captions(path)) == 1 and "are not read: more" in capsys.readouterr().err
    workbook(path, first=[header, ["a.jpg", "one", "two"]])
    with pytest.raises(UserError, match="row 2 has a cell with no header"):
        read_captions(path)
