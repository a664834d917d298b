"""Adding photos, waiting and reading results, in a headless browser. The models are fakes."""

import re
import threading

import pytest
import torch
from browsing import PHONE, drop, names_shown, open_tab, press, shows, thumbnails, upload
from helpers import clipped, make_photos, make_scenes, write
from PIL import Image
from playwright.sync_api import expect

from tuwen.captioning.pipeline import Caption, Explanation
from tuwen.storage.model_hub import download_listener
from tuwen.storytelling.pipeline import Story
from tuwen.ui.page import serving
from tuwen.ui.registry import ModelRegistry
from tuwen.ui.tabs import MAX_MEGABYTES

pytestmark = pytest.mark.slow

MARKUP = "<img src=x>${1+1}`"


class Fake:
    """It answers with its photos' names. Once it is held, each answer waits for a `release`."""

    def __init__(self):
        self.asked, self.turns, self.ending = [], None, ""

    def hold(self):
        self.turns = threading.Semaphore(0)

    def wait(self):
        if self.turns:
            self.turns.acquire(timeout=60)

    def explain(self, photo):
        self.asked.append(photo.name)
        self.wait()
        words = [photo.name, *self.ending.split()]
        attention, sentinel = torch.eye(len(words), 49), [0.25] * len(words)
        return Explanation(Caption(" ".join(words), words, 0), attention, sentinel, ["狗"])

    def story(self, photos, seed):
        self.wait()
        return Story([photo.name + self.ending for photo in photos], [])


@pytest.fixture
def model(monkeypatch):
    fake = Fake()
    monkeypatch.setattr(ModelRegistry, "open", lambda *_: fake)
    yield fake
    if fake.turns:
        fake.turns.release(9)


@pytest.fixture(scope="class")
def address(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("no_runs"))
        with serving(None, request.cls.language) as address:
            yield address


def wait_until(page, condition):
    while not condition():
        page.wait_for_timeout(50)


class TestInEnglish:
    language = "en"

    def test_everyday_is_chosen_and_each_model_has_its_line(self, page, address):
        open_tab(page, address)
        expect(page.get_by_role("checkbox", checked=True)).to_have_accessible_name(
            re.compile("^everyday Any photo")
        )
        expect(page.get_by_text("People, dogs and outdoor scenes")).to_be_visible()
        expect(prompt := page.get_by_label("Prompt")).to_be_visible()
        page.get_by_role("checkbox", name="everyday Any").uncheck()
        expect(prompt).to_be_hidden()
        page.get_by_role("checkbox", name="everyday Any").check()
        expect(prompt).to_be_visible()

    def test_photos_join_an_album_wherever_they_are_dropped(self, page, address, model, tmp_path):
        names = ["b.png", "a.png", "c.png", "2024/a.png"]
        first, second, third, fourth = album = make_photos(tmp_path, names)
        drop(open_tab(page, address, "storyteller"), first)
        drop(page, second, on=".picker img")
        drop(page, write(tmp_path / "notes.jpg", "no picture"), third, on="#story")
        expect(page.locator("#notice")).to_contain_text("notes.jpg cannot be used: it is not a")
        upload(page, fourth)
        expect(thumbnails(page)).to_have_count(4)
        page.get_by_role("tab").first.click()
        expect(page.locator("#captioner")).to_be_visible()
        assert names_shown(page) == []
        page.get_by_role("tab", name="Tell a story").click()
        press(page)
        expect(page.get_by_role("textbox", name="Story")).to_have_value("b.png a.png c.png a.png")
        for shown in (thumbnails(page), page.locator("#scenes img")):
            assert all(shows(*pair) for pair in zip(shown.all(), album, strict=True))

    def test_an_album_is_put_in_order_on_a_phone(self, page, address, model, tmp_path):
        page.set_viewport_size(PHONE)
        upload(
            open_tab(page, address, "storyteller"),
            make_photos(tmp_path, [*map("{}.png".format, "abcd")]),
        )
        expect(thumbnails(page)).to_have_count(4)
        earlier, later = (
            page.get_by_role("button", name=f"Move {to}") for to in ("earlier", "later")
        )
        expect(earlier.first).to_be_disabled()
        expect(later.last).to_be_disabled()
        assert min(earlier.last.bounding_box()[side] for side in ("width", "height")) >= 40
        earlier.last.click()
        page.keyboard.press("Enter")  # the button has kept the focus
        later.first.click()
        assert names_shown(page) == ["d.png", "a.png", "b.png", "c.png"]
        page.get_by_role("button", name="Remove", exact=True).nth(2).click()
        expect(page.locator(".picker .number")).to_have_text(["1", "2", "3"])
        press(page)
        expect(page.get_by_role("textbox", name="Story")).to_have_value("d.png a.png c.png")
        page.get_by_role("button", name="Remove all").click()
        press(page)
        expect(page.locator("#notice")).to_contain_text("Add a photo first")
        expect(page.locator("#scenes img")).to_have_count(0)

    @pytest.mark.parametrize(
        "window", [{"width": 1280, "height": 700}, PHONE], ids=["desk", "phone"]
    )
    def test_a_long_story_shows_progress_and_then_is_whole_and_in_view(
        self, page, address, model, tmp_path, monkeypatch, window
    ):
        def download(*_):
            download_listener.get()("lab/large", 813)
            model.wait()
            return model

        monkeypatch.setattr(ModelRegistry, "open", download)
        model.hold()
        model.ending = f" {MARKUP} the whole family walked down to the lake and watched the boats"
        page.set_viewport_size(window)
        album = make_photos(tmp_path, [f"a-long-name-from-a-camera-{n}.png" for n in range(12)])
        upload(open_tab(page, address, "storyteller"), album)
        expect(page.locator("#notice")).to_contain_text("camera-10.png and any after it were not")
        press(page)
        expect(progress := page.locator("#progress")).to_contain_text("lab/large once: 813 MB.")
        model.turns.release()
        expect(progress).to_have_text(re.compile(r"^Telling the story…\s*\d+ s$"))
        expect(progress).to_be_in_viewport(ratio=1)
        model.turns.release()
        expect(sentences := page.locator("#scenes figcaption")).to_have_count(10)
        expect(sentences.first).to_have_text(album[0].name + model.ending)
        expect(page.get_by_role("textbox", name="Story")).to_be_in_viewport()
        expect(page.locator("#bar > :visible, .toast-wrap:visible")).to_have_count(0)
        assert clipped(page, "#scenes figcaption, #story textarea, html") == []

    def test_a_replaced_photo_shows_progress_until_its_own_caption(
        self, page, address, model, tmp_path
    ):
        model.hold()
        first, second, third = make_photos(tmp_path, ["first.png", "second.png", "third.png"])
        drop(open_tab(page, address), first)
        wait_until(page, lambda: model.asked)
        for photo in (second, third):
            drop(page, photo, on=".picker img")
            expect(thumbnails(page)).to_have_attribute("alt", photo.name)
        model.turns.release()
        wait_until(page, lambda: len(model.asked) == 2)
        captions, invisible = page.get_by_label("Captions"), "rgba(0, 0, 0, 0)"
        expect(captions).to_have_value("first.png")
        expect(captions).to_have_css("color", invisible)
        expect(page.locator("#progress")).to_contain_text("Captioning")
        model.turns.release()
        expect(captions).to_have_value("third.png")
        expect(captions).not_to_have_css("color", invisible)
        expect(page.locator("#progress")).to_be_hidden()
        assert model.asked == ["first.png", "third.png"] and shows(thumbnails(page), third)

    def test_a_refused_file_leaves_the_photo_on_screen_in_use(self, page, address, model, tmp_path):
        good, other = make_scenes(tmp_path, ["good.jpg", "other.jpg"])
        (half := tmp_path / "half.jpg").write_bytes(good.read_bytes()[:2000])
        refused = {
            half: "half.jpg cannot be used: it is damaged",
            write(tmp_path / "empty.jpg", ""): "empty.jpg cannot be used: it is empty",
            write(tmp_path / "huge.jpg", "x" * (MAX_MEGABYTES + 2) * 10**6): "huge.jpg is over 25",
            make_photos(tmp_path / "holiday", ["a.png"])[0].parent: "holiday is a folder",
        }
        drop(open_tab(page, address), good, other)
        expect(notice := page.locator("#notice")).to_contain_text("one photo at a time")
        for file, message in refused.items():
            drop(page, file)
            expect(notice).to_contain_text(message)
        expect(page.get_by_label("Captions")).to_have_value("good.jpg")
        model.ending = "again"
        press(page)
        expect(page.get_by_label("Captions")).to_have_value("good.jpg again")
        expect(notice).to_be_hidden()
        assert names_shown(page) == ["good.jpg"]

    def test_attention_is_readable_on_a_phone_and_can_be_saved(
        self, page, address, model, tmp_path
    ):
        Image.new("RGB", (6000, 10), "red").save(photo := tmp_path / "thin.png")
        model.ending = "a <b>brown</b> dog is sitting in the grass"
        page.set_viewport_size(PHONE)
        upload(open_tab(page, address), photo)
        words = page.locator("#attention figcaption > :first-child")
        expect(words).to_have_text(["thin.png", *model.ending.split()])
        expect(words.first).to_have_css("font-size", "16px")
        expect(page.get_by_label("Captions")).to_be_in_viewport()
        assert clipped(page, "#attention figcaption, html") == []
        with page.expect_download() as saved:
            page.get_by_role("link", name="Save").click()
        assert saved.value.suggested_filename == "thin-attention.png"
        assert Image.open(saved.value.path()).width > 1000

    @pytest.mark.parametrize("size", [(32, 32), (1536, 1024)])
    def test_a_picture_of_any_size_fits_a_phone_and_has_a_save_button(
        self, page, address, model, size
    ):
        picture = Image.new("RGB", size, "red")
        picture.info = {"prompt": "红色", "seed": 0}
        model.words, model.unread_words = lambda _: [("红色", True)], lambda _: []
        model.draw = lambda *_, **__: [picture]
        page.set_viewport_size(PHONE)
        open_tab(page, address, "painter").get_by_label("What to draw").fill("红色")
        press(page)
        expect(shown := page.locator("#pictures img")).to_have_js_property("naturalWidth", size[0])
        box = shown.bounding_box()
        assert box["width"] >= 128 and clipped(page, "html") == []
        assert box["width"] / box["height"] == pytest.approx(size[0] / size[1], rel=0.02)
        expect(save := page.get_by_role("link", name="Save")).to_be_in_viewport()
        with page.expect_download() as saved:
            save.click()
        assert Image.open(saved.value.path()).size == size


def english_on(page):
    """The Latin words that a visitor can read, other than names."""
    names = {"tuwen", "ui", "MB", "JPEG", "PNG", "CPU", *ModelRegistry().folders["captioner"]}
    names |= {*ModelRegistry().folders["storyteller"], *ModelRegistry().folders["painter"]}
    tips = page.locator("[title]:visible").evaluate_all("all => all.map(each => each.title)")
    text = " ".join([page.locator("body").inner_text(), *tips])
    return set(re.findall(r"(?<![.\w])[A-Za-z]\w+", text, re.ASCII)) - names


class TestInChinese:
    language = "zh"

    def test_work_results_and_faults_are_in_chinese(self, page, address, model, tmp_path):
        (photo,) = make_photos(tmp_path, ["照片.png"])
        open_tab(page, address)
        expect(page.get_by_role("checkbox", checked=True)).to_have_accessible_name(
            re.compile("^zh ")
        )
        expect(page.locator("html")).to_have_attribute("lang", "zh")
        upload(page, write(tmp_path / "笔记.jpg", "no picture"))
        expect(page.locator("#notice")).to_contain_text("无法使用 笔记.jpg：不是图片")
        model.hold()
        upload(page, photo)
        expect(page.locator("#progress")).to_contain_text("正在生成描述")
        assert english_on(page) == set()
        model.turns.release()
        expect(page.locator("#attention")).to_contain_text("预测的标签：狗")
        assert english_on(page) == set()
        model.explain = lambda _: 1 / 0
        press(page)
        expect(page.locator("#notice")).to_contain_text("出现意外错误")
        expect(page.get_by_label("描述", exact=True)).to_have_value("")
        assert english_on(page) == set()

        page.get_by_role("tab").nth(1).click()
        expect(page.get_by_text("vist（仅英文）")).to_be_visible()
        model.story = lambda *_: Story(["很长"], [], cut=[0])
        upload(page, photo)
        expect(thumbnails(page)).to_have_count(1)
        press(page)
        expect(page.locator("#scenes figcaption")).to_have_text("很长［已截断］")
        assert english_on(page) == set()

    def test_examples_are_offered_and_gradios_own_errors_are_replaced(self, page, address):
        open_tab(page, address, "painter").get_by_role("button", name="一只红色的小鸟").click()
        expect(page.get_by_label("画什么")).to_have_value("一只红色的小鸟")
        page.route("**/queue/join*", lambda route: route.fulfill(status=503, json={}))
        press(page)
        expect(page.locator("#notice")).to_contain_text("出现意外错误")
        expect(page.locator("#progress")).to_be_hidden()
        assert english_on(page) == set()

    def test_a_connection_that_is_lost_during_work_is_explained(
        self, page, address, model, tmp_path
    ):
        upload(open_tab(page, address), make_photos(tmp_path, ["照片.png"]))
        expect(page.get_by_label("描述", exact=True)).to_have_value("照片.png")
        page.route(re.compile("/queue/data|/app_id"), lambda route: route.abort())
        press(page)
        expect(page.locator(".toast-body.error")).to_be_attached()  # Gradio's, in English
        expect(page.locator("#bar > :visible")).to_have_text([re.compile("^服务器没有响应")])
        assert english_on(page) == set()
