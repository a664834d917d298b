"""Draws pictures with the exported model in this folder. Needs onnxruntime, NumPy and Pillow."""

import argparse
import json
import os
import re
import sys
import unicodedata
from pathlib import Path
from statistics import NormalDist

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime
from PIL import Image

UNKNOWN, BLOCK = 3, 16  # the vocabulary's words are numbered from 4
LATIN = "0-9A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u024f"


def seeded_noise(size: int, seed: int, truncation: float | None = None) -> np.ndarray:
    """What `torch.randn` gives on a CPU: the Mersenne Twister, then Box-Muller in blocks of 16."""
    whole = size - size % BLOCK
    bits = np.random.RandomState(seed).randint(2**32, size=size + BLOCK, dtype=np.uint32)
    uniform = np.concatenate([bits[:whole], bits[size:]]) % 2**24 / 2**24
    first, second = uniform.reshape(-1, 2, BLOCK // 2).transpose(1, 0, 2)
    radius, angle = np.sqrt(-2 * np.log1p(-first)), 2 * np.pi * second
    noise = np.hstack([radius * np.cos(angle), radius * np.sin(angle)]).ravel()
    # If the blocks do not fill it, a further one is its end.
    noise = np.concatenate([noise[: size - BLOCK], noise[whole:]]) if size > whole else noise[:size]
    if truncation is not None:  # each draw keeps its quantile
        normal = NormalDist()
        inside = 2 * normal.cdf(truncation) - 1
        noise = np.array([normal.inv_cdf(0.5 + inside * (normal.cdf(x) - 0.5)) for x in noise])
    return noise.astype(np.float32)


def split(text: str, tokenizer: str, known: dict[str, int]) -> list[str]:
    if tokenizer == "space":
        return unicodedata.normalize("NFC", text).split()
    if tokenizer == "attngan":
        words = (word.encode("ascii", "ignore") for word in re.findall(r"\w+", text.lower()))
        return [word.decode() for word in words if word]
    visible = "".join(c for c in text if c.isspace() or unicodedata.category(c) not in ("Cf", "Cc"))
    text = unicodedata.normalize("NFC", visible)
    if tokenizer == "english":
        text = text.lower().replace("\u2019", "'")
        letter = rf"[\w{''.join(c for c in text if unicodedata.category(c)[0] == 'M')}]"
        joint = rf"-|(?<=\d)[.,:](?=\d)|'(?!s(?!{letter}))"
        return re.findall(rf"'s(?!{letter})|{letter}+(?:(?:{joint}){letter}+)*", text)
    longest_first = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))  # Chinese
    return re.findall(rf"[{LATIN}]+|{longest_first}|\S", re.sub(r"[\s。.！!，,；;、]+$", "", text))


class Painter:
    def __init__(self, folder: str | Path = Path(__file__).parent, threads: int = 0) -> None:
        self.settings = json.loads(Path(folder, "settings.json").read_bytes())
        if self.settings["tokenizer"] == "subwords":  # of a pretrained text encoder
            from tokenizers import Tokenizer

            self.subwords = Tokenizer.from_file(str(Path(folder, "tokenizer.json")))
        else:
            words = json.loads(Path(folder, "vocabulary.json").read_bytes())
            self.numbers = {word: number for number, word in enumerate(words, UNKNOWN + 1)}
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.text_encoder, self.generator = (
            onnxruntime.InferenceSession(Path(folder, f"{name}.onnx"), options)
            for name in ("text_encoder", "generator")
        )

    def tokens(self, prompt: str) -> list[int]:
        tokenizer, most = self.settings["tokenizer"], self.settings["max_words"]
        if tokenizer == "subwords":
            encoded = self.subwords.encode(prompt)
            if encoded.overflowing:
                print(f"Warning: the model reads only the first {most} tokens.", file=sys.stderr)
            if all(encoded.special_tokens_mask):
                raise ValueError("The prompt is empty.")
            return encoded.ids
        words = split(prompt, tokenizer, self.numbers)
        unknown = [word for word in words if word not in self.numbers]
        words = [word for word in words if tokenizer != "attngan" or word in self.numbers]
        if not any(word in self.numbers for word in words[:most]):
            raise ValueError(
                f"The model knows no word of {prompt!r}. Use the words of vocabulary.json: an "
                "exported model reads no other language."
            )
        if unknown:
            print(f"Warning: unknown words: {', '.join(unknown)}.", file=sys.stderr)
        if words[most:]:
            print(f"Warning: the model reads only the first {most} words.", file=sys.stderr)
        return [self.numbers.get(word, UNKNOWN) for word in words[:most]]

    def paint(self, tokens: list[int], noise: np.ndarray) -> Image.Image:
        (sentence,) = self.text_encoder.run(None, {"tokens": np.array([tokens], np.int64)})
        (picture,) = self.generator.run(None, {"sentence": sentence, "noise": noise[None]})
        return Image.fromarray(picture[0])

    def draw(self, prompt: str, seed: int = 0, truncation: float | None = None) -> Image.Image:
        if not (truncation is None or truncation >= 0):
            raise ValueError("truncation must be 0 or more, such as 1.5.")
        noise = seeded_noise(self.settings["noise_size"], seed, truncation)
        return self.paint(self.tokens(prompt), noise)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt")
    parser.add_argument("--out", type=Path, default="picture.png", help="a new PNG file")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--truncation", type=float, help="a bound on the noise, such as 1.5")
    options = parser.parse_args()
    if options.out.suffix.lower() != ".png":
        parser.error("--out must end in .png.")
    try:
        picture = Painter().draw(options.prompt, options.seed, options.truncation)
        with open(options.out, "xb") as file:  # never over another file
            picture.save(file, "png")
    except (OSError, ValueError) as error:
        sys.exit(f"Error: {error}")
    print(options.out)


if __name__ == "__main__":
    main()
