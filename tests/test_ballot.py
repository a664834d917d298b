import json
import re

import pytest
from helpers import make_photos, write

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
        "relevance": {"a": 16, "b": 0, "neither": 0},
        "logic": {"a": 8, "b": 8, "neither": 0},
        "richness": {"a": 0, "b": 0, "neither": 16},
    }
    assert (
        "| relevance | 0.0% | 100.0% | 0.0% | 8 |"
        in cli("compare", *systems[::-1], "--tally", files[0])[1]
    )
    assert "both x's" in cli("compare", *systems, "--tally", files[0], files[0])[2]
    assert "other outputs" in cli("compare", systems[0], systems[0], "--tally", files[0])[2]
