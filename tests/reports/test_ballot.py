import json
import re

import pytest
from helpers import clipped, make_photos, write

pytestmark = pytest.mark.slow


@pytest.fixture(params=["caption", "story"])
def systems(tmp_path, request):
    photos = make_photos(tmp_path, [f"{n}.png" for n in range(8)])
    for name, word in (("secret_one", "<b>red"), ("secret_two", "blue")):
        lines = [
            {"image": str(p), "caption": f"{word} {n}"}
            if request.param == "caption"
            else {"images": [str(p)] * 2, "story": f"{word} {n}"}
            for n, p in enumerate(photos)
        ]
        write(tmp_path / name / "predictions.jsonl", "\n".join(map(json.dumps, lines)))
    return tmp_path / "secret_one", tmp_path / "secret_two/predictions.jsonl"


def cards(page):
    """Each pair's id, its texts' fingerprints, and whether red is on the left."""
    found = re.findall(
        r'(?s)data-pair="(\w+)" data-texts="(\w+) (\w+)".*?Left</b><br>(.*?)</p>', page
    )
    return [(pair, [left, right], "red" in text) for pair, left, right, text in found]


def test_a_ballot_is_blind_shuffled_and_self_contained(cli, systems, tmp_path):
    out = tmp_path / "ballot.html"
    assert cli("compare", *systems, "--ballot", "--count", 6, "--out", out)[0] == 0
    page = out.read_text("utf-8")
    assert sorted(red_is_left for *_, red_is_left in cards(page)) == [False] * 3 + [True] * 3
    assert not any(part in page for part in ("secret", "<b>red", "http", str(tmp_path)))
    assert "exists already" in cli("compare", *systems, "--ballot", "--out", out)[2]


def test_answers_are_tallied_for_the_right_system(cli, systems, tmp_path):
    cli("compare", *systems, "--ballot", "--out", tmp_path / "ballot.html")
    answers = [
        {
            "pair": pair,
            "texts": texts,
            "choices": {
                "relevance": texts[not red_is_left],
                "logic": texts[0],
                "richness": "neither",
            },
        }
        for pair, texts, red_is_left in cards((tmp_path / "ballot.html").read_text("utf-8"))
    ]
    files = [
        write(tmp_path / f"{j}.json", {"format_version": 1, "judge": j, "answers": answers})
        for j in "xy"
    ]
    assert json.loads(cli("compare", *systems, "--tally", *files, "--json")[1]) == {
        "judges": 2,
        "pairs": 8,
        "identical": 0,
        "relevance": {"a": 16, "b": 0, "neither": 0},
        "logic": {"a": 8, "b": 8, "neither": 0},
        "richness": {"a": 0, "b": 0, "neither": 16},
    }
    assert (
        "| relevance | 0.0% | 100.0% | 0.0% | 8 |"
        in cli("compare", *systems[::-1], "--tally", files[0])[1]
    )
    assert "other outputs" in cli("compare", systems[0], systems[0], "--tally", files[0])[2]


def begin(page, ballot, judge):
    page.goto(ballot.as_uri())
    page.get_by_label("Your name").fill(judge)
    page.get_by_role("button", name="Start").click()
    return page.get_by_role("radio")


@pytest.fixture
def ballot(cli, systems, tmp_path):
    cli("compare", *systems, "--ballot", "--count", 2, "--out", tmp_path / "ballot.html")
    return tmp_path / "ballot.html"


def test_no_tab_loses_an_answer_and_no_judge_inherits_one(page, ballot):
    other = page.context.new_page()
    here, there = begin(page, ballot, "a"), begin(other, ballot, "a")
    here.nth(0).check()
    there.nth(4).check()
    begin(page, ballot, "b")
    assert page.locator("#progress").inner_text() == "b: 0 of 6 answered"
    radios = begin(page, ballot, "A")
    assert [n for n, radio in enumerate(radios.all()) if radio.is_checked()] == [0, 4]
    page.get_by_role("button", name="Change judge").click()
    assert page.get_by_label("Your name").input_value() == ""


@pytest.mark.parametrize("width", [1280, 390])
def test_a_photo_can_be_enlarged(page, ballot, width):
    page.set_viewport_size({"width": width, "height": 800})
    begin(page, ballot, "a")
    photos, enlarged = page.locator("section").last.locator("img"), page.locator("dialog img")
    is_story = photos.count() > 1
    assert is_story or photos.first.bounding_box()["height"] > 280
    for close in (
        page.get_by_role("button", name="Close").click,
        lambda: page.keyboard.press("Escape"),
    ):
        photos.last.click()
        assert enlarged.get_attribute("src") == photos.last.get_attribute("src")
        assert enlarged.bounding_box() == {"x": 0, "y": 0, "width": width, "height": 800}
        assert enlarged.evaluate("photo => photo.naturalWidth") == (480 if is_story else 960)
        close()
        assert not enlarged.is_visible()


@pytest.mark.parametrize("width", [1280, 390])
def test_a_judge_returns_to_the_first_open_question(page, ballot, width):
    page.set_viewport_size({"width": width, "height": 600})
    radios = begin(page, ballot, "a")
    for question in (0, 1, 2, 3, 5):
        radios.nth(3 * question).check()
    for come_back in (page.reload, lambda: begin(page, ballot, "a")):
        page.evaluate("scrollTo(0, 0)")
        come_back()
        assert page.locator("#progress").inner_text() == "a: 5 of 6 answered"
        assert radios.nth(3 * 4).evaluate("radio => radio == document.activeElement")
        question, bar = (
            page.locator("fieldset").nth(4).bounding_box(),
            page.locator("#save").bounding_box(),
        )
        assert 0 <= question["y"] <= bar["y"] - question["height"]
    page.get_by_role("button", name="Change judge").click()
    page.reload()
    assert page.get_by_label("Your name").is_visible()


def test_a_half_done_ballot_warns_and_is_tallied(page, ballot, cli, systems, tmp_path):
    page.set_viewport_size({"width": 390, "height": 700})
    begin(page, ballot, "a").nth(2).check()
    warnings = []
    page.on("dialog", lambda dialog: (warnings.append(dialog.message), dialog.accept()))
    with page.expect_download() as saved:
        page.get_by_role("button", name="Save answers").click()
    assert warnings == ["5 of 6 questions have no answer. Save anyway?"]
    found = json.loads(cli("compare", *systems, "--tally", saved.value.path(), "--json")[1])
    assert found["relevance"] == {"a": 0, "b": 0, "neither": 1}
    assert clipped(page, "html") == []


def test_coco_and_csv_files_are_paired_and_identical_texts_counted_apart(cli, tmp_path):
    names = [
        photo.name for photo in make_photos(tmp_path / "p", [f"{n:012}.jpg" for n in range(5)])
    ]
    a = write(tmp_path / "a.json", [{"image_id": n, "caption": f"red {n}"} for n in range(5)])
    rows = [f"{name};{'red ' if n < 3 else 'blue'} {n}" for n, name in enumerate(names)]
    b = write(tmp_path / "b.csv", "\n".join(["Image;Caption", *rows[::-1]]))
    command = ["compare", a, b, "--ballot", "--out", tmp_path / "ballot.html"]
    assert "--photos" in cli(*command)[2]
    assert "3 of 5 pairs have identical texts" in cli(*command, "--photos", tmp_path / "p")[2]
    answers = [
        {"pair": pair, "texts": texts, "choices": {"logic": texts[not red_is_left]}}
        for pair, texts, red_is_left in cards((tmp_path / "ballot.html").read_text("utf-8"))
    ]
    file = write(tmp_path / "x.json", {"format_version": 1, "judge": "x", "answers": answers})
    found = json.loads(cli("compare", b, a, "--tally", file, "--json")[1])
    assert (found["identical"], found["logic"]) == (3, {"a": 0, "b": 2, "neither": 0})
