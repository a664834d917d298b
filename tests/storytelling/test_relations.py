"""What the relation predictor learns from, and what its recall is set beside."""

from collections import Counter
from pathlib import Path

import pytest
import torch

from tuwen import UserError
from tuwen.data.records import Record, split_by_name
from tuwen.storytelling.graph_batches import GraphCollator
from tuwen.storytelling.knowledge.frequency import FrequencyBaseline
from tuwen.storytelling.knowledge.recall import recall_ceiling, relation_recall
from tuwen.storytelling.scene import WHOLE_PHOTO, Region, Relation, Scene
from tuwen.storytelling.stages import with_every_split

OBJECTS, PREDICATES = ["person", "horse", "cup", "kite"], ["feed", "ride", "hold"]


def person_with(thing, *predicates):
    regions = [Region("person", WHOLE_PHOTO), Region(thing, WHOLE_PHOTO)]
    return Scene("", regions, [Relation(0, predicate, 1) for predicate in predicates])


@pytest.fixture
def baseline():
    horses = [person_with("horse", "feed", "ride"), person_with("horse", "ride")]
    return FrequencyBaseline.counted(
        [*horses, *[person_with("cup", "hold")] * 3], OBJECTS, PREDICATES
    )


def recall(predictor, scene, k=1):
    return relation_recall(predictor, [(scene, None)], ks=[k])[f"predcls_recall@{k}"]


def test_the_baseline_answers_the_commonest_predicate_for_the_two_classes(baseline):
    assert recall(baseline, person_with("horse", "ride")) == 100
    assert recall(baseline, person_with("horse", "hold"), k=50) == 0
    assert recall(baseline, person_with("horse", "ride", "feed"), k=50) == 50


def test_classes_that_never_met_get_the_commonest_predicate_of_all(baseline):
    assert recall(baseline, person_with("kite", "hold")) == 100


def test_the_baseline_can_take_its_classes_from_a_classifier(baseline):
    class SeesACup:
        def predict(self, regions, vectors):
            return torch.eye(4)[[0, 2]], None

    baseline.classifier = SeesACup()
    found = relation_recall(baseline, [(person_with("horse", "hold"), None)], ks=[1])
    assert found == {"predcls_recall@1": 100, "sgcls_recall@1": 0}


def test_a_pair_with_several_predicates_lowers_the_ceiling():
    assert recall_ceiling([person_with("horse", "feed", "ride"), person_with("cup", "hold")]) == 75


@pytest.mark.parametrize("predicates", [("feed", "hold"), ("hold", "feed")])
def test_a_pairs_predicates_share_its_target_in_any_order(predicates):
    collate = GraphCollator(lambda keys: torch.zeros(len(keys), 1), OBJECTS, PREDICATES)
    batch = collate([person_with("horse", *predicates)])
    assert batch.predicates.tolist() == [[0, 0.5, 0, 0.5], [1, 0, 0, 0]]


def records(*splits):
    return [Record(f"{n}.jpg", Path(), (), split) for n, split in enumerate(splits)]


def test_given_splits_are_kept_and_a_missing_one_comes_from_training():
    assert with_every_split(given := records("test", "val", "train")) == given
    assert with_every_split(plain := records(*[None] * 50)) == split_by_name(plain, 0.1, 0.1)
    divided = with_every_split(records("test", *["train"] * 50))
    assert [record.name for record in divided if record.split == "test"] == ["0.jpg"]
    assert 0 < Counter(record.split for record in divided)["val"] < 12
    with pytest.raises(UserError, match="no photo with relations in the train split"):
        with_every_split(records("test", "test"))
