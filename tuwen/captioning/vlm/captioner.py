"""Any image-to-text model of transformers as a captioner, with or without an adapter."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING, Self

import torch

from tuwen.captioning.pipeline import Caption, Captioner
from tuwen.data.records import Record
from tuwen.decoding.search import Search
from tuwen.decoding.seeding import EVALUATION_SEED, photo_seeds
from tuwen.errors import require_counts
from tuwen.pretrained.base_model import BaseModel
from tuwen.pretrained.generation import Answer, generate_answers, generate_arguments
from tuwen.pretrained.lora import Lora
from tuwen.pretrained.prompter import Prompter
from tuwen.pretrained.stages import InputReader, input_reader
from tuwen.text.chinese import language_of
from tuwen.vision.photos import Photo, each_photo

if TYPE_CHECKING:
    from peft import PeftModel
    from transformers import PreTrainedModel


@dataclass
class VLMCaptioner(Captioner):
    base: BaseModel
    prompter: Prompter
    search: Search
    precision: str = "auto"  # of the frozen weights
    lora: Lora | None = None
    adapter: "PeftModel" = None  # None until `lora`, or a peft folder, adds its layers
    image_side: object = None  # cache key of an external adapter, which may change the encoder
    has_device_map: bool = False

    def __post_init__(self) -> None:
        generate_arguments(self.search)  # refuses what does not apply

    @property
    def network(self) -> "PreTrainedModel":
        return self.prompter.network

    @property
    def loaded_precision(self) -> str:
        """What `precision` resolved to on this machine."""
        dtype = str(self.network.dtype).removeprefix("torch.")
        return f"4bit, {dtype}" if self.precision == "4bit" else dtype

    def adapted(self, lora: Lora) -> Self:
        lora = lora.for_network(self.network)
        return replace(self, lora=lora, adapter=lora.adapt(self.network))

    def to(self, device: torch.device) -> Self:
        """The weights keep the precision that they were loaded in."""
        if not self.has_device_map:
            self.network.to(device)
        return self

    def prompted(self, prompt: str | None = None, tiling: bool | None = None) -> Self:
        prompt = self.prompter.prompt if prompt is None else prompt
        tiling = self.prompter.tiling if tiling is None else tiling
        prompter = Prompter(self.network, self.prompter.processor, prompt, tiling)
        return replace(self, prompter=prompter)

    def candidates(
        self,
        photos: Photo | Iterable[Photo],
        batch_size: int = 16,
        seed: int | None = None,
        **search: object,
    ) -> Iterator[list[Caption]]:
        require_counts(batch_size=batch_size)
        generate_arguments(settings := self.search.changed(**search))
        remaining = iter(each_photo(photos))
        while batch := list(islice(remaining, batch_size)):
            inputs, seeds = [*map(self.prompter.inputs, batch)], photo_seeds(batch, settings, seed)
            yield from map(_captions, generate_answers(self.prompter, inputs, settings, seeds))

    def input_reader(self, records: Sequence[Record]) -> InputReader:
        self.network.eval()
        weights = self.base.weights_fingerprint
        key = [weights, self.image_side] if self.image_side else weights
        return input_reader(self.prompter, key, records)

    def for_records(self, records: Sequence[Record]) -> Callable[[Sequence[int]], list[Caption]]:
        generate_arguments(self.search)
        read = self.input_reader(records)

        def caption(rows: Sequence[int]) -> list[Caption]:
            inputs = [read(records[n]) for n in rows]
            seeds = photo_seeds([records[n].path for n in rows], self.search, EVALUATION_SEED)
            found = generate_answers(self.prompter, inputs, self.search, seeds)
            return [_captions(answers)[0] for answers in found]

        return caption

    def language(self) -> str | None:
        return language_of([self.prompter.prompt]) if self.prompter.prompt else None

    def summary(self) -> dict[str, str]:
        base, lora = self.base, self.lora
        return {
            "base model": f"`{base.name}`" + f", revision `{base.revision}`" * bool(base.revision),
            **({"adapter": f"LoRA of rank {lora.rank}, stored here"} if lora else {}),
            "prompt": self.prompter.prompt or "none",
            "tiling": "on" if self.prompter.tiling else "off",
        }


def _captions(answers: Sequence[Answer]) -> list[Caption]:
    return [Caption(text, text.split(), score, is_cut) for text, score, is_cut in answers]
