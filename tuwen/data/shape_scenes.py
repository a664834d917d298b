"""Generated scenes with known relations, in Visual Genome's layout."""

import itertools
import random
from pathlib import Path

from PIL import Image, ImageDraw

from tuwen.data.shapes import COLOURS, SHAPES, draw_shape
from tuwen.storage.files import Json, write_json
from tuwen.storage.stages import cached_folder

CELL, CELLS = 40, 3


def generate_scenes(count: int = 300) -> Path:
    """Neighbouring cells are `above` or `neighbours`; any other pair of one colour `matches`."""

    def build(folder: Path) -> None:
        (folder / "VG_100K").mkdir()
        side, photos = CELL * CELLS, []
        for number in range(count):
            image, objects = _scene(random.Random(number))
            image.save(folder / "VG_100K" / f"{number}.jpg", quality=95)
            relationships = [
                {"subject": a, "predicate": predicate, "object": b}
                for a, b in itertools.permutations(objects, 2)
                if (predicate := _predicate(a, b))
            ]
            photos.append({"image_id": number, "relationships": relationships})
        write_json(folder / "relationships.json", photos)
        sizes = [{"image_id": number, "width": side, "height": side} for number in range(count)]
        write_json(folder / "image_data.json", sizes)

    return cached_folder("demo-scenes", [count, CELL, CELLS, COLOURS, SHAPES], build)


def _scene(generator: random.Random) -> tuple[Image.Image, list[Json]]:
    image, objects = Image.new("RGB", (CELL * CELLS,) * 2, (240, 240, 240)), []
    for cell in generator.sample(range(CELLS**2), generator.randint(4, 6)):
        colour, shape = generator.choice(list(COLOURS)), generator.choice(list(SHAPES))
        x, y = (CELL * (n + 0.5) + generator.uniform(-3, 3) for n in (cell % CELLS, cell // CELLS))
        radius = generator.uniform(12, 15)
        draw_shape(ImageDraw.Draw(image), colour, shape, x, y, radius)
        left, top, side = round(x - radius), round(y - radius), round(2 * radius)
        name = f"{colour} {shape}"
        objects.append({"object_id": cell, "name": name, "x": left, "y": top, "w": side, "h": side})
    return image, objects


def _predicate(a: Json, b: Json) -> str | None:
    (row_a, column_a), (row_b, column_b) = (divmod(each["object_id"], CELLS) for each in (a, b))
    step = (row_b - row_a, column_b - column_a)
    same_colour = a["name"].split()[0] == b["name"].split()[0]
    neighbours = {(1, 0): "above", (0, 1): "beside", (0, -1): "beside"}
    return neighbours.get(step, "matches" if same_colour else None)
