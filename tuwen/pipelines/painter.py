"""Text in, picture out."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from PIL import Image
from torch import Tensor

from tuwen.console import note, progress
from tuwen.errors import require, require_counts
from tuwen.networks.generator import Generator
from tuwen.networks.text_encoders import TextEncoder
from tuwen.pipelines.picture_files import save_picture

MAX_PICTURES, MAX_PROMPT_CHARACTERS, MAX_SEED = 100_000, 2000, 2**32 - 1
TEXTS_AT_ONCE, PICTURES_AT_ONCE = 256, 16


@dataclass
class Painter:
    text_encoder: TextEncoder
    generator: Generator
    settings: dict[str, Any]  # the generator's arguments
    centre: Tensor  # a sentence is shifted by this, and divided by `spread`
    spread: float
    trained_with: str  # the pretrained model behind its text encoder, which may not judge it

    def to(self, device: torch.device) -> Self:
        self.text_encoder.to(device)
        self.generator.to(device)
        return self

    def draw(
        self,
        prompts: str | Iterable[str],
        out: str | os.PathLike[str] | None = None,
        seed: int = 0,
        count: int = 1,
        truncation: float | None = None,
    ) -> list[Image.Image]:
        """`count` pictures of each prompt, of the seeds from `seed` up. `out` gets them as PNGs.

        A picture's `info` has its prompt and seed. `truncation` bounds the noise: lower is safer.
        """
        return _kept(self.pictures(prompts, seed, count, truncation), out)

    def interpolate(
        self,
        first: str,
        last: str,
        steps: int = 8,
        out: str | os.PathLike[str] | None = None,
        seed: int = 0,
        truncation: float | None = None,
    ) -> list[Image.Image]:
        """From one prompt's picture to the other's, with the same noise."""
        return _kept(self.pictures([first, last], seed, 1, truncation, steps), out)

    def pictures(
        self,
        prompts: str | Iterable[str],
        seed: int = 0,
        count: int = 1,
        truncation: float | None = None,
        steps: int | None = None,
    ) -> Iterator[Image.Image]:
        """Everything is checked before the first picture."""
        texts = [prompts] if isinstance(prompts, str) else list(prompts)
        _require_sound(len(texts), seed, count, truncation, steps)
        for text in texts:
            self.check(text)
        # One at a time throughout: a batch's size changes the last digits of what it computes.
        subjects = [({"prompt": text}, self.sentences([text])) for text in texts]
        if steps:
            (first, start), (last, end) = subjects
            subjects = [
                (first | {"towards": last["prompt"], "share": f"{share:g}"}, start.lerp(end, share))
                for share in (step / (steps - 1) for step in range(steps))
            ]
        facts = {} if truncation is None else {"truncation": truncation}
        return (
            _with_info(next(self.paint(sentence, [n], truncation)), {**about, "seed": n, **facts})
            for about, sentence in subjects
            for n in range(seed, seed + count)
        )

    def sentences(self, texts: Sequence[str]) -> Tensor:
        return (encode_texts(self.text_encoder, texts) - self.centre) / self.spread

    @torch.no_grad()
    def paint(
        self, sentences: Tensor, seeds: Sequence[int], truncation: float | None = None
    ) -> Iterator[Image.Image]:
        require(len(sentences) == len(seeds), "Each sentence needs one seed.")
        device = self.generator.start.weight.device
        for start in range(0, len(seeds), PICTURES_AT_ONCE):
            rows = slice(start, start + PICTURES_AT_ONCE)
            noise = [seeded_noise(self.generator.noise_size, n, truncation) for n in seeds[rows]]
            with torch.autocast(device.type, enabled=False):
                pixels, _ = self.generator(
                    sentences[rows].to(device), torch.stack(noise).to(device)
                )
            levels = ((pixels.clamp(-1, 1) + 1) * 127.5).round().byte().permute(0, 2, 3, 1)
            yield from map(Image.fromarray, levels.cpu().numpy())

    def check(self, prompt: str) -> None:
        """Refuses a prompt that cannot be drawn, and warns of words that will not count."""
        require(isinstance(prompt, str), f"A prompt must be text, not {prompt!r:.60}.")
        require(
            len(prompt) <= MAX_PROMPT_CHARACTERS,
            f"A prompt may have up to {MAX_PROMPT_CHARACTERS} characters: {prompt[:30]!r}...",
        )
        require(
            not any("\ud800" <= character <= "\udfff" for character in prompt),
            f"The prompt {prompt!a} is not UTF-8. Set the terminal to UTF-8, or use --file.",
        )
        words, most = self.text_encoder.words(prompt), self.text_encoder.max_words
        require(
            any(is_known for _, is_known in words[:most]),
            f"The model knows no word of {prompt!r}. Use the words of its training captions.",
        )
        if unknown := dict.fromkeys(word for word, is_known in words if not is_known):
            note(f"Warning: unknown words in {prompt!r}: {', '.join(unknown)}.")
        if len(words) > most:
            note(f"Warning: only the first {most} words of {prompt[:30]!r}... are read.")


@torch.no_grad()
def encode_texts(encoder: TextEncoder, texts: Sequence[str]) -> Tensor:
    starts = range(0, len(texts), TEXTS_AT_ONCE)
    with torch.autocast(next(encoder.parameters()).device.type, enabled=False):
        shown = progress(starts, "sentences", len(starts), unit="batch")
        return torch.cat([encoder.encode(texts[n : n + TEXTS_AT_ONCE]).cpu() for n in shown])


def seeded_noise(size: int, seed: int, truncation: float | None = None) -> Tensor:
    """Truncation keeps each draw's quantile, so a seed's picture changes smoothly with it."""
    noise = torch.randn(size, generator=torch.Generator().manual_seed(seed))
    if truncation is None:
        return noise
    inside = math.erf(truncation / math.sqrt(2))
    return (math.sqrt(2) * (inside * (noise.double() / math.sqrt(2)).erf()).erfinv()).float()


def _require_sound(
    prompts: int, seed: int, count: int, truncation: float | None, steps: int | None
) -> None:
    require(prompts, "Give at least one prompt.")
    require_counts(count=count)
    require_counts(0, seed=seed)
    require(seed + count - 1 <= MAX_SEED, f"Seeds go up to {MAX_SEED}.")
    require(truncation is None or truncation >= 0, "truncation must be 0 or more, such as 1.5.")
    if steps is not None:
        require_counts(2, steps=steps)
        require(prompts == 2, f"Interpolation goes between two prompts, not {prompts}.")
    total = count * (steps or prompts)
    require(total <= MAX_PICTURES, f"{total:,} pictures are over the limit of {MAX_PICTURES:,}.")


def _with_info(picture: Image.Image, info: dict[str, Any]) -> Image.Image:
    picture.info.update(info)
    return picture


def _kept(pictures: Iterable[Image.Image], out: str | os.PathLike[str] | None) -> list[Image.Image]:
    kept = list(pictures)
    for picture in kept if out is not None else []:
        picture.info["path"] = save_picture(picture, Path(out or ".").expanduser())
    return kept
