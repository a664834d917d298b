"""Whether exported models give tuwen's outputs in an environment that has no PyTorch.

python benchmarks/exports.py PHOTOS --python OTHER_VENV/bin/python --out FOLDER [MODEL ...]

That environment needs onnxruntime, NumPy and Pillow. An export that is in FOLDER is used again.
Times are CPU seconds on one thread.
"""

import argparse
import json
import subprocess
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import tuwen
from tuwen.painting.gan_painter import GanPainter
from tuwen.storage.exporting import export_model
from tuwen.vision.photos import find_photos

COLOURS = ("red", "blue", "yellow", "black", "white")
PROMPTS = [f"A small {body} bird, with {wings} wings." for body in COLOURS for wings in COLOURS]
# Runs in the other environment, with the export's folder and its inputs as arguments.
OUTSIDE = """
import importlib.util, json, sys, time
assert not any(map(importlib.util.find_spec, ["torch", "tuwen"])), "It has PyTorch or tuwen."
folder, inputs = sys.argv[1], sys.argv[2:]
sys.path.insert(0, folder)
if importlib.util.find_spec("caption"):
    model = importlib.import_module("caption").Captioner(threads=1)
    work = lambda number, photo: model.caption(photo)[0]
else:
    model = importlib.import_module("draw").Painter(threads=1)
    work = lambda seed, prompt: model.draw(prompt, seed).tobytes().hex()
loaded = time.process_time()
outputs = [work(*each) for each in enumerate(inputs)]
print(json.dumps([outputs, loaded, (time.process_time() - loaded) / len(inputs)]))
"""


def compare(name: str, folder: Path, python: str, photos: list[Path]) -> None:
    if not folder.exists():
        started = time.process_time()
        export_model(name, folder)
        print(f"{name}: exported in {time.process_time() - started:.0f} s")
    model = tuwen.load(name, "cpu", precision="float32")
    prompts = [PROMPTS[number % len(PROMPTS)] for number in range(len(photos))]
    inputs = prompts if isinstance(model, GanPainter) else [str(photo) for photo in photos]
    command = [python, "-I", "-B", "-c", OUTSIDE, str(folder), *inputs]
    found, start, seconds = json.loads(subprocess.check_output(command))

    started = time.process_time()
    if isinstance(model, GanPainter):
        pictures = model.draw(prompts)
        own_seconds = time.process_time() - started
        agreement = (
            f"{len(found)} pictures differ by up to {_levels(found, pictures)} of 255 levels"
        )
    else:
        captions = model.caption(photos, beam_size=1)  # type: ignore[union-attr]
        own_seconds = time.process_time() - started
        same = sum(one == other for one, other in zip(found, captions, strict=True))
        agreement = f"{same} of {len(found)} captions are the same ({len(set(found))} distinct)"
    megabytes = sum(file.stat().st_size for file in folder.glob("*.onnx*")) / 1e6
    print(
        f"{name}: {agreement}. {megabytes:.0f} MB, which start in {start:.1f} s. "
        f"Each takes {seconds:.3f} s, and {own_seconds / len(found):.3f} s in tuwen.",
        flush=True,
    )


def _levels(found: list[str], pictures: list[Image.Image]) -> int:
    exported = np.frombuffer(bytes.fromhex("".join(found)), np.uint8).astype(int)
    return int(np.abs(exported - np.stack([np.asarray(each) for each in pictures]).ravel()).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("models", nargs="*", default=["en", "zh", "birds"])
    parser.add_argument("--python", required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--count", type=int, default=50)
    options = parser.parse_intermixed_args()
    torch.set_num_threads(1)
    photos = find_photos(options.photos)[: options.count]
    for name in options.models:
        compare(name, options.out / Path(name).name, options.python, photos)


if __name__ == "__main__":
    main()
