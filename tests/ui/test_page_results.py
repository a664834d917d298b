"""Each request's pictures are its own, in a headless browser."""

import errno
import io
import shutil

import numpy as np
import pytest
from helpers import make_photos
from PIL import Image
from playwright.sync_api import expect

import tuwen
from tuwen.captioning.pipeline import Caption, Explanation
from tuwen.storage.model_folder import SHIPPED_MODELS
from tuwen.ui.page import serving
from tuwen.ui.registry import ModelRegistry

pytestmark = pytest.mark.slow

expect.set_options(timeout=60_000)

LONG = "this small bird has a short pointed beak and a long tail and its belly is "


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("no_runs"))
        with serving(None, device="cpu") as address:
            yield address


def open_tab(page, address):
    page.goto(address)
    page.get_by_role("tab", name="Draw from text").click()
    return page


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
    page.get_by_role("img", name="Seed 0").click()
    page.locator("#pictures .preview").get_by_label("Download", exact=True).click()


def test_another_last_word_shows_other_pictures(page, address):
    first = draw(open_tab(page, address), f"{LONG} red")
    before = first.get_attribute("src")
    ask(page, f"{LONG} blue")
    expect(first).not_to_have_attribute("src", before)
    shown = Image.open(io.BytesIO(page.request.get(first.get_attribute("src")).body()))
    assert np.array_equal(shown, expected(f"{LONG} blue"))


def test_a_draw_in_another_tab_does_not_spoil_save(page, address):
    page.route("**/gradio_api/file=**", lambda route: route.continue_())  # so nothing is cached
    draw(open_tab(page, address), "a red bird")
    draw(open_tab(page.context.new_page(), address), "a blue bird")
    with page.expect_download() as saved:
        save(page)
    assert np.array_equal(Image.open(saved.value.path()), expected("a red bird"))


def test_the_oldest_pictures_go_and_save_says_so(page, address, monkeypatch):
    monkeypatch.setattr("tuwen.ui.results.KEPT_BYTES", 1000)
    downloads = []
    page.on("download", lambda download: downloads.append(download))
    old = draw(open_tab(page, address), "a red bird").get_attribute("src")
    new = draw(open_tab(page.context.new_page(), address), "a blue bird").get_attribute("src")
    assert [page.request.get(each).ok for each in (old, new)] == [False, True]
    save(page)
    expect(page.locator("#notice")).to_contain_text("no longer on the server")
    assert downloads == []


def test_a_full_disk_is_explained_and_no_earlier_picture_stays(page, address, monkeypatch):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    draw(open_tab(page, address), "a red bird")
    monkeypatch.setattr(Image.Image, "save", fail)
    ask(page, "a blue bird")
    expect(page.get_by_text("disk is full")).to_be_visible()
    expect(page.locator("#pictures img")).to_have_count(0)


def test_the_words_that_were_cut_are_named(page, address):
    draw(open_tab(page, address), f"{'red bird ' * 25} blue wings")
    expect(page.get_by_text("were cut: blue, wings")).to_be_visible()


def test_a_photo_has_its_own_address_in_each_tab_and_leaves_with_a_failure(
    page, address, tmp_path, monkeypatch
):
    class Captioner:
        def explain(self, photo):
            return Explanation(Caption("a photo", [], 0), None, None, None)

    monkeypatch.setattr(ModelRegistry, "open", lambda *_: Captioner())
    (photo,), addresses = make_photos(tmp_path, ["dog.jpg"]), set()
    for tab in (page.context.new_page(), page):
        tab.goto(address)
        tab.get_by_role("tabpanel").locator("input[type=file]").first.set_input_files(photo)
        addresses.add(tab.locator("#photo img").get_attribute("src"))
    assert len(addresses) == 2 and all(each.endswith("/dog.png") for each in addresses)
    (broken := tmp_path / "broken.jpg").write_text("no picture")
    page.get_by_role("tabpanel").locator("input[type=file]").first.set_input_files(broken)
    expect(page.get_by_label("Captions")).to_have_value("")
    expect(page.locator("#photo img")).to_have_count(0)


def test_two_models_with_one_folder_name_are_both_offered(tmp_path):
    more = [str(shutil.copytree(SHIPPED_MODELS["birds"], tmp_path / n / "model")) for n in "ab"]
    (tmp_path / "runs").mkdir()
    assert [*ModelRegistry(tmp_path / "runs", more=more).folders["painter"].values()] == more
