from pathlib import Path

import pytest
from helpers import load_data, make_photos, write
from torch.utils.data import DataLoader

from tuwen import UserError
from tuwen.captioning.batches import PhotoReader, caption_datasets
from tuwen.data.records import Record, split_by_name
from tuwen.text.corpus import Corpus
from tuwen.vision.preprocessing import Preprocessing

NAMES = ["a.jpg", "b.jpg", "c.jpg"]


def contents(data):
    return {s: {r.name: list(r.captions) for r in rs} for s, rs in data.checked.records.items()}


def write_lists(pattern, splits, names):
    for split, name in zip(splits, names, strict=True):
        write(Path(str(pattern).format(split)), f"{name}\n")


def test_flickr8k_official(tmp_path):
    make_photos(tmp_path / "Flicker8k_Dataset", NAMES)
    lines = "a.jpg#0\tA dog .\na.jpg#1\tA pup .\nx.jpg.1#0\tNo photo\nb.jpg#0\tB\nc.jpg#0\tC\n"
    write(tmp_path / "Flickr8k_text/Flickr8k.token.txt", lines)
    write_lists(tmp_path / "Flickr8k_text/Flickr_8k.{}Images.txt", ["train", "dev", "test"], NAMES)
    assert contents(load_data("flickr8k", tmp_path)) == {
        "train": {"a.jpg": ["A dog .", "A pup ."]},
        "val": {"b.jpg": ["B"]},
        "test": {"c.jpg": ["C"]},
    }


def test_flickr8k_from_kaggle_says_whether_its_split_is_official(tmp_path):
    make_photos(tmp_path / "images", NAMES)
    write(tmp_path / "captions.txt", 'image,caption,by\na.jpg,"A , a",x\nb.jpg,B,y\nc.jpg,C,y\n')
    data = load_data("flickr8k", tmp_path)
    assert "not the official" in data.protocol("test")["split_source"]
    assert not data.has_official_split and [*data.read()[0].columns["by"]] == ["x"]
    write_lists(tmp_path / "Flickr_8k.{}Images.txt", ["train", "dev", "test"], NAMES)
    data = load_data("flickr8k", tmp_path)
    assert (data.split_source, contents(data)["train"]) == ("official", {"a.jpg": ["A , a"]})


@pytest.mark.parametrize(
    ("name", "folder"), [("coco", "val2014"), ("flickr30k", "flickr30k-images")]
)
def test_karpathy_counts_restval_as_train(tmp_path, name, folder):
    names = [*NAMES, "d.jpg"]
    make_photos(tmp_path / folder, names)
    place = {"filepath": folder} if name == "coco" else {}
    images = [
        {"filename": file, "split": split, "sentences": [{"raw": " A\n dog "}], **place}
        for file, split in zip(names, ["train", "restval", "val", "test"], strict=True)
    ]
    write(tmp_path / f"dataset_{name}.json", {"images": images})
    assert list(contents(load_data(name, tmp_path))["train"].values()) == [["A dog"]] * 2


@pytest.mark.parametrize(
    ("setting", "train", "test"),
    [
        ("captions=written", "写", "写"),
        ("captions=google", "机", "机"),
        ("captions=human_translated", "写", "译"),
        ("test_captions=google", "写", "机"),
    ],
)
def test_flickr8k_cn_kinds_of_caption(tmp_path, setting, train, test):
    make_photos(tmp_path / "Flicker8k_Dataset", NAMES)
    folder = tmp_path / "flickr8k-cn"
    write(folder / "flickr8kzhc.caption.txt", "".join(f"{n}#zhc#0 写\n" for n in NAMES))
    write(folder / "flickr8kzhg.caption.txt", "".join(f"{n}#zhg#0 机\n" for n in NAMES))
    write(folder / "flickr8kzhmtest.captions.txt", "c.jpg#zhm#0 译\n")
    write_lists(folder / "flickr8k{}.txt", ["train", "val", "test"], "abc")
    found = contents(load_data("flickr8k_cn", tmp_path, f"data.{setting}"))
    assert (found["train"], found["test"]) == ({"a.jpg": [train]}, {"c.jpg": [test]})


@pytest.mark.parametrize(
    ("kind", "test"), [("both", ["写", "译"]), ("written", ["写"]), ("translated", ["译"])]
)
def test_coco_cn_has_its_own_split_across_both_folders(tmp_path, kind, test):
    ids = ["COCO_val2014_1", "COCO_train2014_2", "COCO_train2014_3"]
    make_photos(tmp_path, [f"{name.split('_')[1]}/{name}.jpg" for name in ids])
    folder = tmp_path / "coco-cn-version1805v1.1"
    write(folder / "imageid.human-written-caption.txt", "".join(f"{name}#0\t写\n" for name in ids))
    write(folder / "imageid.manually-translated-caption.txt", f"{ids[2]}#zhm#3 译\n")
    write_lists(folder / "coco-cn_{}.txt", ["train", "val", "test"], ids)
    found = contents(load_data("coco_cn", tmp_path, f"data.captions={kind}"))
    assert (found["train"], found["test"]) == ({ids[0]: ["写"]}, {ids[2]: test})


@pytest.mark.parametrize(
    "name", ["flickr8k", "flickr8k_cn", "flickr30k", "coco", "coco_cn", "coco2017", "cub"]
)
def test_a_missing_dataset_says_where_to_get_it(tmp_path, name):
    with pytest.raises(UserError, match=r"(?s)data\.root.*https?://.*Expected"):
        load_data(name, tmp_path / "nowhere")


def test_every_format_of_a_folder_gives_the_same_dataset(tmp_path):
    captions = {f"images/{n}.png": [f"photo {n}", "again"] for n in range(12)}
    rows = [f"{name},{text}\n" for name, texts in captions.items() for text in texts]
    layouts = {
        "table": {"Captions.CSV": "image,caption\n" + "".join(rows).replace("images/", "")},
        "windows": {
            "metadata.csv": "file_name,text\n" + "".join(rows).replace("images/", ".\\images\\")
        },
        "map": {"captions.json": dict(reversed(captions.items()))},
        "beside": {
            name.replace(".png", ".txt"): "\n\n".join(texts) for name, texts in captions.items()
        },
    }
    found = []
    for layout, files in layouts.items():
        root = tmp_path / "我的 照片 (1)" / layout
        make_photos(root, list(captions))
        for name, content in files.items():
            write(root / name, content)
        found.append(contents(load_data("folder", root, f"seed={len(found)}")))
    assert found == [found[0]] * len(layouts)
    assert found[0]["train"] | found[0]["val"] | found[0]["test"] == captions


def test_a_moved_dataset_keeps_its_split(tmp_path):
    names, found = [f"{n}.png" for n in range(30)], []
    for place in (tmp_path / "here", tmp_path / "there"):
        make_photos(place / "pictures", names)
        write(place / "text/captions.json", dict.fromkeys(names, "a photo"))
        data = load_data("folder", place / "text", "data.images=../pictures")
        found.append({s: [r.path.name for r in rs] for s, rs in data.checked.records.items()})
    assert found[0] == found[1]


def test_folders_named_for_splits_are_the_split(tmp_path):
    names = ["Train/a.png", "valid/b.png", "test/c.png"]
    for photo in make_photos(tmp_path, [*names, "Train/silent.png"])[:3]:
        write(photo.with_suffix(".txt"), "a photo")
    with pytest.raises(UserError, match=r"silent\.png"):
        load_data("folder", tmp_path)
    data = load_data("folder", tmp_path, "data.bad_files=skip")
    assert [list(photos) for photos in contents(data).values()] == [[name] for name in names]
    assert data.protocol("test")["uncaptioned_photos"] == 1
    assert len(data.load(["all"])["all"]) == 3


def test_new_photos_move_no_old_photo_to_another_split():
    records = [Record(f"{n}.jpg", Path(), ("a",)) for n in range(1000)]
    few, all_ = split_by_name(records[:500], 0.1, 0.1), split_by_name(records, 0.1, 0.1)
    assert few == all_[:500]
    assert 70 < sum(record.split == "test" for record in all_) < 130


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a.jpg,x,train\nb.jpg,x,train\nc.jpg,x,Test", "val split has no"),
        ("a.jpg,x,train\n./a.jpg,y,test", "line 3: a.jpg is in both train and test"),
        ("a.jpg,x,train\nb.jpg,x,", "no split for 1 photos"),
        ("a.jpg,x,holdout", "line 2: the split 'holdout'"),
        ("a.jpg,,train", "line 2: a.jpg has an empty caption"),
        ("a.jpg,x,\nb.jpg,x,", "too few"),
    ],
)
def test_faults_of_a_folder(tmp_path, rows, message):
    make_photos(tmp_path, NAMES)
    write(tmp_path / "captions.csv", f"image,caption,split\n{rows}")
    with pytest.raises(UserError, match=message):
        load_data("folder", tmp_path)


@pytest.mark.parametrize("unit", ["photo", "caption"])
def test_every_caption_stays_with_its_photo(tmp_path, unit):
    counts = {"p0.png": 10, "p1.png": 9, "p2.png": 1}
    make_photos(tmp_path, [*counts, "v.png", "t.png"])
    rows = [f"{name},{name[:2]} n{n},train\n" for name in counts for n in range(counts[name])]
    write(
        tmp_path / "captions.csv", f"image,caption,split\n{''.join(rows)}v.png,v,val\nt.png,t,test"
    )
    data = load_data("folder", tmp_path, f"data.batch_unit={unit}", "data.batch_size=2")
    corpus = Corpus([row.split(",")[1] for row in rows], "en", min_count=1)
    photos = PhotoReader(Preprocessing(8, [0] * 3, [1] * 3))
    dataset = caption_datasets(data, corpus, photos, None)["train"]
    seen = [
        f"{batch.names[owner]},{' '.join(corpus.vocabulary.decode(caption[1:3]))},train\n"
        for batch in DataLoader(dataset, 2, shuffle=True, collate_fn=dataset.collate)
        for owner, caption in zip(batch.owners, batch.captions, strict=True)
    ]
    assert sorted(seen) == sorted(rows)
