"""Ready-made region features in place of a backbone."""

import base64
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import compose, read_json, read_predictions, run_training, write
from PIL import Image

import tuwen
from tuwen import UserError
from tuwen.captioning.ensemble import Ensemble
from tuwen.experiment.building import build
from tuwen.vision.photo_names import photo_id
from tuwen.vision.region_files import RegionFiles
from tuwen.vision.regions import MAP_SIDE, RegionBackbone

FEATURES = np.arange(1, 13, dtype=np.float32).reshape(2, 6)
BOXES = np.array([[0, 0, 100, 25], [100, 25, 200, 50]], dtype=np.float32)
PHOTO = Path("val2014/COCO_val2014_000000000042.jpg")
DATA = ["data.photos=200", "data.batch_size=8"]


def row(name, features=FEATURES, boxes=BOXES, wrap="{}"):
    arrays = [wrap.format(base64.b64encode(each.tobytes()).decode()) for each in (boxes, features)]
    return "\t".join([name, "200", "50", str(len(features)), *arrays]) + "\n"


@pytest.mark.parametrize(
    "text",
    [
        row("7", 2 * FEATURES) + row("42"),
        "\ufeff" + row("42").replace("\n", "\r\n") + "\r\n\t\t\t\t\t\r\n",
        "Image_ID\timage_w\timage_h\tnum_boxes\tboxes\tfeatures\n\n" + row("42").rstrip(),
        row("42", wrap="b'{}'"),
        row('"42"', wrap='"{}"'),
        row("COCO_val2014_000000000042.JPG") + row("42"),
        row("42").replace("\t50\t2\t", "\t50.0\t2.0\t"),
    ],
    ids=["plain", "windows", "header", "python 3", "quoted", "twice", "pandas"],
)
def test_a_tsv_as_it_is_really_saved(tmp_path, text):
    write(tmp_path / "inner/train.TSV.1", text)
    write(tmp_path / "inner/._train.tsv", "what macOS adds to an archive")
    features, boxes = RegionFiles(tmp_path).read(PHOTO)
    assert np.array_equal(features, FEATURES)
    assert boxes.tolist() == [[0, 0, 0.5, 0.5], [0.5, 0.5, 1, 1]]


@pytest.mark.parametrize("name", ["feat", "features", "x", None])
def test_an_array_file_for_each_photo(tmp_path, name):
    if name:
        np.savez_compressed(tmp_path / "42.npz", **{name: FEATURES.astype("f2")}, info={"a": 1})
    else:
        np.save(tmp_path / "000000000042.npy", FEATURES[None])
    features, boxes = RegionFiles(tmp_path).read(PHOTO)
    assert np.array_equal(features, FEATURES)
    assert boxes is None


def test_only_a_whole_number_loses_its_zeros():
    names = ["0.jpg", "007.PNG", "007_a.jpg", "a.b", r"x\狗.jpeg"]
    assert [photo_id(name) for name in names] == ["0", "7", "007_a", "a.b", "狗"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (row("1") + row("42")[:12], "line 2 has 4 columns"),
        (row("42").replace("\t", ","), "separated by tabs"),
        (row("42")[:-9], "line 1: features is not 2 rows of float32"),
        (row("42", boxes=BOXES[:1]), "boxes must be 2 x 4"),
        (row("42").replace("\t200\t", "\t1.200\t"), "image_w is '1.200', not a plain count"),
        (row("42").replace("\t50\t", "\tnan\t"), "image_h is 'nan'"),
        ("image_id\timage_h\timage_w\tnum_boxes\tboxes\tfeatures\n" + row("42"), "The header in"),
        (row("42") + row("42", 2 * FEATURES), "different regions in .*line 1 and in .*line 2"),
        (row("42", np.nan * FEATURES), "not all numbers"),
        (row("43"), "no regions for 1 photos"),
        ("\n", "holds no region features"),
    ],
)
def test_a_bad_tsv_is_explained(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        RegionFiles(write(tmp_path / "a.tsv", text)).read(PHOTO)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"other": FEATURES}, "named feat or features or x"),
        ({"feat": FEATURES[0]}, "regions x numbers"),
        ({"feat": np.array([[{}]])}, "allow_pickle"),
        ({"feat": FEATURES[:, :5]}, "have 5 numbers each, and this model reads 6"),
        ({"feat": np.ones((4, 6))}, "has 4 regions, and backbone.max_regions is 3"),
    ],
)
def test_a_bad_array_file_is_explained(tmp_path, arrays, message):
    np.savez(tmp_path / "1.npz", feat=FEATURES)
    np.savez(tmp_path / "42.npz", **arrays)
    with pytest.raises(UserError, match=message):
        RegionBackbone(tmp_path, max_regions=3).preprocessing(PHOTO)


def test_two_photos_cannot_share_regions(tmp_path):
    files = RegionFiles(write(tmp_path / "a.tsv", row("1")))
    with pytest.raises(UserError, match="would share their regions"):
        files.require_all([Path("cats/1.jpg"), Path("dogs/01.jpg")])


def test_a_batch_is_padded_to_its_fullest_photo_and_averaged_without_the_padding(tmp_path):
    backbone = RegionBackbone(
        write(tmp_path / "a.tsv", row("1") + row("2", FEATURES[:1], BOXES[:1]))
    )
    vector, grid, _ = backbone.encode(torch.stack([*map(backbone.preprocessing, "12")]))
    assert grid.shape == (2, 2, 6)
    assert vector.tolist() == [FEATURES.mean(0).tolist(), FEATURES[0].tolist()]


def test_attention_is_drawn_on_the_boxes(tmp_path):
    np.savez(tmp_path / "42.npz", x=FEATURES, bbox=BOXES, image_w=200, image_h=50)
    spread = RegionBackbone(tmp_path).attention_on(PHOTO, torch.tensor([[0.75, 0.25]]))
    quarters = spread.view(2, MAP_SIDE // 2, 2, MAP_SIDE // 2).sum((1, 3))
    torch.testing.assert_close(quarters, torch.tensor([[0.75, 0], [0, 0.25]]))


@pytest.fixture(scope="module")
def regions(tmp_path_factory, private_cache):
    """A region for each word of a photo's first caption, so that the words can be learnt."""
    records = build("data", compose(*DATA).data).read()
    words = sorted({word for record in records for word in record.captions[0].split()})
    lines = []
    for record in records:
        own = [words.index(word) for word in record.captions[0].split()]
        features = 4 * np.eye(len(words), dtype=np.float32)[own]
        lines.append(row(record.path.stem, features, BOXES[np.arange(len(own)) % 2]))
    return write(tmp_path_factory.mktemp("regions") / "shapes.tsv", "".join(lines))


@pytest.fixture(scope="module")
def region_run(tmp_path_factory, regions):
    folder = tmp_path_factory.mktemp("region_run") / "run"
    settings = ["experiment=transformer_vba_rpa", "trainer.max_epochs=6", *DATA]
    run_training(folder, *settings, "backbone=regions", f"backbone.path={regions}")
    return folder


@pytest.mark.slow
def test_a_captioner_learns_from_its_own_photos_regions(region_run, regions, cli, tmp_path):
    ours = read_json(region_run / "metrics.json")["test"]["cider"]
    assert json.loads(cli("evaluate", region_run, "--json")[1])["cider"] == pytest.approx(ours)

    rows = [line.split("\t", 1) for line in regions.read_text().splitlines()]
    others = "".join(f"{rows[n - 1][0]}\t{values}\n" for n, (_, values) in enumerate(rows))
    swapped = write(tmp_path / "swapped.tsv", others)
    theirs = json.loads(cli("evaluate", region_run, "--regions", swapped, "--json")[1])["cider"]
    assert ours > 1.5 * theirs


@pytest.mark.slow
def test_its_model_needs_the_regions_and_holds_no_path(region_run, regions, cli, tmp_path):
    model = shutil.copytree(region_run / "model", tmp_path / "copy")
    assert regions.name not in (model / "model.json").read_text()
    first = read_predictions(region_run)[0]
    status, _, error = cli("caption", model, first["image"])
    assert status == 1
    assert "--regions" in error

    options = ["--regions", regions, "--json", "--explain", tmp_path / "why"]
    assert json.loads(cli("caption", model, first["image"], *options)[1]) == first
    assert len([*(tmp_path / "why").glob("*.png")]) == 1
    with pytest.raises(UserError, match="Give its path"):
        tuwen.load(model).read_regions(regions).caption(Image.new("RGB", (8, 8)))


@pytest.mark.slow
def test_regions_and_pixels_join_in_an_ensemble(region_run, regions, tmp_path):
    run_training(tmp_path / "pixels", *DATA)
    pixels, photo = tuwen.load(tmp_path / "pixels"), read_predictions(region_run)[0]["image"]
    why = Ensemble([pixels, tuwen.load(region_run)]).read_regions(regions).explain(photo)
    assert why.attention.shape == (len(why.caption.words), MAP_SIDE**2)
    with pytest.raises(UserError, match="reads pixels"):
        pixels.read_regions(regions)


@pytest.mark.slow
def test_a_tagger_shares_the_regions(regions, tmp_path):
    settings = ["experiment=chinese_caption_dual_att", "data.language=en", "data.num_workers=1"]
    settings += ["scoring.tokenizer=space", "backbone=regions", f"backbone.path={regions}"]
    metrics = run_training(tmp_path / "run", *settings, *DATA, "tagger.batch_size=8")
    assert max(each.get("f1", 0) for each in metrics["tagger"]["test"]) > 75


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("backbone.path=null", "backbone.path=PATH"),
        ("backbone.finetune=true", "backbone.finetune does not apply"),
        ("experiment=dfgan_cbam", "is for captioners"),
        ("data.photos=210", "no regions for 10 photos"),
    ],
)
def test_a_run_that_cannot_work_is_refused_at_once(regions, tmp_path, setting, message):
    with pytest.raises(UserError, match=message):
        run_training(tmp_path / "run", "backbone=regions", f"backbone.path={regions}", setting)
    assert not (tmp_path / "run").exists()
