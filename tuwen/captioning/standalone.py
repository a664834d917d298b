"""Captions photos with the exported model in this folder. Needs onnxruntime, NumPy and Pillow."""

import argparse
import json
import os
import re
import sys
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

PAD, START, END, UNKNOWN = range(4)  # the vocabulary's words follow
FORMATS = ["JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF"]
DAMAGE = (OSError, EOFError, RuntimeError, SyntaxError, ValueError)
LATIN = re.compile("[0-9A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u024f]")
Photo = str | os.PathLike[str] | Image.Image
Arrays = dict[str, np.ndarray]


def load_photo(photo: Photo, at_least: int) -> Image.Image:
    """Upright, in RGB and on white. A large JPEG is decoded at a smaller scale."""
    if not isinstance(photo, Image.Image):
        with Image.open(photo, formats=FORMATS) as opened:
            opened.draft(None, (at_least, at_least))
            return load_photo(opened, at_least)
    image = ImageOps.exif_transpose(photo)
    if image.mode.startswith("I"):  # 16-bit grey
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")


def pixels_of(photo: Photo, size: int, mean: list[float], std: list[float]) -> np.ndarray:
    image = load_photo(photo, 2 * size).resize((size, size), Image.Resampling.BICUBIC)
    shift, scale = np.array([mean, std], np.float32)
    return ((np.asarray(image, np.float32) / 255 - shift) / scale).transpose(2, 0, 1)[None]


def run(network: onnxruntime.InferenceSession, arrays: Arrays) -> Arrays:
    outputs = network.run(None, {each.name: arrays[each.name] for each in network.get_inputs()})
    names = (each.name.removeprefix("next_") for each in network.get_outputs())
    return arrays | dict(zip(names, outputs, strict=True))


class Captioner:
    def __init__(self, folder: str | Path = Path(__file__).parent, threads: int = 0) -> None:
        self.settings = json.loads(Path(folder, "settings.json").read_bytes())
        self.tokens = [""] * 4 + json.loads(Path(folder, "vocabulary.json").read_bytes())
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.networks = {
            name: onnxruntime.InferenceSession(Path(folder, f"{name}.onnx"), options)
            for name in ("start", "step")
        }

    def start(self, photo: Photo) -> Arrays:
        """The photo's memory, the decoder's state, and the `log_probs` of the first word."""
        inputs = self.settings["preprocessing"].items()
        return run(self.networks["start"], {name: pixels_of(photo, **own) for name, own in inputs})

    def step(self, arrays: Arrays, word: int) -> Arrays:
        return run(self.networks["step"], arrays | {"word": np.array([word], np.int64)})

    def caption(self, photo: Photo, beam_size: int = 1) -> tuple[str, bool]:
        """The caption, and whether the length limit cut it. One beam is greedy search."""
        limit, power = (self.settings["search"][key] for key in ("max_length", "length_penalty"))
        beams: list[tuple[float, list[int], Arrays]] = [(0.0, [], self.start(photo))]
        best_score, best = -np.inf, None
        while beams and beams[0][0] / (limit + 1) ** power > best_score:
            totals = np.stack([total + self.allowed(own, words) for total, words, own in beams])
            parents, beams = beams, []
            for place in np.argsort(-totals, axis=None, kind="stable")[:beam_size]:
                row, word = divmod(int(place), totals.shape[1])
                (_, words, arrays), total = parents[row], float(totals[row, word])
                if word != END and total > -np.inf:
                    beams.append((total, [*words, word], self.step(arrays, word)))
                elif (score := total / (len(words) + 1) ** power) > best_score:
                    goes_on = arrays["log_probs"][0, END:].argmax() > 0
                    best_score, best = score, (self.join(words), len(words) == limit and goes_on)
        if best is None:
            raise ValueError("No caption meets the search settings in settings.json.")
        return best[0], bool(best[1])

    def allowed(self, arrays: Arrays, words: list[int]) -> np.ndarray:
        """The next word's log-probabilities, under the model's search settings."""
        search, scores = self.settings["search"], arrays["log_probs"][0].copy()
        scores[words] *= search["repetition_penalty"]
        banned = [PAD, START, UNKNOWN] + [END] * (not words)
        if len(words) == search["max_length"]:
            banned += range(END + 1, len(scores))
        if len(words) < len(beginning := search["beginning"]):
            banned += [word for word in range(len(scores)) if word != beginning[len(words)]]
        elif size := search["no_repeat_ngram"]:
            ngrams = (words[n : n + size] for n in range(len(words) - size + 1))
            banned += [last for *head, last in ngrams if head == words[len(words) - size + 1 :]]
        for ending, forbidden in search["excluded"]:
            if "".join(search["texts"][word] for word in words).endswith(ending):
                banned += forbidden
        scores[banned] = -np.inf
        return scores

    def join(self, words: list[int]) -> str:
        tokenizer, text = self.settings["tokenizer"], ""
        for word in (self.tokens[number] for number in words):
            are_latin = LATIN.match(text[-1:]) and LATIN.match(word)  # Chinese has no other spaces
            has_space = text and (are_latin or tokenizer in ("english", "space"))
            text += f" {word}" if has_space else word
        return re.sub(r" 's\b", "'s", text) if tokenizer == "english" else text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="+", type=Path)
    parser.add_argument("--beam-size", type=int, default=1, help="1 is greedy")
    parser.add_argument("--threads", type=int, default=0, help="0 uses every core")
    options = parser.parse_args()
    if options.beam_size < 1 or options.threads < 0:
        parser.error("--beam-size must be 1 or more, and --threads 0 or more.")
    captioner, status = Captioner(threads=options.threads), 0
    for photo in options.photos:
        try:
            text, is_cut = captioner.caption(photo, options.beam_size)
        except (*DAMAGE, Image.DecompressionBombError) as error:
            print(f"{photo}: {error}", file=sys.stderr)
            status = 1
        else:
            line = f"{photo}\t{text}" + "\tcut" * is_cut + "\n"
            sys.stdout.buffer.write(line.encode(errors="backslashreplace"))  # UTF-8 in any locale
            sys.stdout.buffer.flush()
    sys.exit(status)


if __name__ == "__main__":
    main()
