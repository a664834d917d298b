import pytest
from helpers import copy_photo, make_scenes
from PIL import Image

from tuwen.data.shapes import generate_shapes
from tuwen.vision.perceptual_hash import find_copies, perceptual_hash
from tuwen.vision.photos import find_photos, inspections


def copies(photos, among):
    hashes = ([found.perceptual_hash for found in inspections(each)] for each in (photos, among))
    return [sorted(indices) for indices in find_copies(*hashes)]


@pytest.mark.parametrize(
    ("suffix", "size", "quality"),
    [
        ("jpg", (160, 120), 30),
        ("jpg", (80, 60), 75),
        ("webp", (224, 224), 80),
        ("png", (640, 480), 0),
    ],
)
def test_a_resized_or_re_encoded_photo_is_a_copy_of_its_original_alone(
    tmp_path, suffix, size, quality
):
    photos = make_scenes(tmp_path, [f"{n}.png" for n in range(10)])
    others = [copy_photo(p, tmp_path / f"copy{p.stem}.{suffix}", size, quality) for p in photos]
    assert copies(others, photos) == [[n] for n in range(10)]


def test_no_two_of_the_demos_drawings_are_copies():
    shapes = find_photos(generate_shapes(1500))
    assert copies(shapes, shapes) == [[n] for n in range(1500)]


def test_plain_pictures_differ_by_their_colour():
    hashes = [perceptual_hash(Image.new("RGB", (40, 30), c)) for c in ("red", "green", "red")]
    assert [sorted(found) for found in find_copies(hashes, hashes)] == [[0, 2], [1], [0, 2]]
    assert [len(found) for found in find_copies(hashes, [])] == [0, 0, 0]
