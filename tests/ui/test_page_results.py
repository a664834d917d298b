"""Each request's pictures are its own, in a headless browser."""

import errno
import io
import shutil
from urllib.parse import unquote

import gradio as gr
import numpy as np
import pytest
from browsing import open_tab
from PIL import Image
from playwright.sync_api import expect

import tuwen
from tuwen.storage.model_folder import SHIPPED_MODELS
from tuwen.ui.page import serving
from tuwen.ui.registry import ModelRegistry

pytestmark = pytest.mark.slow

LONG = "this small bird has a short pointed beak and a long tail and its belly is "


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("no_runs"))
        with serving(None, device="cpu") as address:
            yield address


def ask(page, prompt):
    page.get_by_label("What to draw").fill(prompt)
    page.get_by_role("button", name="Draw", exact=True).click()


def draw(page, prompt):
    """Returns the first picture's element."""
    ask(page, prompt)
    expect(first := page.get_by_role("img", name="Seed 0")).to_have_js_property("naturalWidth", 64)
    return first


def expected(prompt):
    return np.array(tuwen.load("birds", "cpu").draw(prompt)[0])


def save(page):
    page.get_by_role("link", name="Save").first.click()


def test_another_last_word_shows_other_pictures(page, address):
    first = draw(open_tab(page, address, "painter"), f"{LONG} red")
    before = first.get_attribute("src")
    ask(page, f"{LONG} blue")
    expect(first).not_to_have_attribute("src", before)
    shown = Image.open(io.BytesIO(page.request.get(address + first.get_attribute("src")).body()))
    assert np.array_equal(shown, expected(f"{LONG} blue"))


def test_a_draw_in_another_tab_does_not_spoil_save(page, address):
    page.route("**/gradio_api/file=**", lambda route: route.continue_())  # so nothing is cached
    draw(open_tab(page, address, "painter"), "a red bird")
    draw(open_tab(page.context.new_page(), address, "painter"), "a blue bird")
    with page.expect_download() as saved:
        save(page)
    assert np.array_equal(Image.open(saved.value.path()), expected("a red bird"))


def test_the_oldest_pictures_go_and_save_says_so(page, address, monkeypatch):
    monkeypatch.setattr("tuwen.ui.results.KEPT_BYTES", 1000)
    downloads = []
    page.on("download", lambda download: downloads.append(download))
    old = draw(open_tab(page, address, "painter"), "a red bird").get_attribute("src")
    new = draw(open_tab(page.context.new_page(), address, "painter"), "a blue bird").get_attribute(
        "src"
    )
    assert [page.request.get(address + each).ok for each in (old, new)] == [False, True]
    save(page)
    expect(page.locator("#notice")).to_contain_text("no longer on the server")
    assert downloads == []


def test_a_full_disk_is_explained_and_no_earlier_picture_stays(page, address, monkeypatch):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    draw(open_tab(page, address, "painter"), "a red bird")
    monkeypatch.setattr(Image.Image, "save", fail)
    ask(page, "a blue bird")
    expect(page.get_by_text("disk is full")).to_be_visible()
    expect(page.locator("#pictures img")).to_have_count(0)


def test_the_words_that_were_cut_are_named(page, address):
    draw(open_tab(page, address, "painter"), f"{'red bird ' * 25} blue wings")
    expect(page.get_by_text("were cut: blue, wings")).to_be_visible()


def test_gradio_knows_each_picture_and_so_deletes_it_by_age(page, address, monkeypatch):
    known, move = [], gr.HTML.async_move_resource_to_block_cache
    monkeypatch.setattr(
        gr.HTML, "async_move_resource_to_block_cache", lambda *a: known.append(a[0]) or move(*a)
    )
    source = draw(open_tab(page, address, "painter"), "a red bird").get_attribute("src")
    assert unquote(source.partition("file=")[2]) in known[0].temp_files


def test_two_models_with_one_folder_name_are_both_offered(tmp_path):
    more = [str(shutil.copytree(SHIPPED_MODELS["birds"], tmp_path / n / "model")) for n in "ab"]
    (tmp_path / "runs").mkdir()
    assert [*ModelRegistry(tmp_path / "runs", more=more).folders["painter"].values()] == more
