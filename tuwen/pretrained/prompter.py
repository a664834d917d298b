"""A model's inputs for photos and a prompt, and its tokens for an answer."""

import re
import sys
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING

from PIL import Image

from tuwen.errors import require
from tuwen.pretrained.inputs import model_arguments
from tuwen.storage.tensor_cache import Tensors
from tuwen.vision.photos import Photo, load_photo

if TYPE_CHECKING:
    from transformers import PreTrainedModel, ProcessorMixin

DEFAULT_PROMPT, MAX_PROMPT_CHARACTERS = "Describe this photo in one short sentence.", 2000
TILING_SWITCHES = ("do_image_splitting", "crop_to_patches", "do_pan_and_scan")
_PLACEHOLDER, THINK, END_THINK = "CAPTION-GOES-HERE", "<think>", "</think>"


class Prompter:
    """With no chat template, a prompt is text for the model to continue."""

    def __init__(
        self,
        network: "PreTrainedModel",
        processor: "ProcessorMixin",
        prompt: str | None,
        tiling: bool,
    ) -> None:
        self.network, self.processor, self.tokenizer = network, processor, processor.tokenizer
        self.is_chat, self.tiling = bool(getattr(processor, "chat_template", None)), tiling
        self.prompt = DEFAULT_PROMPT * self.is_chat if prompt is None else str(prompt)
        require(
            len(self.prompt) <= MAX_PROMPT_CHARACTERS,
            f"A prompt may have at most {MAX_PROMPT_CHARACTERS:,} characters.",
        )
        for token in self.tokenizer.added_tokens_decoder.values():
            is_in_prompt = token.special and token.content in self.prompt
            require(not is_in_prompt, f"{token.content} is the model's own token. Leave it out.")
        switches = [name for name in TILING_SWITCHES if hasattr(processor.image_processor, name)]
        require(switches or not tiling, "tiling does not apply: this model has no such switch.")
        self.options = {"images_kwargs": dict.fromkeys(switches, tiling)} if switches else {}
        can_stop_thinking = "enable_thinking" in str(getattr(processor, "chat_template", ""))
        self.template_options = {"enable_thinking": False} if can_stop_thinking else {}

    def inputs(self, photo: Photo) -> Tensors:
        """A batch of one."""
        inputs = self._processed(load_photo(photo))
        if self.drops_end_token:
            inputs |= {name: inputs[name][:, :-1] for name in ("input_ids", "attention_mask")}
        return inputs

    def chat_inputs(self, parts: Sequence[str | Image.Image]) -> Tensors:
        """A batch of one: a turn of these photos and texts."""
        options = {"tokenize": True, "return_dict": True, "return_tensors": "pt"}
        return dict(
            self.processor.apply_chat_template(
                [self._turn(parts)],
                add_generation_prompt=True,
                processor_kwargs={**self.options},
                **options,
                **self.template_options,
            )
        )

    @property
    def answer_prefix(self) -> str:
        """What the chat template puts between its request for an answer and the answer."""
        return self._answer_prefix_and_end[0]

    @property
    def answer_end(self) -> int:
        return self._answer_prefix_and_end[1]

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)

    def answers(self, captions: Sequence[str]) -> list[list[int]]:
        """Each ends with the token that ends the model's turn."""
        return [[*self.encode(self.answer_prefix + text), self.answer_end] for text in captions]

    def answer_text(self, tokens: Sequence[int]) -> str:
        """Decodes an answer, without the <think> block of a model that always reasons first."""
        visible = [token for token in tokens if token not in self._control_tokens]
        _, has_reasoning, answer = self.tokenizer.decode(visible).rpartition(END_THINK)
        if has_reasoning:
            return re.sub("</?answer>", "", answer)  # GLM's
        return "" if self._starts_reasoning or answer.lstrip().startswith(THINK) else answer

    def free_positions(self, inputs: Tensors) -> int:
        """How many tokens the model has positions for, after a photo and the prompt."""
        config = self.network.config
        positions = getattr(config.get_text_config(decoder=True), "max_position_embeddings", None)
        follows_prompt = "input_ids" in inputs and not config.is_encoder_decoder
        room = (positions or sys.maxsize) - (inputs["input_ids"].shape[1] if follows_prompt else 2)
        require(
            room > 0,
            f"A photo and the prompt fill the model's {positions} positions. Shorten the prompt, "
            "turn tiling off, or shrink the photo.",
        )
        return room

    @property
    def takes_text(self) -> bool:
        """Even with no prompt, a processor may need a text to put its image token into."""
        return bool(self.prompt) or hasattr(self.processor, "image_token")

    @property
    def drops_end_token(self) -> bool:
        return bool(self.prompt) and not self.is_chat and self._appends_end_token

    @cached_property
    def ends(self) -> list[int]:
        """The tokens at which the model stops."""
        if self.tokenizer.eos_token_id is None:  # BERT's tokeniser, in BLIP and GIT
            return [self.tokenizer.sep_token_id]
        stops = self.network.generation_config.eos_token_id or self.tokenizer.eos_token_id
        return [stops] if isinstance(stops, int) else list(stops)

    @cached_property
    def opening(self) -> list[int]:
        """The tokens before an answer, with any that the model's `generate` puts there itself."""
        forced = self.network.generation_config.forced_bos_token_id
        return self._opening(self.inputs(blank_photo())) + ([] if forced is None else [forced])

    @cached_property
    def _control_tokens(self) -> set[int]:
        added = self.tokenizer.added_tokens_decoder.items()
        return {
            n for n, token in added if token.special and token.content not in (THINK, END_THINK)
        }

    @cached_property
    def _starts_reasoning(self) -> bool:
        return self.is_chat and self._chat(add_generation_prompt=True).rstrip().endswith(THINK)

    @cached_property
    def _appends_end_token(self) -> bool:
        """GIT's tokeniser ends any text, and its model would then have nothing to continue."""
        is_decoder_only = not self.network.config.is_encoder_decoder
        return is_decoder_only and self._opening(self._processed(blank_photo()))[-1] in self.ends

    @cached_property
    def _answer_prefix_and_end(self) -> tuple[str, int]:
        if not self.is_chat:
            is_mid_line = self.prompt and not self.network.config.is_encoder_decoder
            is_mid_line = is_mid_line and self.tokenizer.decode(self.opening[-1:]).strip()
            return " " * bool(is_mid_line), self.ends[0]
        answer = {"role": "assistant", "content": [{"type": "text", "text": _PLACEHOLDER}]}
        asked, whole = self._chat(add_generation_prompt=True), self._chat(answer)
        before, _, after = whole.rpartition(_PLACEHOLDER)
        tail = self.tokenizer(after, add_special_tokens=False)["input_ids"]
        end = next((token for token in tail if token in self.ends), self.ends[0])
        prefix = before[len(asked) :] if before.startswith(asked) else ""
        return prefix + END_THINK * (self._starts_reasoning and END_THINK not in prefix), end

    def _chat(self, *answers: Mapping[str, object], **options: bool) -> str:
        turns = [self._turn([blank_photo(), self.prompt]), *answers]
        return self.processor.apply_chat_template(turns, **options, **self.template_options)

    def _opening(self, inputs: Tensors) -> list[int]:
        arguments = model_arguments(self.network, inputs)
        one_step = {"max_new_tokens": 1, "num_beams": 1, "num_return_sequences": 1}
        found = self.network.generate(**arguments, **one_step, do_sample=False)
        return found[0, :-1].tolist()

    def _processed(self, image: Image.Image) -> Tensors:
        if not self.is_chat:
            text = {"text": self.prompt} if self.takes_text else {}
            inputs = self.processor(images=image, return_tensors="pt", **text, **self.options)
            require(
                "input_ids" in inputs or not self.prompt,
                "A prompt does not apply: this model reads the photo alone.",
            )
            return {name: each for name, each in inputs.items() if name != "labels"}
        return self.chat_inputs([image, self.prompt])

    def _turn(self, parts: Sequence[str | Image.Image]) -> Mapping[str, object]:
        """Adjacent texts are joined, since some templates would put a line between."""
        content: list[Mapping[str, object]] = []
        for is_text, run in groupby(parts, lambda part: isinstance(part, str)):
            if is_text:
                text = self._special_tokens.sub(" ", "".join(map(str, run)))
                content.append({"type": "text", "text": text})
            else:
                content += [{"type": "image", "image": image} for image in run]
        return {"role": "user", "content": content}

    @cached_property
    def _special_tokens(self) -> re.Pattern[str]:
        """Finds them in a description, where the model would obey them."""
        tokens = (self.tokenizer.added_tokens_decoder[n].content for n in self._control_tokens)
        return re.compile("|".join(map(re.escape, sorted(tokens))) or "(?!)")


def blank_photo() -> Image.Image:
    return Image.new("RGB", (64, 64), "grey")
