"""A model is not scored on what it trained on."""

import json
import shutil

import pytest
from helpers import (
    compose,
    copy_photo,
    instantiated,
    make_scenes,
    own_trainer,
    read_json,
    run_training,
    write,
)

import tuwen
from datamodules.base import CaptionDataModule
from datamodules.demo import DemoDataModule
from tuwen import UserError
from tuwen.captioning.ensemble import Ensemble
from tuwen.data.held_out import held_out
from tuwen.data.records import Record
from tuwen.data.shapes import generate_shapes
from tuwen.data.training_photos import NONE, TrainingPhotos
from tuwen.experiment.building import build
from tuwen.storage.model_folder import SHIPPED_MODELS

QUIET = ["scoring.tokenizer=space", "scoring.meteor=false"]


def folder_of(root, seen):
    """Its test split has three new photos, and `seen` of the demo's training photos, renamed."""
    rows = [(p.name, s) for s in ("train", "val", "test") for p in new_photos(root, s)]
    for n in range(seen):
        shutil.copy(generate_shapes(400) / f"{n:05}.png", root / f"renamed{n}.png")
        rows.append((f"renamed{n}.png", "test"))
    lines = "".join(f"{name},a red circle {n},{split}\n" for n, (name, split) in enumerate(rows))
    write(root / "captions.csv", f"image,caption,split\n{lines}")
    return ["data=folder", f"data.root={root}"]


def new_photos(root, split):
    return make_scenes(root, [f"{split}{n}.png" for n in range(3)], seed=len(split))


def test_evaluation_is_refused_with_the_count_and_can_score_the_rest(english_run, tmp_path, cli):
    command = ["evaluate", english_run, *folder_of(tmp_path, 2), *QUIET, "--json"]
    status, _, message = cli(*command)
    assert status == 1 and "2 of the 5 photos" in message
    assert "data.seen_photos=skip scores the other 3" in message
    protocol = json.loads(cli(*command, "data.seen_photos=skip")[1])["protocol"]
    assert (protocol["photos"], protocol["seen_photos_skipped"]) == (3, 2)
    protocol = json.loads(cli(*command, "data.seen_photos=score")[1])["protocol"]
    assert (protocol["photos"], protocol["seen_photos_scored"]) == (5, 2)


def test_a_run_is_refused_before_it_trains_on_a_copy_of_a_test_photo(tmp_path):
    data = folder_of(tmp_path, 0)
    copy_photo(tmp_path / "train0.png", tmp_path / "test0.png")
    with pytest.raises(UserError, match="would train on 1 of the 3 photos of the test split"):
        run_training(tmp_path / "run", *data)
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_fine_tuned_model_answers_for_the_photos_of_its_start(english_run, tmp_path, cli):
    settings = [*folder_of(tmp_path, 2), f"init_from={english_run}", "preset=demo"]
    with pytest.raises(UserError, match="2 of the 5 photos"):
        run_training(tmp_path / "run", *settings)
    metrics = run_training(tmp_path / "run", *settings, "data.seen_photos=skip")
    assert metrics["protocol"]["test"]["photos"] == 3
    own, inherited = (TrainingPhotos.read(run / "model") for run in (tmp_path / "run", english_run))
    assert own.is_complete and own.hashes > inherited.hashes and len(own.hashes) == 320 + 3


def test_an_official_split_keeps_its_own_copies_and_no_others(tmp_path):
    photos = make_scenes(tmp_path, ["a.png", "b.png", "c.png"])

    class Published(CaptionDataModule):
        has_official_split = True

        def read(self):
            copy = copy_photo(photos[0], tmp_path / "copy.jpg")
            splits = zip([*photos, copy], ["train", "test", "test", "test"], strict=True)
            return [Record(path.name, path, ("x",), split) for path, split in splits]

    (data := Published()).photos_of(["train", "test"])
    scored = held_out(Published(), data.training_photos())
    assert len(scored.photos_of(["test"])["test"]) == 3
    assert scored.protocol("test")["copies_of_training_photos"] == 1
    with pytest.raises(UserError, match="2 of the 4 photos of the all split"):
        held_out(Published(), data.training_photos()).photos_of(["all"])
    (own := Published()).has_official_split = CaptionDataModule.has_official_split
    with pytest.raises(UserError, match=r"1 of the 3 photos.*\n  copy.jpg\n"):
        held_out(own, data.training_photos()).photos_of(["test"])
    on_test_too = data.training_photos() | TrainingPhotos.of(
        data.identify(data.checked.records["test"][:1])
    )
    with pytest.raises(UserError, match=r"1 of the 3 photos.*\n  b.png\n"):
        held_out(Published(), on_test_too).photos_of(["test"])


def vist(root, splits):
    for split, stories in splits.items():
        ids = [(story, order) for story in stories for order in range(2)]
        annotations = [
            [
                {"photo_flickr_id": f"{story}{order}", "text": "we went .", "story_id": story}
                | {"worker_arranged_photo_order": order, "album_id": story}
            ]
            for story, order in ids
        ]
        write(root / f"sis/{split}.story-in-sequence.json", {"annotations": annotations})
    return build("data", compose("data=vist", f"data.root={root}").data)


def test_stories_without_photos_are_known_by_their_ids(tmp_path):
    regrouped = vist(tmp_path / "a", {"train": [1, 2], "val": [3], "test": [4]})
    regrouped.stories_of(needs_photos=False)
    official = vist(tmp_path / "b", {"train": [5], "val": [6], "test": [2, 3, 4]})
    with pytest.raises(UserError, match="1 of the 3 photo sequences"):
        held_out(official, regrouped.training_photos()).stories_of(["test"], False)


def test_an_older_folder_takes_the_list_from_its_run_or_is_unknown(english_run, tmp_path, cli):
    run, data = shutil.copytree(english_run, tmp_path / "run"), folder_of(tmp_path, 2)
    (run / "model/training_photos.json").unlink()
    assert "2 of the 5 photos" in cli("evaluate", run, *data, *QUIET)[2]
    alone = shutil.move(run / "model", tmp_path / "alone")
    scores = json.loads(cli("evaluate", alone, *data, *QUIET, "--json")[1])
    assert scores["protocol"]["training_photos"] == "unknown"


def test_an_ensemble_has_its_members_photos(english_run, tmp_path):
    Ensemble([tuwen.load(english_run), tuwen.load(english_run)]).save(tmp_path / "both")
    assert TrainingPhotos.read(tmp_path / "both") == TrainingPhotos.read(english_run / "model")


def test_the_list_survives_a_checkpoint_under_a_plain_trainer(tmp_path):
    module, data = instantiated()
    (trainer := own_trainer(max_steps=1, limit_val_batches=0)).fit(module, datamodule=data)
    trainer.save_checkpoint(tmp_path / "last.ckpt")
    restored = type(module).load_from_checkpoint(tmp_path / "last.ckpt")
    restored.export(tmp_path / "model")
    assert len(read_json(tmp_path / "model/training_photos.json")["hashes"]) == 32
    other = build("data", compose(*folder_of(tmp_path, 2)).data)
    with pytest.raises(UserError, match="2 of the 5 photos"):
        own_trainer().test(restored, datamodule=other)


def test_scoring_the_training_photos_on_purpose_says_so():
    scored = held_out(DemoDataModule(photos=20, overfit=True), NONE, trains_here=True)
    assert len(scored.photos_of()["test"]) == scored.protocol("test")["copies_of_training_photos"]


@pytest.mark.parametrize(
    ("name", "photos"),
    [("en", 5999), ("zh_flickr8k", 5999), ("everyday", 476), ("birds", 4939), ("vist", 6462)],
)
def test_a_shipped_model_lists_its_photos(name, photos):
    """Two of Flickr8k's 6,000 training photos are the same."""
    listed = TrainingPhotos.read(SHIPPED_MODELS[name])
    assert listed.is_complete and len(listed.ids or listed.hashes) == photos
