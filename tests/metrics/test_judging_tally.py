import pytest
from helpers import make_photos, write

from tuwen import UserError
from tuwen.metrics.judging import Pair, tally
from tuwen.reports.ballot import tally_sheet
from tuwen.storage.stages import fingerprint

PAIRS = [Pair(f"{n}.jpg", [], (f"red {n}", f"blue {n}")) for n in range(4)]


@pytest.fixture
def saved(tmp_path):
    def save(judge, ballot, sides):
        """`sides` has a letter for each pair: the system that is preferred, or - for no answer."""
        answers = [
            {
                "pair": fingerprint(pair.id),
                "texts": [*map(fingerprint, pair.texts)],
                "choices": {"logic": fingerprint(pair.texts[side == "b"])} if side != "-" else {},
            }
            for pair, side in zip(PAIRS, sides, strict=True)
        ]
        about = {"format_version": 1, "ballot": ballot, "judge": judge, "answers": answers}
        return write(tmp_path / f"{len([*tmp_path.iterdir()])}.json", about)

    return save


@pytest.mark.parametrize("again", ["Ann Lee", "ann lee", " ANN  LEE", "Ａｎｎ\u3000Ｌｅｅ"])
def test_a_judge_who_saves_twice_counts_once(saved, again):
    files = [saved("Ann Lee", "1", "aa--"), saved(again, "1", "aab-"), saved("Bo", "1", "b---")]
    found = tally(PAIRS, files)
    assert (found["judges"], found["repeated"]) == (2, 2)
    assert found["logic"] == {"a": 2, "b": 2, "neither": 0}


def test_a_judge_may_answer_two_ballots(saved):
    found = tally(PAIRS, [saved("Ann", "1", "aa--"), saved("Ann", "2", "--ab")])
    assert (found["judges"], found["logic"]) == (1, {"a": 3, "b": 1, "neither": 0})


def test_a_pair_on_both_ballots_has_one_vote_or_none(saved):
    files = [saved("Ann", "1", "aaa-"), saved("Ann", "2", "-abb")]
    found = tally(PAIRS, files)
    assert found["logic"] == {"a": 2, "b": 1, "neither": 0} and found == tally(PAIRS, files[::-1])
    assert "count once: 1\n" in tally_sheet(found) and "do not count: 1\n" in tally_sheet(found)


def test_a_changed_answer_to_one_ballot_is_not_guessed(saved):
    with pytest.raises(UserError, match="both Ann's answers to one ballot"):
        tally(PAIRS, [saved("Ann", "1", "aa--"), saved("ann", "1", "ab--")])


def test_a_ballot_leaves_out_missing_photos_only_when_asked(cli, tmp_path):
    photos = [*make_photos(tmp_path, ["a.png", "b.png"]), tmp_path / "gone.png"]
    a, b = (write(tmp_path / f"{t}.json", {str(p): [t] for p in photos}) for t in ("red", "blue"))
    command = ["compare", a, b, "--ballot", "--out", tmp_path / "ballot.html"]
    status, _, errors = cli(*command)
    assert status == 1 and "gone.png" in errors and "--subset" in errors
    assert "2 pairs to judge" in cli(*command, "--subset")[2]
