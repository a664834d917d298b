"""`tuwen data fetch`, against a server on loopback."""

import hashlib
import io
import json
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit
from zipfile import ZipFile

import pytest
from filelock import FileLock
from helpers import compose, load_data, make_photos, read_json, write

from tuwen import UserError
from tuwen.data.fetching.archives import unpack
from tuwen.data.fetching.downloads import CHUNK, Mirrors, download
from tuwen.data.fetching.photo_lists import COCO_CN, vist_photos
from tuwen.data.fetching.photos import fetch_photos
from tuwen.data.fetching.sources import SOURCES

BODY = bytes(range(256)) * 2000


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, self.path.rpartition("/")[2]
        server.asked.append((name, self.headers["Range"]))
        if server.pauses:
            self.send_response(429)
            self.send_header("Retry-After", server.pauses.pop())
            self.send_header("Content-Length", 0)
            return self.end_headers()
        if name not in server.files:
            return self.send_error(404)
        body = server.files[name]
        tag = f'"{hashlib.md5(body).hexdigest()}"'
        is_rest = server.has_ranges and self.headers["If-Range"] == tag
        start = int(self.headers["Range"][6:-1]) if is_rest else 0
        self.send_response(206 if is_rest else 200)
        self.send_header("ETag", tag)
        self.send_header("Content-Type", "text/html" if body[:1] == b"<" else "application/zip")
        self.send_header("Content-Length", len(body) - start)
        if is_rest:
            self.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
        self.end_headers()
        self.wfile.write(body[start : server.breaks.pop(name, None)])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    """It stands in for every published address."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.breaks, server.asked, server.has_ranges = {}, {}, [], True
        server.pauses = []
        server.address = f"http://127.0.0.1:{server.server_port}"
        published = (urlsplit(d.address) for source in SOURCES.values() for d in source.downloads)
        rules = {f"{each.scheme}://{each.netloc}={server.address}" for each in published}
        monkeypatch.setenv("TUWEN_MIRRORS", " ".join(rules))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def zipped(files):
    with ZipFile(content := io.BytesIO(), "w") as archive:
        for name, body in files.items():
            archive.writestr(name, body)
    return content.getvalue()


def tarred(files, **attributes):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as archive:
        for name, body in files.items():
            member = tarfile.TarInfo(name)
            for key, value in ({"size": len(body)} | attributes).items():
                setattr(member, key, value)
            archive.addfile(member, io.BytesIO(body))
    return content.getvalue()


@pytest.fixture
def photos(tmp_path):
    return [path.read_bytes() for path in make_photos(tmp_path, ["0.jpg", "1.png", "2.jpg"])]


@pytest.fixture
def flickr8k(server, photos):
    lists = {f"Flickr_8k.{s}Images.txt": f"{n}.jpg" for n, s in enumerate(["train", "dev", "test"])}
    captions = "".join(f"{n}.jpg#0\tA dog .\n" for n in range(3))
    pictures = {f"Flicker8k_Dataset/{n}.jpg": photo for n, photo in enumerate(photos)}
    server.files = {
        "Flickr8k_text.zip": zipped(lists | {"Flickr8k.token.txt": captions}),
        "Flickr8k_Dataset.zip": zipped(pictures | {"__MACOSX/._0.jpg": ""}),
        **{f"flickr8k{s}.txt": str(n).encode() for n, s in enumerate(["train", "val", "test"])},
    }
    for each in SOURCES["flickr8k_cn"].downloads:
        lines = "".join(f"{n}.jpg#zhc#0 一只狗\n" for n in range(3))
        server.files.setdefault(each.name, lines.encode())


def test_a_set_arrives_where_training_looks_and_nothing_comes_twice(
    server, flickr8k, cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for name in ("flickr8k", "Flickr8k-CN", "flickr8k"):
        status, out, errors = cli("data", "fetch", name)
        assert (status, out) == (0, "data/flickr8k\n") and "ask to be cited" in errors
    assert len(server.asked) == len(server.files)
    assert not (tmp_path / "data/flickr8k/__MACOSX").exists()
    for name, caption in {"flickr8k": "A dog .", "flickr8k_cn": "一只狗"}.items():
        (record,) = load_data(name, "data/flickr8k").checked.records["test"]
        assert (record.path.name, record.captions) == ("2.jpg", (caption,))


@pytest.mark.parametrize("name", sorted(SOURCES.keys() - {"visual_genome"}))
def test_each_default_folder_is_the_configs(name):
    assert SOURCES[name].folder == compose(f"data={name}").data.root


def test_what_is_on_request_is_left_to_do_by_hand(server, cli, tmp_path):
    server.files["caption_datasets.zip"] = zipped({"dataset_flickr30k.json": "{}"})
    status, _, errors = cli("data", "fetch", "flickr30k", "--root", tmp_path)
    assert status == 0 and "Request the photos" in errors
    assert (tmp_path / "dataset_flickr30k.json").exists()


@pytest.mark.parametrize(
    ("has_ranges", "later"), [(True, BODY), (False, BODY), (True, b"new" + BODY)], ids=range(3)
)
def test_a_broken_download_goes_on_unless_it_cannot(server, tmp_path, has_ranges, later):
    server.files["a"], server.breaks["a"], server.has_ranges = BODY, 2 * CHUNK, has_ranges
    with pytest.raises(UserError, match="Run this again"):
        download(f"{server.address}/a", tmp_path / "a")
    assert not (tmp_path / "a").exists()
    server.files["a"] = later
    download(f"{server.address}/a", tmp_path / "a", hashlib.md5(later).hexdigest())
    assert server.asked[1] == ("a", f"bytes={2 * CHUNK - 1}-")
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("a", later)]


@pytest.mark.parametrize(
    ("body", "message"),
    [(None, "answered 404"), (b"<html>", "gave a web page"), (tarred({"a": b"1"}), "has the MD5")],
    ids=range(3),
)
def test_a_wrong_download_is_not_unpacked(server, cli, tmp_path, body, message):
    server.files = {"CUB_200_2011.tgz": body} if body else {}
    status, _, errors = cli("data", "fetch", "cub", "--root", tmp_path)
    assert status == 1 and message in errors
    assert {path.name for path in tmp_path.iterdir()} <= {".fetched", "downloads"}


def test_a_file_that_was_brought_by_hand_is_used(server, cli, tmp_path):
    (tmp_path / "downloads").mkdir()
    (tmp_path / "downloads/caption_datasets.zip").write_bytes(zipped({"a.json": "{}"}))
    assert cli("data", "fetch", "flickr30k", "--root", tmp_path)[0] == 0
    assert (tmp_path / "a.json").exists() and not server.asked


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.zip", zipped({"fine": "", "../../escaped": ""}), "lead out"),
        ("a.zip", zipped({"..\\escaped": ""}), "lead out"),
        ("a.zip", zipped({"C:/escaped": ""}), "lead out"),
        ("a.tgz", tarred({"x/../../escaped": b""}), "lead out"),
        ("a.tar.gz", tarred({"/escaped": b""}), "lead out"),
        ("a.tgz", tarred({"link": b""}, type=tarfile.SYMTYPE, linkname=".."), "lead out"),
        ("a.zip", zipped({"a": BODY})[:-50], "Cannot unpack"),
        ("a.tgz", tarred({"a": BODY})[:-500], "Cannot unpack"),
        ("a.tgz", tarred({"a": BODY})[:-8] + bytes(8), "CRC check failed"),
        ("a.zip", zipped({"new": "", "mine.txt": "theirs"}), "differ from the published"),
    ],
    ids=range(10),
)
def test_a_bad_archive_changes_nothing(tmp_path, name, content, message):
    mine, archive = write(tmp_path / "set/mine.txt", "mine"), write(tmp_path / "set/in" / name, "")
    archive.write_bytes(content)
    with pytest.raises(UserError, match=message):
        unpack(archive, tmp_path / "set")
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == {mine, archive}
    assert mine.read_text() == "mine"


def test_coco_cn_brings_only_the_photos_that_its_lists_name(server, photos, cli, tmp_path):
    names = {"train": "COCO_train2014_1", "val": "COCO_val2014_2", "test": "COCO_train2014_3"}
    files = {f"coco-cn_{split}.txt": name for split, name in names.items()}
    files["imageid.human-written-caption.txt"] = "".join(f"{n}#0\t狗\n" for n in names.values())
    files["imageid.manually-translated-caption.txt"] = f"{names['test']}#zhm#0 猫"
    archive = tarred({f"{COCO_CN}/{name}": text.encode() for name, text in files.items()})
    server.files = dict(zip([f"{name}.jpg" for name in names.values()], photos, strict=True))
    server.files[f"{COCO_CN}.tar.gz"] = archive
    assert cli("data", "fetch", "coco_cn", "--root", root := tmp_path / "coco")[0] == 0
    assert sorted(name for name, _ in server.asked) == sorted(server.files)
    assert load_data("coco_cn", root).photos_of()["test"][0].captions == ("狗", "猫")


def vist_archive(server, ids):
    def document(split):
        story = {"story_id": split, "album_id": split, "text": "a day ."}
        return {
            "images": [{"id": n, "url_o": f"{server.address}/{n}"} for n in ids[split] if n != "9"],
            "annotations": [
                [story | {"photo_flickr_id": n, "worker_arranged_photo_order": place}]
                for place, n in enumerate(ids[split])
            ],
        }

    files = {f"sis/{s}.story-in-sequence.json": json.dumps(document(s)).encode() for s in ids}
    server.files["SIS-with-labels.tar.gz"] = tarred(files)
    described = {"annotations": [[{"photo_flickr_id": n, "text": "a dog ."}] for n in ids["val"]]}
    files = {"dii/val.description-in-isolation.json": json.dumps(described).encode()}
    server.files["DII-with-labels.tar.gz"] = tarred(files)


def test_vists_failures_are_counted_and_retried(server, photos, cli, tmp_path):
    vist_archive(server, {"train": ["0", "7", "8", "9"], "val": ["1"], "test": ["2"]})
    server.files |= {str(n): photo for n, photo in enumerate(photos)} | {"8": b"<html>"}
    status, _, errors = cli("data", "fetch", "vist", "--root", root := tmp_path / "vist")
    assert status == 0 and "3 of 6 photos are here. 3 failed" in errors
    reasons = read_json(root / "failed_photos.json")
    assert "404" in reasons["7"] and "not a picture" in reasons["8"] and "address" in reasons["9"]
    assert load_data("vist", root, "data.bad_files=skip").checked.skipped["train"] == 3
    assert load_data("vist", root, "data.bad_files=skip").read_descriptions() == {"1": ("a dog .",)}

    server.files["7"], server.asked = photos[0], []
    assert "4 of 6" in cli("data", "fetch", "vist", "--root", root)[2]
    assert sorted(name for name, _ in server.asked) == ["7", "8"]


def vist_of_one_photo(server, root):
    """Its original is gone."""
    sentence = {"photo_flickr_id": 1, "story_id": 1, "worker_arranged_photo_order": 0}
    image = {"id": 1, "url_o": f"{server.address}/original", "url_m": f"{server.address}/medium"}
    document = {"images": [image], "annotations": [[sentence | {"album_id": 1, "text": "a"}]]}
    for split in ("train", "val", "test"):
        empty = {"annotations": []}
        write(root / f"sis/{split}.story-in-sequence.json", document if split == "train" else empty)


def test_a_pause_is_obeyed_and_a_smaller_photo_taken(server, photos, tmp_path, capsys):
    vist_of_one_photo(server, tmp_path)
    server.files["medium"], server.pauses = photos[0], ["1"]
    fetch_photos(vist_photos(tmp_path), tmp_path, Mirrors([]))
    assert [name for name, _ in server.asked] == ["original", "original", "medium"]
    assert (tmp_path / "images/train/1.jpg").read_bytes() == photos[0]
    assert "a pause of 1 s" in capsys.readouterr().err


def test_a_long_pause_ends_the_download(server, tmp_path):
    vist_of_one_photo(server, tmp_path)
    server.pauses = ["Fri, 01 Jan 2100 00:00:00 GMT"]
    with pytest.raises(UserError, match="again later"):
        fetch_photos(vist_photos(tmp_path), tmp_path, Mirrors([]))
    assert len(server.asked) == 1


def test_a_photos_id_cannot_lead_out(server, cli, tmp_path):
    vist_archive(server, {"train": ["../../0"], "val": ["1"], "test": ["2"]})
    assert "is no photo's id" in cli("data", "fetch", "vist", "--root", tmp_path)[2]


def test_two_fetches_cannot_share_a_folder(server, cli, tmp_path):
    with FileLock(tmp_path / ".fetched/lock"):
        assert "Another process" in cli("data", "fetch", "cub", "--root", tmp_path)[2]


def test_the_longest_mirror_wins():
    mirrors = Mirrors(["http://a.test=http://b.test/a/", "http://a.test/zips/=http://c.test"])
    assert mirrors("http://a.test/x.zip") == "http://b.test/a/x.zip"
    assert mirrors("http://a.test/zips/x.zip") == "http://c.test/x.zip"
    assert mirrors("http://d.test/x.zip") == "http://d.test/x.zip"
    with pytest.raises(UserError, match="OLD=NEW"):
        Mirrors(["http://b.test"])
