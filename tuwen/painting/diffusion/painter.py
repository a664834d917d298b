"""A text-to-image pipeline of diffusers as a painter."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import torch
from PIL import Image

from tuwen.console import note
from tuwen.errors import UserError, first_line, require
from tuwen.painting.diffusion.model_index import call_parameters
from tuwen.painting.diffusion.prompt_limits import PromptLimit, find_limits
from tuwen.painting.diffusion.sampling import Sampling
from tuwen.painting.pipeline import Painter, require_prompt, validate_arguments

# The fields in which a pipeline's output says that it blanked a picture.
_SAFETY_FLAGS = ("nsfw_content_detected", "nsfw_detected", "watermark_detected")


@dataclass
class DiffusionPainter(Painter):
    pipeline: Any
    source: str  # its hub name or its folder
    about: dict[str, str]  # for metrics.json: its name, revision, precision and so on
    sampling: Sampling = field(default_factory=Sampling)
    # A scheduler keeps its state in the pipeline, which the web page's threads share.
    lock: threading.RLock = field(default_factory=threading.RLock, repr=False)

    @cached_property
    def image_size(self) -> int:
        """The shorter side. It costs a picture, since a pipeline may round the size it is given."""
        return min(self._paint("a photo", 0).size)

    @property
    def settings(self) -> dict[str, float]:
        """The steps and the guidance that it draws with."""
        return self.sampling.in_effect(self._defaults)

    @cached_property
    def limits(self) -> list[PromptLimit]:
        with self.lock:
            return find_limits(self.pipeline, lambda prompt: self._call(prompt, 0))

    def to(self, device: torch.device) -> Self:
        self.pipeline.to(device)
        return self

    def with_sampling(
        self, steps: int | None = None, guidance: float | None = None, size: int | str | None = None
    ) -> Self:
        changed = self.sampling.changed(steps, guidance, size)
        changed.arguments(self._defaults, type(self.pipeline).__name__)
        return replace(self, sampling=changed)

    def pictures(
        self,
        prompts: str | Iterable[str],
        seed: int = 0,
        count: int = 1,
        truncation: float | None = None,
        steps: int | None = None,
    ) -> Iterator[Image.Image]:
        texts = [prompts] if isinstance(prompts, str) else list(prompts)
        require(
            truncation is None, "Truncation is for a GAN. A higher guidance does much the same."
        )
        require(steps is None, "Interpolation is for a GAN, not for a pipeline of diffusers.")
        validate_arguments(len(texts), seed, count, truncation, steps)
        for text in texts:
            self.check(text)
        repeated = [text for text in texts for _ in range(count)]
        return self._with_warnings(self.sample(repeated, range(seed, seed + len(repeated))))

    def sample(self, prompts: Sequence[str], seeds: Sequence[int]) -> Iterator[Image.Image]:
        """One at a time: a batch's size changes the last digits, and each step enlarges them."""
        for prompt, seed in zip(prompts, seeds, strict=True):
            facts = {"prompt": prompt, "seed": seed, **self.settings, **self._cuts(prompt)}
            picture = self._paint(prompt, seed)
            picture.info.update(facts.items())
            yield picture

    def words(self, prompt: str) -> list[tuple[str, bool]]:
        with self.lock:
            return [
                (word, not self.limits or any(limit.knows(word) for limit in self.limits))
                for word in prompt.split()
            ]

    def unread_words(self, prompt: str) -> list[str]:
        return self._cuts(prompt).get("cut", "").split()

    def check(self, prompt: str) -> None:
        """Refuses a prompt that cannot be drawn, and warns of words that will not count."""
        require_prompt(prompt)
        require(prompt.strip(), "A prompt cannot be empty. Say what to draw.")
        if unknown := dict.fromkeys(word for word, is_known in self.words(prompt) if not is_known):
            note(f"Warning: unknown words in {prompt!r}: {', '.join(unknown)}.")
        for key, words in self._cuts(prompt).items():
            reader = "no text encoder reads" if key == "cut" else "one of the text encoders misses"
            note(
                f"Warning: {prompt[:30]!r}... is too long, and {reader} it from {words[:30]!r} "
                f"on. Its pictures' metadata lists those words as `{key}`."
            )

    @cached_property
    def _defaults(self) -> Mapping[str, Any]:
        return call_parameters(type(self.pipeline))

    def _cuts(self, prompt: str) -> dict[str, str]:
        """The words that no text encoder reads, and those that only some read."""
        with self.lock:
            unread = [" ".join(limit.unread(prompt)) for limit in self.limits]
        least, most = (pick(unread, key=len, default="") for pick in (min, max))
        cuts = {"cut": least, "partly_cut": most.removesuffix(least).strip()}
        return {key: words for key, words in cuts.items() if words}

    def _with_warnings(self, pictures: Iterable[Image.Image]) -> Iterator[Image.Image]:
        blanked, asked = 0, self.sampling.size
        for picture in pictures:
            if asked and picture.size != asked:
                note("Warning: the pipeline draws {}x{}, not {}x{}.".format(*picture.size, *asked))
                asked = None
            if "blanked" in picture.info:
                blanked += 1
                note(
                    f"Warning: the safety checker blanked the picture of seed "
                    f"{picture.info['seed']} ({blanked:,} so far). Try another seed or prompt."
                )
            yield picture

    def _paint(self, prompt: str, seed: int) -> Image.Image:
        output = self._call(prompt, seed)
        picture = output.images[0].convert("RGB")
        if any(any(getattr(output, flag, None) or ()) for flag in _SAFETY_FLAGS):
            picture.info["blanked"] = "by the safety checker"
        elif self.about["precision"] == "float16":  # diffusers makes black pixels of NaN
            require(
                picture.getbbox(),
                f"{self.source} drew a black picture, as a model does that overflows in float16. "
                "Use --precision bfloat16 or float32.",
            )
        return picture

    def _call(self, prompt: str, seed: int) -> Any:
        kind, device = type(self.pipeline).__name__, self.pipeline.device
        arguments = self.sampling.arguments(self._defaults, kind)
        generator = torch.Generator().manual_seed(seed)  # on the CPU, for the same noise anywhere
        with self.lock, torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)  # some schedulers ignore `generator`
            try:
                return self.pipeline(prompt=prompt, generator=generator, **arguments)
            except torch.OutOfMemoryError:
                raise UserError(
                    f"{self.source} ran out of memory on {device}. Try a smaller --size, "
                    "--precision bfloat16 or float16, or --device cpu."
                ) from None
            except (ValueError, RuntimeError, IndexError) as error:
                raise UserError(
                    f"{self.source} cannot draw with these settings: {first_line(error)}\n"
                    "Check its size, steps and guidance against its model card."
                ) from None
