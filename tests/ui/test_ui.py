"""`tuwen ui`, in a headless browser."""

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
from browsing import open_tab, press, thumbnails, upload
from helpers import make_photos, write
from playwright.sync_api import expect

import tuwen
from tuwen import UserError
from tuwen.captioning.ensemble import Ensemble
from tuwen.pretrained.tiny import tiny_vlm
from tuwen.storage.model_hub import announce_download
from tuwen.ui.page import serving
from tuwen.ui.registry import ModelRegistry
from tuwen.ui.tabs import MAX_MEGABYTES

pytestmark = pytest.mark.slow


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


def test_a_photo_is_captioned_by_two_models(page, address, runs, tmp_path):
    (photo,) = make_photos(tmp_path, ["照片.png"])
    english, chinese = (tuwen.load(runs / name).caption(photo) for name in ("english", "中文"))
    page.goto(address)
    upload(page, photo)
    expect(page.get_by_label("Captions")).to_have_value(english)
    page.get_by_role("checkbox", name="中文").check()
    page.get_by_role("button", name="Caption", exact=True).click()
    expect(page.get_by_label("Captions")).to_have_value(f"english: {english}\n中文: {chinese}")
    expect(page.locator("#attention img").first).to_be_visible()


def test_an_album_gets_its_story(page, address, runs, tmp_path):
    album = make_photos(tmp_path, ["b.png", "a.png", "c.png"])
    upload(open_tab(page, address, "storyteller"), album)
    expect(thumbnails(page)).to_have_count(3)
    page.get_by_role("button", name="Tell", exact=True).click()
    story = page.get_by_role("textbox", name="Story")
    expect(story).to_have_value(tuwen.load(runs / "story").tell(album))


def test_a_download_is_announced_on_the_page(page, address, tmp_path, monkeypatch):
    file = SimpleNamespace(filename="model.safetensors", will_download=True, file_size=812.7e6)
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: [file])
    is_seen, opened = threading.Event(), ModelRegistry.open

    def download(*model):
        announce_download("lab/large")
        is_seen.wait(60)
        return opened(*model)

    monkeypatch.setattr(ModelRegistry, "open", download)
    upload(open_tab(page, address), make_photos(tmp_path, ["a.png"]))
    expect(notice := page.get_by_text("Downloading lab/large once: 813 MB.")).to_be_visible()
    is_seen.set()
    expect(notice).to_be_hidden()


def test_a_busy_port_and_a_restart_are_explained(page, runs):
    with serving(runs) as address:
        port = urlsplit(address).port
        open_tab(page, address)
        with pytest.raises(UserError, match="another --port"), serving(runs, port=port):
            pass
    expect(page.locator("#connection")).to_contain_text("does not answer")
    with serving(runs, port=port):
        expect(page.locator("#connection")).to_contain_text("has restarted")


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
    with page.expect_download() as saved:
        page.get_by_role("link", name="Save").nth(2).click()
    assert saved.value.suggested_filename == "a-red-circle-giraffe-seed2.png"


def test_it_stays_on_loopback_and_serves_no_other_file(address, runs):
    assert address.startswith("http://127.0.0.1:")
    assert requests.get(f"{address}config").json()["analytics_enabled"] is False
    for file in (runs / "english/model/model.json", Path(__file__)):
        assert requests.get(f"{address}gradio_api/file={file}").status_code == 403


def test_a_photo_must_be_an_upload(address, tmp_path):
    (photo,) = make_photos(tmp_path, ["private.png"])
    api = f"{address}gradio_api"
    (own,) = requests.post(f"{api}/upload", files={"files": ("a.png", photo.read_bytes())}).json()
    components = requests.get(f"{address}config").json()["components"]
    picker = next(each["id"] for each in components if each["props"].get("server_fns"))
    call = {"session_hash": "test", "component_id": picker, "fn_name": "preview"}
    paths = [own, str(photo), os.path.join(own, os.path.relpath(photo, own))]
    answers = [requests.post(f"{api}/component_server", json=call | {"data": p}) for p in paths]
    assert [[*each.json()] for each in answers] == [["picture"], ["reason"], ["reason"]]
    data = {"data": [["english"], {"path": str(photo)}]}
    event = requests.post(f"{api}/call/caption", json=data).json()["event_id"]
    assert "private.png cannot be used" in requests.get(f"{api}/call/caption/{event}").text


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


def test_a_chat_model_captions_and_tells_with_the_prompt_in_its_box(page, runs, tmp_path):
    album, prompt = make_photos(tmp_path, ["a.png", "b.png"]), "What colour is it?"
    captioner, teller = (tuwen.load(tiny_vlm(), kind=k) for k in ("captioner", "storyteller"))
    caption, story = (
        captioner.prompted(prompt).caption(album[0]),
        teller.prompted(prompt).tell(album),
    )
    assert caption != captioner.caption(album[0]) and story != teller.tell(album)
    with serving(runs, more=[str(tiny_vlm())]) as address:
        panel = open_tab(page, address).get_by_role("tabpanel")
        expect(panel.get_by_label("Prompt")).to_be_hidden()
        page.get_by_role("checkbox", name="english").uncheck()
        page.get_by_role("checkbox", name=tiny_vlm().name).check()
        panel.get_by_label("Prompt").fill(prompt)
        upload(page, album[0])
        expect(page.get_by_label("Captions")).to_have_value(caption)
        page.get_by_role("tab", name="Tell a story").click()
        page.get_by_role("radio", name=tiny_vlm().name).check()
        panel.get_by_label("Prompt").fill(prompt)
        upload(page, album)
        expect(thumbnails(page)).to_have_count(2)
        press(page)
        expect(page.get_by_role("textbox", name="Story")).to_have_value(story)


def test_a_chat_model_is_loaded_once_for_both_tabs(tmp_path):
    registry = ModelRegistry(tmp_path, more=[str(tiny_vlm())])
    teller, captioner = (registry.open(k, tiny_vlm().name) for k in ("storyteller", "captioner"))
    assert teller.network is captioner.network
    alone, album = tuwen.load(tiny_vlm(), kind="storyteller"), make_photos(tmp_path, ["a.png"])
    assert teller.search == alone.search and teller.tell(album) == alone.tell(album)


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
