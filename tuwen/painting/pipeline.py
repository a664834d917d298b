"""Text in, picture out: what any painter offers, whatever its network and its tokens."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Protocol, Self

from PIL import Image

from tuwen.errors import require, require_counts
from tuwen.painting.outputs import save_picture
from tuwen.storage.files import require_folder
from tuwen.storage.loading import Pipeline

MAX_PICTURES, MAX_PROMPT_CHARACTERS, MAX_SEED = 100_000, 2000, 2**32 - 1


class Painter(Pipeline, Protocol):
    """A subclass needs only `image_size`, `to` and `pictures`."""

    @property
    def image_size(self) -> int: ...

    def pictures(
        self,
        prompts: str | Iterable[str],
        seed: int = 0,
        count: int = 1,
        truncation: float | None = None,
        steps: int | None = None,
    ) -> Iterator[Image.Image]:
        """Those of `draw`, or with `steps` of `interpolate`. All is checked before the first."""

    def draw(
        self,
        prompts: str | Iterable[str],
        out: str | os.PathLike[str] | None = None,
        seed: int = 0,
        count: int = 1,
        truncation: float | None = None,
    ) -> list[Image.Image]:
        """`count` pictures of each prompt. The folder `out` gets them as PNGs.

        The first picture has the seed `seed`, and each further one the next, so no two share their
        noise. A picture's `info` has the prompt and seed that draw it again. `truncation` bounds
        the noise: lower is safer.
        """
        return _kept(lambda: self.pictures(prompts, seed, count, truncation), out)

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
        return _kept(lambda: self.pictures([first, last], seed, 1, truncation, steps), out)

    def with_sampling(
        self, steps: int | None = None, guidance: float | None = None, size: int | str | None = None
    ) -> Self:
        """A pipeline of diffusers with other settings. `size` is a side, or such as "768x512"."""
        require(
            steps is None and guidance is None and size is None,
            "Steps, guidance and size are for a pipeline of diffusers. This model draws at "
            f"{self.image_size} px, in one step.",
        )
        return self

    def sample(self, prompts: Sequence[str], seeds: Sequence[int]) -> Iterator[Image.Image]:
        """A picture for each pair, for evaluation, where no prompt is refused."""
        return (next(self.pictures(text, seed)) for text, seed in zip(prompts, seeds, strict=True))

    def words(self, prompt: str) -> list[tuple[str, bool]]:
        """Each word, and whether it is known."""
        return [(word, True) for word in prompt.split()]

    def unread_words(self, prompt: str) -> list[str]:
        """Those beyond the most that the model reads."""
        return []

    def teachers(self) -> list[str]:
        """The pretrained networks that took part in its training, which may not score it."""
        return []

    def adversary(self) -> str | None:
        """A pretrained network that it learned to fool, which would flatter any score."""
        return None

    def require_language(self, language: str, dataset: str) -> None:
        """Refuses prompts that it could not read."""
        return None


def require_prompt(prompt: str) -> None:
    require(isinstance(prompt, str), f"A prompt must be text, not {prompt!r:.60}.")
    require(
        len(prompt) <= MAX_PROMPT_CHARACTERS,
        f"A prompt may have up to {MAX_PROMPT_CHARACTERS} characters: {prompt[:30]!r}...",
    )
    require(
        not any("\ud800" <= character <= "\udfff" for character in prompt),
        f"The prompt {prompt!a} is not UTF-8. Set the terminal to UTF-8, or use --file.",
    )


def validate_arguments(
    prompts: int, seed: int, count: int, truncation: float | None, steps: int | None
) -> None:
    require(prompts, "Give at least one prompt.")
    require_counts(count=count)
    require_counts(0, seed=seed)
    require(truncation is None or truncation >= 0, "truncation must be 0 or more, such as 1.5.")
    if steps is not None:
        require_counts(2, steps=steps)
        require(prompts == 2, f"Interpolation goes between two prompts, not {prompts}.")
    total = count * (steps or prompts)
    require(total <= MAX_PICTURES, f"{total:,} pictures are over the limit of {MAX_PICTURES:,}.")
    last = seed + (count if steps else total) - 1
    require(last <= MAX_SEED, f"Seeds go up to {MAX_SEED}, and the last picture's would be {last}.")


def _kept(
    draw: Callable[[], Iterable[Image.Image]], out: str | os.PathLike[str] | None
) -> list[Image.Image]:
    if out is None:
        return list(draw())
    require_folder(folder := Path(out).expanduser(), "out", "PNG files")
    pictures = list(draw())
    for picture in pictures:
        picture.info["path"] = save_picture(picture, folder)
    return pictures
