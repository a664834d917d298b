"""A repository id as MODEL, with the real client against a hub on loopback."""

import hashlib
import json
import math
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from diffusion_families import save_pipeline
from helpers import PROJECT, make_photos, run_python
from vlm_families import save_peft_adapter

import tuwen
from tuwen.pretrained.tiny import tiny_vlm

COMMIT = "1" * 40
STORED = PROJECT / "tests/fixtures/format_1/deep_nic/model"


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        path, files = urlsplit(self.path).path, self.server.files
        name = path.partition("/resolve/")[2].partition("/")[2]
        if "/tree/" in path:
            tree = [{"type": "file", "path": n, "size": len(files[n]), "oid": n} for n in files]
            body = json.dumps(tree).encode()
        elif path.startswith("/api/"):
            listed = [{"rfilename": each} for each in files]
            body = json.dumps({"id": "lab/shapes", "sha": COMMIT, "siblings": listed}).encode()
        else:
            body = files.get(name)
            self.server.asked.add(name)
        if self.server.refusal:
            body = None
        self.send_response(401 if self.server.refusal else 404 if body is None else 200)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha1(body or b"").hexdigest())
        self.send_header("Content-Length", len(body or b""))
        if body is None:
            self.send_header("X-Error-Code", self.server.refusal or "EntryNotFound")
        self.end_headers()
        return body or b""

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files = {file.name: file.read_bytes() for file in STORED.iterdir()}
        server.files["old.pickle"], server.asked = b"not wanted", set()
        server.refusal = None
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("HF_HUB_OFFLINE")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def caption_from_hub(photo):
    return run_python("-m", "tuwen", "caption", "lab/shapes", photo, "--json")


@pytest.mark.slow
def test_a_model_comes_from_the_hub_and_then_works_offline(hub, tmp_path, monkeypatch):
    (photo,) = make_photos(tmp_path, ["a.png"])
    online = caption_from_hub(photo)
    assert online.returncode == 0, online.stderr
    assert json.loads(online.stdout)["caption"] == tuwen.load(STORED).caption(photo)
    assert hub.asked == {"model.json", "vocabulary.json", "weights.safetensors"}
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert caption_from_hub(photo).stdout == online.stdout


@pytest.mark.slow
def test_another_programs_repository_is_not_downloaded(hub, tmp_path):
    del hub.files["model.json"]
    refused = caption_from_hub(make_photos(tmp_path, ["a.png"])[0])
    assert "no tuwen model" in refused.stderr and "Traceback" not in refused.stderr
    assert hub.asked == {"model.json", "adapter_config.json", "model_index.json", "config.json"}


@pytest.mark.slow
def test_a_transformers_model_is_announced_and_then_works_offline(hub, tmp_path, monkeypatch):
    hub.files = {file.name: file.read_bytes() for file in tiny_vlm().iterdir()}
    hub.files["pytorch_model.bin"] = b"not wanted"
    (photo,) = make_photos(tmp_path, ["a.png"])
    online = caption_from_hub(photo)
    assert "Downloading lab/shapes once: 1 MB" in online.stderr, online.stderr
    assert json.loads(online.stdout)["caption"] == tuwen.load(tiny_vlm()).caption(photo)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert caption_from_hub(photo).stdout == online.stdout


@pytest.mark.slow
def test_the_weights_of_a_model_of_the_wrong_kind_are_not_downloaded(hub, tmp_path):
    hub.files = {"config.json": b'{"model_type": "bert"}', "model.safetensors": b"large"}
    refused = caption_from_hub(make_photos(tmp_path, ["a.png"])[0])
    assert "does not turn a photo into text" in refused.stderr
    assert "model.safetensors" not in hub.asked


@pytest.mark.slow
@pytest.mark.parametrize(
    ("refusal", "remedy"), [("GatedRepo", "Accept its terms"), ("RepoNotFound", "Check the name")]
)
def test_a_refusal_of_the_hub_has_its_own_remedy(hub, refusal, remedy, tmp_path):
    hub.refusal = refusal
    refused = caption_from_hub(make_photos(tmp_path, ["a.png"])[0])
    assert remedy in refused.stderr and "hf auth login" in refused.stderr, refused.stderr


@pytest.mark.slow
def test_offline_with_nothing_cached_says_so(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    refused = caption_from_hub(make_photos(tmp_path, ["a.png"])[0])
    assert "not in this machine's cache" in refused.stderr
    assert "Unset HF_HUB_OFFLINE" in refused.stderr and not hub.asked


@pytest.mark.slow
def test_a_peft_adapter_comes_from_the_hub(hub, tmp_path):
    save_peft_adapter(tiny_vlm(), tmp_path / "adapter")
    hub.files = {file.name: file.read_bytes() for file in (tmp_path / "adapter").iterdir()}
    (photo,) = make_photos(tmp_path, ["a.png"])
    found = caption_from_hub(photo)
    assert found.returncode == 0, found.stderr
    assert json.loads(found.stdout)["caption"] == tuwen.load(tmp_path / "adapter").caption(photo)


def draw_from_hub(tmp_path):
    arguments = "lab/shapes", "a red circle", "--steps", 2, "--out", tmp_path / "out"
    return run_python("-m", "tuwen", "draw", *arguments)


@pytest.mark.slow
def test_a_pipeline_is_announced_in_one_set_of_weights_and_works_offline(
    hub, tmp_path, monkeypatch
):
    folder = save_pipeline("stable_diffusion", tmp_path / "pipeline")
    own = {f.relative_to(folder).as_posix(): f.read_bytes() for f in folder.rglob("*.*")}
    unet = "unet/diffusion_pytorch_model"
    others = [f"{unet}.bin", f"{unet}.fp16.safetensors", "all.safetensors", "config.json", "a.py"]
    hub.files = own | dict.fromkeys(others, b"0" * 2_000_000)
    online = draw_from_hub(tmp_path)
    megabytes = math.ceil(sum(map(len, own.values())) / 1e6)
    assert f"Downloading lab/shapes once: {megabytes} MB" in online.stderr, online.stderr
    assert hub.asked == {"model.json", "adapter_config.json", *own}
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    offline = draw_from_hub(tmp_path)
    assert "Downloading" not in offline.stderr and offline.returncode == 0, offline.stderr
    first, second = (Path(each.stdout.strip()) for each in (online, offline))
    assert first != second and first.read_bytes() == second.read_bytes()


@pytest.mark.slow
def test_pickles_are_refused_before_they_are_downloaded(hub, tmp_path):
    index = {"_class_name": "FluxPipeline", "vae": ["diffusers", "AutoencoderKL"]}
    hub.files = {"model_index.json": json.dumps(index).encode()}
    hub.files["vae/diffusion_pytorch_model.bin"] = b"large"
    assert "only as pickles" in draw_from_hub(tmp_path).stderr
    assert hub.asked == {"model.json", "adapter_config.json", "model_index.json"}


@pytest.mark.parametrize("typed", ["runs/mien", "runs/a/b", "mine", "./lab/mine", "我的/模型"])
def test_a_mistyped_folder_is_not_looked_for_on_the_hub(typed, cli, tmp_path, monkeypatch):
    (tmp_path / "runs").mkdir()
    monkeypatch.chdir(tmp_path)
    assert "does not exist. Give" in cli("caption", typed, *make_photos(tmp_path, ["a.png"]))[2]
