"""`tuwen ui`, in a headless browser."""

import io
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import requests
from helpers import clipped, make_photos, write
from PIL import Image
from playwright.sync_api import expect

import tuwen
from tuwen import UserError
from tuwen.captioning.ensemble import Ensemble
from tuwen.captioning.pipeline import Caption, Explanation
from tuwen.pretrained.tiny import tiny_vlm
from tuwen.storage.model_hub import announce_download
from tuwen.ui.page import MAX_MEGABYTES, serving
from tuwen.ui.registry import ModelRegistry

pytestmark = pytest.mark.slow

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def runs(tmp_path_factory, english_run, chinese_run, story_run, gan_run):
    folder = tmp_path_factory.mktemp("runs")
    named = {"english": english_run, "中文": chinese_run, "story": story_run, "sweep/0": gan_run}
    for name, run in named.items():
        shutil.copytree(run / "model", folder / name / "model")
    return folder


@pytest.fixture(scope="module")
def address(runs):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADIO_ALLOWED_PATHS", str(runs))
        patch.setenv("GRADIO_SERVER_NAME", "localhost")
        patch.setenv("no_proxy", "")
        with serving(runs) as address:
            yield address


def upload(page, files):
    page.get_by_role("tabpanel").locator("input[type=file]").first.set_input_files(files)


def drop(page, path):
    """As from a file manager."""
    zone = page.get_by_role("tabpanel").get_by_text("Drop File Here")
    expect(zone).to_be_visible()
    box, tools = zone.bounding_box(), page.context.new_cdp_session(page)
    place = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
    data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        tools.send("Input.dispatchDragEvent", {"type": kind, "data": data, **place})


def picture_at(page, image):
    return Image.open(io.BytesIO(page.request.get(image.get_attribute("src")).body()))


def colour(photo):
    return Image.open(photo).getpixel((9, 9))


def test_a_photo_is_captioned_by_two_models(page, address, runs, tmp_path):
    (photo,) = make_photos(tmp_path, ["照片.png"])
    english, chinese = (tuwen.load(runs / name).caption(photo) for name in ("english", "中文"))
    page.goto(address)
    upload(page, photo)
    expect(page.get_by_label("Captions")).to_have_value(english)
    page.get_by_label("Models").click()
    page.get_by_role("option", name="中文").click()
    page.get_by_role("heading", name="tuwen").click()
    page.get_by_role("button", name="Caption", exact=True).click()
    expect(page.get_by_label("Captions")).to_have_value(f"english: {english}\n中文: {chinese}")
    expect(page.locator("#attention img")).to_be_visible()


def test_an_album_gets_its_story(page, address, runs, tmp_path):
    album = make_photos(tmp_path, ["b.png", "a.png", "c.png"])
    page.goto(address)
    page.get_by_role("tab", name="Tell a story").click()
    upload(page, album)
    thumbnails = page.locator("#order img")
    expect(thumbnails).to_have_count(3)
    shown = [picture_at(page, each) for each in thumbnails.all()]
    assert [each.getpixel((9, 9)) for each in shown] == [colour(photo) for photo in album]
    page.get_by_role("button", name="Tell", exact=True).click()
    story = page.get_by_role("textbox", name="Story")
    expect(story).to_have_value(tuwen.load(runs / "story").tell(album))


@pytest.mark.parametrize("width", [1280, 390])
def test_a_long_story_is_whole_and_in_view(page, address, tmp_path, monkeypatch, width):
    sentences = ["the whole family walked down to the lake and watched the boats go by " * 2] * 8
    story = SimpleNamespace(text=" ".join(sentences), sentences=sentences, cut=())
    monkeypatch.setattr(ModelRegistry, "open", lambda *_: SimpleNamespace(story=lambda *_: story))
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(address)
    page.get_by_role("tab", name="Tell a story").click()
    upload(page, make_photos(tmp_path, [f"a-long-name-from-a-camera-{n}.png" for n in range(8)]))
    expect(page.locator("#order img")).to_have_count(8)
    page.get_by_role("button", name="Tell", exact=True).click()
    expect(page.locator("#scenes .caption-label")).to_have_count(8)
    expect(page.get_by_role("textbox", name="Story")).to_be_in_viewport()
    assert clipped(page, "#scenes .caption-label, .grid-wrap, textarea, html") == []


def test_the_last_photo_dropped_is_the_one_captioned(page, address, tmp_path, monkeypatch):
    has_begun, may_end = threading.Event(), threading.Event()

    def explain(photo):
        has_begun.set()
        may_end.wait(60)
        return Explanation(Caption(Path(photo).name, [], 0), None, None, None)

    monkeypatch.setattr(ModelRegistry, "open", lambda *_: SimpleNamespace(explain=explain))
    first, second = make_photos(tmp_path, ["first.png", "second.png"])
    page.goto(address)
    drop(page, first)
    while not has_begun.is_set():
        page.wait_for_timeout(50)
    with page.expect_request(lambda r: "queue/join" in r.url and '["english"]' in r.post_data):
        drop(page, second)
    may_end.set()
    expect(page.get_by_label("Captions")).to_have_value("second.png")
    expect(page.locator("#photo img")).to_be_visible()
    assert picture_at(page, page.locator("#photo img")).getpixel((9, 9)) == colour(second)


def test_a_download_is_announced_on_the_page(page, address, tmp_path, monkeypatch):
    file = SimpleNamespace(filename="model.safetensors", will_download=True, file_size=812.7e6)
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: [file])
    shelved = ModelRegistry.open
    monkeypatch.setattr(
        ModelRegistry, "open", lambda *a: announce_download("lab/large") or shelved(*a)
    )
    page.goto(address)
    upload(page, make_photos(tmp_path, ["a.png"]))
    expect(page.get_by_text("Downloading lab/large once: 813 MB.")).to_be_visible()


def test_a_thin_photo_is_captioned_in_view_on_a_phone(page, runs, tmp_path):
    Image.new("RGB", (6000, 10), "red").save(photo := tmp_path / "thin.png")
    page.set_viewport_size({"width": 390, "height": 640})
    with serving(runs / "中文") as address:  # which has attention to draw
        page.goto(address)
        upload(page, photo)
        expect(page.get_by_label("Captions")).to_have_value(
            tuwen.load(runs / "中文").caption(photo)
        )
        expect(page.get_by_label("Captions")).to_be_in_viewport()
        expect(page.locator("#attention img")).to_be_visible()
    assert clipped(page, "html") == []


def test_a_folder_and_a_large_file_are_explained(page, address, tmp_path):
    page.goto(address)
    drop(page, make_photos(tmp_path / "holiday", ["a.png"])[0].parent)
    expect(page.locator("#notice")).to_contain_text("holiday is a folder")
    upload(page, write(tmp_path / "huge.jpg", "x" * (MAX_MEGABYTES + 2) * 10**6))
    expect(page.locator("#notice")).to_contain_text("huge.jpg is over 25 MB")


def test_a_busy_port_and_a_restart_are_explained(page, runs):
    with serving(runs) as address:
        port = urlsplit(address).port
        page.goto(address)
        with pytest.raises(UserError, match="another --port"), serving(runs, port=port):
            pass
    expect(page.locator("#notice")).to_contain_text("does not answer")
    with serving(runs, port=port):
        expect(page.locator("#notice")).to_contain_text("has restarted")


def test_a_model_that_is_trained_again_is_opened_again(runs, tmp_path):
    shutil.copytree(runs / "english", tmp_path / "mine")
    registry = ModelRegistry(tmp_path)
    assert registry.open("captioner", "mine") is (before := registry.open("captioner", "mine"))
    shutil.copytree(runs / "中文", tmp_path / "mine", dirs_exist_ok=True)
    assert registry.open("captioner", "mine").vocabulary.words != before.vocabulary.words


def test_a_prompt_is_drawn_and_its_unknown_words_are_named(page, address):
    page.goto(address)
    page.get_by_role("tab", name="Draw from text").click()
    page.get_by_label("What to draw").fill("a red circle giraffe")
    page.get_by_role("button", name="Draw", exact=True).click()
    expect(page.get_by_text("does not know: giraffe")).to_be_visible()
    expect(page.get_by_role("img", name=re.compile("Seed [0-3]"))).to_have_count(4)
    page.get_by_role("img", name="Seed 2").click()
    with page.expect_download() as saved:
        page.locator("#pictures .preview").get_by_label("Download", exact=True).click()
    assert saved.value.suggested_filename == "a-red-circle-giraffe-seed2.png"


def test_a_bad_upload_is_explained_in_chinese(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with serving(None, "zh") as address:
        page.goto(address)
        expect(page.locator(".token")).to_have_text("zh")
        zone = page.locator(".wrap:has(> .or)")
        expect(zone).to_have_css("font-size", "0px")
        assert "点击选择" in zone.evaluate("e => getComputedStyle(e, '::after').content")
        upload(page, write(tmp_path / "notes.jpg", "no picture"))
        expect(page.get_by_text("无法使用 notes.jpg：不是图片")).to_be_visible()
        assert not re.search("Error|picture", page.locator("body").inner_text())


def test_the_chinese_page_marks_english_models_and_offers_prompts(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with serving(None, "zh") as address:
        page.goto(address)
        page.get_by_role("tab").nth(1).click()
        expect(page.get_by_role("tabpanel").get_by_label("模型")).to_have_value("vist（仅英文）")
        page.get_by_role("tab").nth(2).click()
        panel = page.get_by_role("tabpanel")
        expect(panel.get_by_label("模型")).to_have_value("birds")
        page.get_by_role("button", name="一只红色的小鸟").click()
        expect(panel.get_by_role("textbox").first).to_have_value("一只红色的小鸟")


def test_it_stays_on_loopback_and_serves_no_other_file(address, runs):
    assert address.startswith("http://127.0.0.1:")
    assert requests.get(f"{address}config").json()["analytics_enabled"] is False
    for file in (runs / "english/model/model.json", Path(__file__)):
        assert requests.get(f"{address}gradio_api/file={file}").status_code == 403


@pytest.mark.parametrize(("megabytes", "status"), [(1, 200), (MAX_MEGABYTES + 2, 413)])
def test_uploads_are_limited(address, megabytes, status):
    files = {"files": ("a.jpg", bytes(megabytes * 10**6))}
    assert requests.post(f"{address}gradio_api/upload", files=files).status_code == status


def test_it_starts_behind_a_proxy(runs, monkeypatch):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{refusing.getsockname()[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.setenv(name, "")
        with serving(runs) as address:
            assert requests.get(f"{address}config").ok


def test_the_command_leaves_no_upload_when_it_is_stopped(runs, tmp_path):
    command = [sys.executable, "-m", "tuwen", "ui", runs]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        line, folders = process.stdout.readline(), [*tmp_path.glob("tuwen-ui-*")]
        process.terminate()
    assert line.startswith(b"http://127.0.0.1:") and process.returncode == 0
    assert [folder.exists() for folder in folders] == [False]


def test_the_shelf_lists_whole_models_and_opens_no_other(english_run, tmp_path):
    with pytest.raises(UserError, match="holds no model"):
        ModelRegistry(tmp_path)
    Ensemble([tuwen.load(english_run)] * 2).save(tmp_path / "both")
    write(tmp_path / "other/model.json", {"format": "layers-model"})
    assert list(ModelRegistry(tmp_path).folders["captioner"]) == ["both"]
    assert list(ModelRegistry(english_run / "model").folders["captioner"]) == [english_run.name]
    with pytest.raises(UserError, match="Choose from: both"):
        ModelRegistry(tmp_path).open("captioner", str(english_run))


def test_a_pretrained_model_captions_over_http(runs, tmp_path):
    """The calls of docs/using.md."""
    (photo,) = make_photos(tmp_path, ["a.png"])
    with serving(runs, more=[str(tiny_vlm())]) as address:
        api = f"{address}gradio_api"
        (path,) = requests.post(
            f"{api}/upload", files={"files": ("a.png", photo.read_bytes())}
        ).json()
        data = [[tiny_vlm().name], {"path": path, "meta": {"_type": "gradio.FileData"}}]
        event = requests.post(f"{api}/call/caption", json={"data": data}).json()["event_id"]
        answer = requests.get(f"{api}/call/caption/{event}").text.rpartition("data: ")[2]
    assert json.loads(answer)[1] == tuwen.load(tiny_vlm()).caption(photo)
