import pytest
from helpers import compose, make_photos, write

from tuwen import UserError
from tuwen.data.caption_files import read_captions
from tuwen.data.stories import group_by_sequence
from tuwen.experiment.building import build
from tuwen.metrics.diversity import diversity
from tuwen.metrics.score_files import score_files
from tuwen.metrics.stories import score_stories


def vist(stories):
    """Each story is its album, its photos' ids and its sentence for all of them."""
    annotations = [
        [
            {
                "story_id": n,
                "album_id": album,
                "photo_flickr_id": photo,
                "worker_arranged_photo_order": order,
                "text": f"{text} {photo} .",
            }
        ]
        for n, (album, photos, text) in enumerate(stories)
        for order, photo in enumerate(photos)
    ]
    return {"annotations": annotations[::-1]}


def dataset(name, root, *overrides):
    return build("data", compose(f"data={name}", f"data.root={root}", *overrides).data)


def test_vist_groups_stories_by_sequence_and_counts_those_it_skips(tmp_path):
    stories = {
        "train": [("A", "21", "x"), ("A", "21", "y"), ("A", "13", "z")],
        "val": [("B", "4", "v")],
        "test": [("C", "5", "t")],
    }
    for split, told in stories.items():
        write(tmp_path / f"sis/{split}.story-in-sequence.json", vist(told))
    make_photos(tmp_path / "images", ["train/1.jpg", "train/2.png", "val/4.jpg", "5.gif"])
    with pytest.raises(UserError, match=r"(?s)3\.jpg.*bad_files=skip"):
        dataset("vist", tmp_path).load_stories()
    data = dataset("vist", tmp_path, "data.bad_files=skip")
    (sequence,) = data.load_stories()["train"]
    assert (sequence.id, sequence.references) == ("2+1", ("x 2 . x 1 .", "y 2 . y 1 ."))
    assert data.story_protocol("train")["skipped_stories"] == 1
    assert len(dataset("vist", tmp_path).load_stories(needs_photos=False)["train"]) == 2
    assert len(data.load()["train"]) == 2  # as captions


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"tier": "story-in-sequence"}, "is a story's sentence"), ({"text": None}, "has no `text`")],
)
def test_what_is_no_description_is_refused(tmp_path, fields, cause):
    entries = [[{"photo_flickr_id": 5, "text": "a dog"} | each] for each in ({}, fields)]
    write(tmp_path / "dii/test.description-in-isolation.json", {"annotations": entries})
    write(tmp_path / "sis/test.story-in-sequence.json", vist([("C", "56", "t")]))
    with pytest.raises(UserError, match=f"annotation 2 {cause}"):
        dataset("vist", tmp_path).read_descriptions()


def test_described_stories_need_no_photos_and_keep_their_albums_references(tmp_path):
    test = [("C", "56", "t"), ("C", "57", "u"), ("D", "65", "w")]
    for split, told in {"train": [("A", "1", "x")], "val": [], "test": test}.items():
        write(tmp_path / f"sis/{split}.story-in-sequence.json", vist(told))
    data = dataset("vist", tmp_path)
    with pytest.raises(UserError, match=r"(?s)no descriptions.*dii/"):
        data.stories_of(["test"], needs_photos=False, needs_descriptions=True)

    def fingerprint_with(texts, needs_descriptions):
        entries = [[{"photo_flickr_id": photo, "text": text}] for photo, text in texts]
        write(tmp_path / "dii/test.description-in-isolation.json", {"annotations": entries})
        (data := dataset("vist", tmp_path)).stories_of(["test"], False, needs_descriptions)
        return data.fingerprint()

    edited, texts = [(5, "a bird"), (6, "a cat")], [(5, "a dog"), (6, "a cat"), (5, "a pup")]
    assert fingerprint_with(edited, False) == fingerprint_with(texts, False)
    assert fingerprint_with(edited, True) != fingerprint_with(texts, True)
    data = dataset("vist", tmp_path)
    first, second = data.stories_of(["test"], False, needs_descriptions=True)["test"]
    assert [photo.captions for photo in first.photos] == [("a dog", "a pup"), ("a cat",)]
    assert (first.album_references, second.album_references) == (("u 5 . u 7 .",), ())
    assert data.story_protocol("test")["descriptions"] == "by people"

    references, told = {"a": ["x y"], "b": ["z w"]}, {"a": "u v", "b": "z w"}
    scores = score_stories(references, told, {"a": "C", "b": "D"}, "space", False, {"C": ["u v"]})
    assert (scores.values["rouge_l"], scores.values["album_rouge_l"]) == (50, 100)


def test_a_folders_stories_follow_their_order_and_an_album_stays_in_one_split(tmp_path):
    make_photos(tmp_path, [f"{n}.png" for n in range(24)])
    rows = [
        f"s{n};10;{n + 12}.png;end;a{n // 2}\ns{n};2.0;{n}.png;start;a{n // 2}\n" for n in range(12)
    ]
    write(tmp_path / "captions.csv", "Story;Order;Image;Sentence;Album\n" + "".join(rows))
    splits = dataset("folder", tmp_path).load_stories()
    every = [sequence for sequences in splits.values() for sequence in sequences]
    assert {sequence.references for sequence in every} == {("start end",)} and len(every) == 12
    assert len({(sequence.album, sequence.split) for sequence in every}) == 6


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("s,1,a.png,x,\ns,1,b.png,x,", "line 3: story s has the order 1 twice"),
        ("s,first,a.png,x,", "not a whole number"),
        (",,a.png,x,", "needs a story and an order"),
        ("s,1,a.png,x,train\ns,2,b.png,x,test", "two splits"),
        ("s,1,a.png,x,train\nt,1,a.png,y,test", "two splits"),
        ("".join(f"s,{n},a.png,x,\n" for n in range(11)), "the limit is 10"),
    ],
)
def test_faults_of_a_folders_stories(tmp_path, rows, message):
    write(tmp_path / "captions.csv", f"story,order,image,caption,split\n{rows}")
    with pytest.raises(UserError, match=message):
        dataset("folder", tmp_path).load_stories()


def test_diversity_counts_no_ngram_across_two_stories():
    values, absent = diversity([list("abcabc"), list("ab")])
    expected = {"distinct1": 300 / 8, "distinct2": 50, "distinct3": 75, "distinct4": 100}
    assert values == expected | {"ttr": 75, "words": 4, "different_words": 2.5, "repetition": 25}
    assert not absent and "distinct2" in diversity([["a"]])[1]


def test_albums_and_sequences_have_their_own_scores_in_any_order():
    references = {"1": ["a dog ran home"], "2": ["the cat sat down"], "3": ["two birds flew off"]}
    candidates = {"1": "the cat sat down", "2": "no no no no", "3": "two birds flew off"}
    albums = {"1": "A", "2": "A", "3": "B"}
    forward, backward = (
        score_stories(dict(order(references.items())), candidates, albums, "space", meteor=False)
        for order in (list, reversed)
    )
    assert forward == backward and forward.protocol["albums"] == 2
    assert (forward.values["bleu1"], forward.values["album_bleu1"]) == pytest.approx(
        (100 / 3, 100), abs=1e-3
    )


def test_anybodys_stories_are_scored_against_vists_file(tmp_path):
    references = write(
        tmp_path / "sis.json", vist([("A", "12", "x"), ("A", "21", "y"), ("B", "3", "z")])
    )
    told = {"1+2": "x 1 . x 2 .", "2+1": "no", "3": "z 3 ."}
    lines = "".join(f'{{"id": "{id}", "story": "{story}"}}\n' for id, story in told.items())
    by_sequence = write(tmp_path / "mine.jsonl", lines)
    by_album = write(tmp_path / "theirs.json", {"A": ["x 1 . x 2 ."], "B": ["z 3 ."]})
    mine, theirs = (
        score_files(references, f, "space", meteor=False, stories=True).values
        for f in (by_sequence, by_album)
    )
    assert (
        mine["album_cider"] == theirs["album_cider"] and "cider" in mine and "cider" not in theirs
    )
    with pytest.raises(UserError, match="--stories"):
        score_files(references, by_sequence)


def test_full_width_digits_name_the_same_story(tmp_path):
    file = write(tmp_path / "a.csv", "story,order,image,caption\n1,1,a,x\n１,２,b,y\n")
    assert [s.id for s in group_by_sequence(read_captions(file), tmp_path)] == ["a+b"]
