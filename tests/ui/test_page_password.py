"""Every server here listens on loopback, whatever it is told, and none is really shared."""

import re
import shutil
from types import SimpleNamespace

import gradio as gr
import pytest
import requests
from playwright.sync_api import expect

from tuwen import UserError
from tuwen.storage.model_folder import SHIPPED_MODELS
from tuwen.ui.page import serving

pytestmark = pytest.mark.slow


@pytest.fixture
def launched(monkeypatch):
    seen, launch = SimpleNamespace(can_share=True), gr.Blocks.launch

    def on_loopback(page, **settings):
        app, local, _ = launch(page, **settings | {"server_name": "127.0.0.1", "share": False})
        return app, local, local if settings["share"] and seen.can_share else None

    monkeypatch.setattr(gr.Blocks, "launch", on_loopback)
    monkeypatch.setenv("no_proxy", "")  # to which serving adds its host
    return seen


@pytest.fixture
def models(tmp_path):
    return shutil.copytree(SHIPPED_MODELS["birds"], tmp_path / "birds")


def printed_login(capsys):
    found = re.search(r"User: (\w+)\nPassword: (\w{20,})\n", capsys.readouterr().err)
    return found and found.groups()


@pytest.mark.parametrize(
    "settings", [{"share": True}, {"host": "0.0.0.0"}, {"host": "[::]"}, {"host": "lab-server"}]
)
def test_a_page_that_others_reach_needs_its_password(launched, models, capsys, settings):
    with serving(models, **settings) as address:
        assert requests.get(f"{address}config").status_code == 401
        user, password = printed_login(capsys)
        assert requests.get(f"{address}config", auth=(user, password[:-1])).status_code == 401
        assert requests.get(f"{address}config", auth=(user, password)).ok


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::1]"])
def test_loopback_needs_none(launched, models, capsys, host):
    with serving(models, host=host) as address:
        assert requests.get(f"{address}config").ok and not printed_login(capsys)


def test_files_and_the_api_are_closed_and_a_password_serves_once(launched, models, capsys):
    with serving(models, share=True):
        earlier = printed_login(capsys)
    with serving(models, share=True) as address:
        login, api = printed_login(capsys), f"{address}gradio_api"
        files, data = {"files": ("a.txt", b"mine")}, {"data": ["birds", "a red bird", 1, 0]}
        (path,) = requests.post(f"{api}/upload", files=files, auth=login).json()
        event = requests.post(f"{api}/call/draw", json=data, auth=login).json()["event_id"]
        for auth in (None, earlier):
            answers = [
                requests.get(address, auth=auth),
                requests.post(f"{api}/upload", files=files, auth=auth),
                requests.post(f"{api}/call/draw", json=data, auth=auth),
                requests.post(f"{api}/cancel", json={}, auth=auth),
                *(
                    requests.get(f"{api}/{route}", auth=auth)
                    for route in (f"file={path}", f"call/draw/{event}", "info", "app_id")
                ),
            ]
            assert {answer.status_code for answer in answers} == {401}
            assert not any("birds" in answer.text for answer in answers)
        assert requests.get(f"{api}/file={path}", auth=login).content == b"mine"
        assert "a-red-bird-seed0.png" in requests.get(f"{api}/call/draw/{event}", auth=login).text


def test_a_browser_with_the_password_draws(launched, models, capsys, browser):
    with serving(models, share=True) as address:
        user, password = printed_login(capsys)
        with browser.new_context(http_credentials={"username": user, "password": password}) as own:
            own.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
            (page := own.new_page()).goto(address, timeout=60_000)
            page.get_by_label("What to draw").fill("a red bird")
            page.get_by_role("button", name="Draw", exact=True).click()
            picture = page.get_by_role("img", name="Seed 0")
            expect(picture).to_have_js_property("naturalWidth", 64, timeout=60_000)


def test_a_share_that_fails_is_an_error(launched, models):
    launched.can_share = False
    with pytest.raises(UserError, match="no public address"), serving(models, share=True):
        pass
