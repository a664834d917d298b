"""The demo's photos: one or two coloured shapes, with true captions in English and Chinese."""

import math
import random
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from tuwen.storage.files import write_json
from tuwen.storage.stages import cached_folder

SIZE = 96
COLOURS = {
    "red": ("红色", (220, 45, 45)),
    "green": ("绿色", (40, 165, 70)),
    "blue": ("蓝色", (45, 90, 220)),
    "yellow": ("黄色", (240, 200, 30)),
    "purple": ("紫色", (150, 60, 190)),
}
SHAPES = {"circle": "圆形", "square": "正方形", "triangle": "三角形"}


def generate_shapes(count: int) -> Path:
    """A folder of photos, with en.json and zh.json that map their names to captions."""

    def build(folder: Path) -> None:
        english, chinese = {}, {}
        for number in range(count):
            name = f"{number:05}.png"
            image, things = _scene(random.Random(number))
            image.save(folder / name)
            english[name], chinese[name] = _english(things), _chinese(things)
        write_json(folder / "en.json", english)
        write_json(folder / "zh.json", chinese)

    return cached_folder("demo", [count, SIZE, COLOURS, SHAPES], build)


def draw_shape(
    canvas: ImageDraw.ImageDraw, colour: str, shape: str, x: float, y: float, radius: float
) -> None:
    fill = COLOURS[colour][1]
    if shape == "circle":
        canvas.circle((x, y), radius, fill)
    elif shape == "square":
        canvas.regular_polygon((x, y, radius * math.sqrt(1.7)), 4, fill=fill)
    else:
        canvas.regular_polygon((x, y + radius / 4, radius * 1.25), 3, fill=fill)


def find_shapes(image: Image.Image) -> list[tuple[str, tuple[float, ...]]]:
    """The demo's detector: each patch of a known colour, named by how much of its box it fills."""
    from scipy import ndimage

    pixels, found = np.asarray(image.resize((SIZE, SIZE))).astype(int), []
    for colour, (_, rgb) in COLOURS.items():
        patches, _ = ndimage.label(np.abs(pixels - rgb).max(axis=2) < 40)
        for rows, columns in ndimage.find_objects(patches):
            filled = patches[rows, columns] > 0
            if filled.sum() > 30:
                fill = filled.mean()
                shape = "square" if fill > 0.9 else "circle" if fill > 0.66 else "triangle"
                edges = columns.start, rows.start, columns.stop, rows.stop
                found.append((f"{colour} {shape}", tuple(round(x / SIZE, 4) for x in edges)))
    return sorted(found, key=lambda shape: shape[1][1])  # from the top


def _scene(generator: random.Random) -> tuple[Image.Image, list[tuple[str, str]]]:
    image = Image.new("RGB", (SIZE, SIZE), tuple(generator.randint(228, 250) for _ in "rgb"))
    canvas = ImageDraw.Draw(image)
    things = []
    for height in generator.choice([[0.5], [0.26, 0.74], [0.26, 0.74]]):
        colour, shape = generator.choice(list(COLOURS)), generator.choice(list(SHAPES))
        x, y = SIZE * generator.uniform(0.3, 0.7), SIZE * (height + generator.uniform(-0.03, 0.03))
        draw_shape(canvas, colour, shape, x, y, SIZE * generator.uniform(0.15, 0.19))
        things.append((colour, shape))
    return image, things


def _english(things: list[tuple[str, str]]) -> list[str]:
    """Shapes are never left or right of each other, which augmentation's flip would falsify."""
    scene = " above ".join(f"a {colour} {shape}" for colour, shape in things)
    return [scene, f"{scene} on a pale background" if len(things) == 1 else f"there is {scene}"]


def _chinese(things: list[tuple[str, str]]) -> list[str]:
    first, *others = (f"一个{COLOURS[colour][0]}的{SHAPES[shape]}" for colour, shape in things)
    if not others:
        return [f"图中有{first}", f"浅色背景上有{first}"]
    return [f"{first}在{others[0]}上面", f"图中有{first}在{others[0]}上面"]
