"""Our own splits keep a photo with its copies."""

import pytest
from helpers import compose, copy_photo, load_data, make_scenes, write

from tuwen import UserError
from tuwen.experiment.building import build


@pytest.fixture
def doubled(tmp_path):
    photos = make_scenes(tmp_path, [f"{n}.png" for n in range(30)])
    copies = [copy_photo(photo, tmp_path / f"{photo.stem} (1).jpg") for photo in photos]
    rows = "".join(f"{photo.name},a scene\n" for photo in photos + copies)
    return write(tmp_path / "captions.csv", f"image,caption\n{rows}").parent


def splits(data):
    return {r.name: split for split, records in data.photos_of().items() for r in records}


def test_a_copy_joins_its_original_which_stays_where_its_name_puts_it(doubled):
    together = splits(load_data("folder", doubled))
    by_name = splits(load_data("folder", doubled, "data.group_copies=false"))
    assert any(by_name[f"{n}.png"] != by_name[f"{n} (1).jpg"] for n in range(30))
    for n in range(30):
        assert together[f"{n}.png"] == together[f"{n} (1).jpg"] == by_name[f"{n}.png"]


def test_one_split_alone_has_the_photos_that_it_has_beside_the_others(doubled):
    whole = load_data("folder", doubled).photos_of()["test"]
    alone = build("data", compose("data=folder", f"data.root={doubled}").data)
    assert alone.photos_of(["test"])["test"] == whole


def test_albums_that_share_a_photo_or_a_copy_share_a_split(tmp_path):
    photos = make_scenes(tmp_path, [f"{n}.png" for n in range(40)])
    rows = ["story,order,image,caption"]
    for n in range(20):
        again = copy_photo(photos[n], tmp_path / f"copy{n}.jpg") if n % 2 else photos[n]
        rows += [f"a{n},1,{n}.png,one", f"b{n},1,{again.name},two", f"b{n},2,{n + 20}.png,three"]
    write(tmp_path / "captions.csv", "\n".join(rows))
    data = build("data", compose("data=folder", f"data.root={tmp_path}").data)
    found = {s.photos[-1].name: split for split, own in data.stories_of().items() for s in own}
    assert [found[f"{n}.png"] for n in range(20)] == [found[f"{n + 20}.png"] for n in range(20)]


def test_too_few_different_photos_are_named_as_the_cause(tmp_path):
    (photo,) = make_scenes(tmp_path, ["0.png"])
    names = [copy_photo(photo, tmp_path / f"{n}.jpg").name for n in range(5)]
    write(tmp_path / "captions.csv", "image,caption\n" + "".join(f"{n},a scene\n" for n in names))
    with pytest.raises(UserError, match="has 1 different photos"):
        load_data("folder", tmp_path)
