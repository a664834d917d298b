"""A painter of a text encoder and a GAN's generator."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from PIL import Image
from torch import Tensor

from tuwen.console import note, progress
from tuwen.errors import require, require_extra
from tuwen.hardware import inference_batch_size
from tuwen.painting.code_bank import CodeBank
from tuwen.painting.networks.generator import Generator, as_bytes
from tuwen.painting.networks.text_encoders import LSTMTextEncoder, TextEncoder
from tuwen.painting.pipeline import Painter, require_prompt, validate_arguments
from tuwen.painting.prompt_map import PromptMap, is_foreign
from tuwen.text.chinese import require_language

TEXTS_AT_ONCE = 256


@dataclass
class GanPainter(Painter):
    text_encoder: TextEncoder
    generator: Generator
    settings: dict[str, Any]  # the generator's arguments
    centre: Tensor  # a sentence is shifted by this, and divided by `spread`
    spread: float
    trained_with: str  # the pretrained model behind its text encoder, which may not judge it
    projected_through: str | None = None  # the frozen networks of its discriminator
    prompt_map: PromptMap | None = None  # for prompts in other languages than its captions'
    code_bank: CodeBank | None = None  # if it learned to redraw its photos from their codes

    @property
    def image_size(self) -> int:
        return self.generator.image_size

    def to(self, device: torch.device) -> Self:
        self.text_encoder.to(device)
        self.generator.to(device)
        return self

    def pictures(
        self,
        prompts: str | Iterable[str],
        seed: int = 0,
        count: int = 1,
        truncation: float | None = None,
        steps: int | None = None,
    ) -> Iterator[Image.Image]:
        texts = [prompts] if isinstance(prompts, str) else list(prompts)
        validate_arguments(len(texts), seed, count, truncation, steps)
        for text in texts:
            self.check(text)
        # One at a time throughout: a batch's size changes the last digits of what it computes.
        subjects = [(self._about(text), self._sentence(text)) for text in texts]
        facts = {} if truncation is None else {"truncation": truncation}
        if not steps:
            return (
                _with_info(next(self.paint(text, [n], truncation)), {**about, "seed": n, **facts})
                for place, (about, text) in enumerate(subjects)
                for n in range(seed + place * count, seed + (place + 1) * count)
            )
        (first, start), (last, end) = subjects
        ends = first | {"towards": last.pop("prompt")} | {f"towards_{k}": last[k] for k in last}

        def between(share: float, n: int) -> Image.Image:
            """Both ends have the same noise, but each may have its own code."""
            before, after = (self._noise(text, [n], truncation) for text in (start, end))
            (picture,) = self._generate(start.lerp(end, share), before.lerp(after, share))
            return _with_info(picture, {**ends, "share": f"{share:g}", "seed": n, **facts})

        shares = (step / (steps - 1) for step in range(steps))
        return (between(share, n) for share in shares for n in range(seed, seed + count))

    def sample(self, prompts: Sequence[str], seeds: Sequence[int]) -> Iterator[Image.Image]:
        return self.paint(self.sentences(prompts), seeds)

    def words(self, prompt: str) -> list[tuple[str, bool]]:
        if mapped := self._map_for(prompt):
            return [(prompt, mapped.is_on_topic(prompt))]
        return self.text_encoder.words(prompt)

    def unread_words(self, prompt: str) -> list[str]:
        if mapped := self._map_for(prompt):
            return [word for word, _ in mapped.encoder.words(prompt)[mapped.encoder.max_words :]]
        return self.words_past_limit(prompt)

    def words_past_limit(self, prompt: str) -> list[str]:
        encoder = self.text_encoder
        skips_unknown = isinstance(encoder, LSTMTextEncoder) and encoder.reads_as_attngan
        words = encoder.words(prompt)
        counted = [word for word, is_known in words if is_known or not skips_unknown]
        return counted[encoder.max_words :]

    def teachers(self) -> list[str]:
        return [self.trained_with]

    def adversary(self) -> str | None:
        return self.projected_through

    def require_language(self, language: str, dataset: str) -> None:
        if isinstance(self.text_encoder, LSTMTextEncoder):
            require_language(self.text_encoder.vocabulary.words, language, dataset)

    def sentences(self, texts: Sequence[str]) -> Tensor:
        return (encode_texts(self.text_encoder, texts) - self.centre) / self.spread

    def paint(
        self, sentences: Tensor, seeds: Sequence[int], truncation: float | None = None
    ) -> Iterator[Image.Image]:
        require(len(sentences) == len(seeds), "Each sentence needs one seed.")
        size = inference_batch_size(self.generator.start.weight.device)
        for start in range(0, len(seeds), size):
            batch = sentences[start : start + size].cpu()
            noise = self._noise(batch, seeds[start : start + size], truncation)
            yield from self._generate(batch, noise)

    def steer(self, sentences: Tensor, noise: Tensor) -> Tensor:
        """What the generator reads for this Gaussian noise. On the CPU, as seeds are."""
        with torch.autocast("cpu", enabled=False):
            return self.code_bank.steer(sentences, noise) if self.code_bank else noise

    def _noise(self, sentences: Tensor, seeds: Sequence[int], truncation: float | None) -> Tensor:
        noise = [seeded_noise(self.generator.noise_size, n, truncation) for n in seeds]
        return self.steer(sentences, torch.stack(noise))

    @torch.no_grad()
    def _generate(self, sentences: Tensor, noise: Tensor) -> list[Image.Image]:
        device = self.generator.start.weight.device
        with torch.autocast(device.type, enabled=False):
            pixels, _ = self.generator(sentences.to(device), noise.to(device))
        return [*map(Image.fromarray, as_bytes(pixels).cpu().numpy())]

    def check(self, prompt: str) -> None:
        """Refuses a prompt that cannot be drawn, and warns of words that will not count."""
        require_prompt(prompt)
        mapped, words = self._map_for(prompt), self.words(prompt)
        most = (mapped.encoder if mapped else self.text_encoder).max_words
        require(
            not mapped or words[0][1],
            f"{prompt!r} is unlike any of the model's training captions, so it cannot be drawn. "
            "Describe what it was trained on. For birds, give a bird's colours and parts, as in "
            "一只棕色的小鸟; the name of a species may not do.",
        )
        require(
            any(is_known for _, is_known in words[:most]),
            f"The model knows no word of {prompt!r}. Use the words of its training captions.",
        )
        if unknown := dict.fromkeys(word for word, is_known in words if not is_known):
            note(f"Warning: unknown words in {prompt!r}: {', '.join(unknown)}.")
        if unread := self.unread_words(prompt):
            note(
                f"Warning: the model reads {most} words, and {prompt[:30]!r}... has {len(unread)} "
                "more. Its pictures' metadata lists them as `cut`."
            )

    def write_export(self, folder: Path) -> None:
        require_extra("export", "onnxscript")
        from tuwen.painting.export import export_painter

        export_painter(self, folder)

    def _map_for(self, prompt: str) -> PromptMap | None:
        is_needed = self.prompt_map and is_foreign(self.text_encoder.words(prompt))
        return self.prompt_map if is_needed else None

    def _sentence(self, prompt: str) -> Tensor:
        mapped = self._map_for(prompt)
        return mapped.sentence(prompt) if mapped else self.sentences([prompt])

    def _about(self, prompt: str) -> dict[str, str]:
        unread = self.unread_words(prompt)
        return {"prompt": prompt} | ({"cut": " ".join(unread)} if unread else {})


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


def _with_info(picture: Image.Image, info: dict[str, Any]) -> Image.Image:
    picture.info.update(info)
    return picture
