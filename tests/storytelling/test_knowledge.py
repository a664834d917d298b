import json

import pytest
import torch
from helpers import make_photos, write
from PIL import Image

from tuwen import UserError
from tuwen.storage.fingerprints import input_fingerprints
from tuwen.storytelling.knowledge.commonsense import KnowledgeGraph, read_triples
from tuwen.storytelling.knowledge.concepts import ConceptTagger, concept_words, described_concepts
from tuwen.storytelling.knowledge.geometry import geometric_relations
from tuwen.storytelling.knowledge.recall import relation_recall
from tuwen.storytelling.knowledge.scene_files import ByPhoto, parse_concepts, parse_graph
from tuwen.storytelling.knowledge.visual_genome import read_scene_graphs
from tuwen.storytelling.scene import Region, Relation, Scene
from tuwen.vision.photos import Crop, load_photo


def statement(subject, predicate, thing):
    box = {"x": 10, "y": 0, "w": 200, "h": 25}
    return {
        "subject": {"object_id": 1, "name": subject, **box},  # v1.2, and half of v1.4
        "predicate": predicate,
        "object": {"object_id": 2, "names": [thing], **box},
    }


@pytest.fixture
def relationships(tmp_path):
    told = [
        ("Dog", "ON", "grass"),
        ("dog", "on ", "grass"),
        ("dog", "on", "grass"),
        ("cats", "in", "box"),
        ("cats", "in", "box"),
        ("cow", "by", "barn"),
    ]
    photos = [{"image_id": n, "relationships": [statement(*each)]} for n, each in enumerate(told)]
    return write(tmp_path / "relationships.json", "\ufeff" + json.dumps(photos))


def test_triples_are_counted_in_lower_case_and_kept_above_the_threshold(relationships):
    assert read_triples([relationships], more_than=1) == [
        ["dog", "on", "grass"],
        ["cats", "in", "box"],
    ]
    assert read_triples([relationships], more_than=2) == [["dog", "on", "grass"]]
    with pytest.raises(UserError, match=r"add nothing.*commonest: 3.*knowledge\.more_than"):
        read_triples([relationships], more_than=3)


def test_half_a_relationships_file_is_refused(relationships):
    relationships.write_bytes(relationships.read_bytes()[:700])
    with pytest.raises(UserError, match=r"whole relationships\.json"):
        read_triples([relationships], more_than=0)


def test_a_table_of_triples(tmp_path):
    file = write(tmp_path / "mine.tsv", "Head\tRelation\tTail\nDog\ton\tgrass\n\ndog\ton\tgrass\n")
    assert read_triples([file], more_than=100) == [("dog", "on", "grass")]
    with pytest.raises(UserError, match="subject,predicate,object"):
        read_triples([write(tmp_path / "bare.csv", "dog,on,grass\n")], 0)


def test_several_files_are_counted_together_and_a_copy_adds_nothing(relationships, tmp_path):
    more = write(
        tmp_path / "more.json", [{"image_id": 9, "relationships": [statement("cow", "by", "barn")]}]
    )
    copy = write(tmp_path / "copy.json", more.read_text("utf-8"))
    table = write(tmp_path / "mine.csv", "subject,predicate,object\nyak,on,hill\ncats,in,box\n")
    triples = read_triples([relationships, more, table], more_than=1)
    assert [subject for subject, _, _ in triples] == ["yak", "cats", "dog", "cow"]
    assert read_triples([more, relationships, copy], more_than=2) == [["dog", "on", "grass"]]
    with pytest.raises(UserError, match=r"is not a file.*\[FILE,FILE\]"):
        read_triples([relationships, tmp_path], more_than=1)


def test_a_run_knows_each_of_its_knowledge_files(relationships, tmp_path):
    settings = {"knowledge.file": [str(relationships), str(write(tmp_path / "a.csv", "1"))]}
    before = input_fingerprints(settings)
    write(tmp_path / "a.csv", "2")
    changed = [name for name, now in input_fingerprints(settings).items() if before[name] != now]
    assert changed == ["the file of knowledge.file[1]"]


def test_image_data_may_give_each_photo_a_split(relationships, tmp_path):
    def splits(named):
        photos = [
            {"image_id": n, "width": 100, "height": 50, "split": s} for n, s in enumerate(named)
        ]
        write(tmp_path / "image_data.json", photos)
        return [photo.split for photo in read_scene_graphs(tmp_path, 150, 50, 30)]

    assert splits(["Train", " validation", "TEST"] * 2) == ["train", "val", "test"] * 2
    assert splits([None] * 6) == [None] * 6
    with pytest.raises(UserError, match="photo 5 has no split"):
        splits(["train"] * 5 + [""])
    with pytest.raises(UserError, match="photo 0: the split '0' is not train, val or test"):
        splits([0] * 6)


@pytest.mark.parametrize("width", [None, "n/a", 0, float("nan")])
def test_a_photo_without_a_size_is_named(relationships, tmp_path, width):
    write(tmp_path / "image_data.json", [{"image_id": 4, "width": width, "height": 50}])
    with pytest.raises(UserError, match="photo 4: width and height must be numbers above 0"):
        read_scene_graphs(tmp_path, 150, 50, 30)


def test_scene_graphs_follow_the_class_lists_and_are_clipped_to_the_photo(relationships, tmp_path):
    write(
        tmp_path / "image_data.json",
        [{"image_id": n, "width": 100, "height": 50} for n in range(6)],
    )
    assert len(read_scene_graphs(tmp_path, objects=2, predicates=1, max_regions=30)) == 3
    write(tmp_path / "vg150/object_list.txt", "cat\nbox\n")
    write(tmp_path / "vg150/object_alias.txt", "cat,cats\n")
    first, _ = read_scene_graphs(tmp_path, objects=150, predicates=50, max_regions=30)
    assert first.regions == [("cat", (0.1, 0, 1, 0.5)), ("box", (0.1, 0, 1, 0.5))]
    assert (first.relations, first.path.name) == ([(0, "in", 1)], "3.jpg")


def graph(links, **settings):
    return KnowledgeGraph([(link[0], "near", link[1]) for link in links.split()], **settings)


def test_expansion_is_one_hop_from_subject_to_object():
    assert graph("ab bc da ae").expand([["a"], ["z"]]) == [["b", "e"], []]


def test_a_photo_gains_a_linked_concept_from_its_neighbours_only():
    knowledge = graph("ab bc xc")  # a reaches b, which links to the c that x reaches
    assert knowledge.expand([["a"], ["x"]]) == [["b", "c"], ["c"]]
    assert knowledge.expand([["x"], ["a"]]) == [["c"], ["b", "c"]]
    assert knowledge.expand([["a"], ["z"], ["x"]])[0] == ["b"]


def test_the_cap_keeps_room_for_neighbours_and_shares_the_rest():
    knowledge = graph("a1 a2 a3 a4 b5 1n", max_concepts=5, neighbour_room=1)
    assert knowledge.expand([["a", "b"], ["n"]])[0] == ["1", "5", "n"]
    assert knowledge.expand([["a", "b"]]) == [["1", "5", "2"]]


@pytest.mark.parametrize(
    ("box", "expected"),
    [
        ((0.45, 0.45, 0.5, 0.5), (1, "inside", 0)),
        ((0.5, 0.4, 0.65, 0.6), (1, "overlaps", 0)),
        ((0.4, 0.7, 0.6, 0.9), (0, "above", 1)),
        ((0, 0.3, 0.2, 0.5), (1, "left of", 0)),
    ],
)
def test_relations_from_geometry(box, expected):
    middle = Region("a", (0.4, 0.4, 0.6, 0.6))
    assert geometric_relations([middle, Region("b", box)]) == [expected]
    assert geometric_relations([middle]) == geometric_relations([]) == []


def test_recall_at_k_counts_true_relations_among_the_surest():
    class Fixed:
        objects, predicates = ("cat", "dog"), ("on", "by")

        def predict(self, regions, vectors):  # both look like cats; the pairs are (0, 1) and (1, 0)
            return torch.tensor([[0.9, 0.1]] * 2), torch.tensor([[0.5, 0.4, 0.1], [0.0, 0.1, 0.9]])

    regions = [Region("cat", (0, 0, 1, 1)), Region("dog", (0, 0, 1, 1))]
    scene = Scene("", regions, [Relation(0, "on", 1), Relation(1, "on", 0)])
    assert relation_recall(Fixed(), [(scene, None)], ks=[1, 2]) == {
        "predcls_recall@1": 0,
        "predcls_recall@2": 50,
        "sgcls_recall@1": 0,
        "sgcls_recall@2": 0,
    }


def test_concepts_are_visible_words_ranked_by_likeness():
    words = concept_words(["the dog was on the beach with [male] .", "a dog was here ."], 1, 10)
    assert words == ["dog", "beach"]
    assert (
        ConceptTagger(None, words, torch.eye(2)).concepts(torch.tensor([0.1, 0.7]), 30)
        == words[::-1]
    )


def test_described_concepts_are_singular_and_ranked_by_their_descriptions():
    beach = ["A picture of a ball and a ball.", "Two dogs are on the beach.", "the dog of [male] ."]
    concepts = described_concepts([beach, ["it is ."], ["Children in the trees"]])
    assert concepts == [["dog", "ball", "beach"], [], ["child", "tree"]]


def test_a_file_finds_a_photo_with_or_without_its_folder_and_suffix(tmp_path):
    file = ByPhoto(
        write(tmp_path / "c.json", {"17": [" Dog", "dog"], "x/b.jpg": []}), parse_concepts
    )
    assert file.of(["/data/17.jpg", "/data/x/b.jpg"]) == [["dog"], []]
    with pytest.raises(UserError, match=r"(?s)lacks 1 photos.*y/b\.jpg"):
        file.of(["y/b.jpg"])


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"objects": [{"label": "dog", "box": [10, 10, 200, 90]}]}, "Divide pixels"),
        (
            {"objects": [{"label": "dog", "box": [0, 0, 1, 1]}], "relations": [[0, "on", 1]]},
            "from 0",
        ),
        (["dog"], "not of the form"),
    ],
)
def test_faulty_graphs_are_explained(entry, message):
    with pytest.raises(UserError, match=message):
        parse_graph(entry, "graphs.json")


def test_a_crop_is_of_the_photo_as_it_now_is_and_never_empty(tmp_path):
    (path,) = make_photos(tmp_path, ["a.png"])
    assert load_photo(Crop(path, (0.999, 0.25, 1.0, 0.75))).size == (1, 16)
    Image.new("RGB", (8, 8), "red").save(path)
    assert load_photo(Crop(path, (0, 0, 0.5, 0.5))).getcolors() == [(16, (255, 0, 0))]
