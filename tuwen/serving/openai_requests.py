"""OpenAI's requests as jobs. A parameter is honoured, cannot change the result, or is refused."""

import base64
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from tuwen.errors import suggestion
from tuwen.serving.jobs import Job, PictureJob, Refusal, TextJob

MAX_CHOICES, MAX_BEAMS, MAX_PHOTOS = 16, 16, 10  # so that no request holds up the others for long
MAX_SIDE = 1536  # of a square. A picture that fills the memory would fail every waiting request
_DATA_URL = re.compile(r"\s*data:[^,]{0,200};base64,", re.IGNORECASE)
_TILING = {"auto": None, "low": False, "high": True, "original": True}
_SEARCH = (
    *("temperature", "top_p", "top_k", "beam_size", "length_penalty", "no_repeat_ngram"),
    *("repetition_penalty", "begin_with", "must_include", "must_exclude", "best_of"),
)

Positive = Annotated[int, Field(ge=1)]
Strings = Annotated[list[str], BeforeValidator(lambda x: [x] if isinstance(x, str) else x)]


class _Object(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)

    harmless: ClassVar[tuple[str, ...]] = ()  # these never change a result
    neutral: ClassVar[Mapping[str, tuple[object, ...]]] = {}  # these do, except at these values

    @model_validator(mode="before")
    @classmethod
    def _account_for_each_parameter(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        given = {name: value for name, value in given.items() if value is not None}
        for name in sorted(given.keys() - {*cls.model_fields, *cls.harmless}):
            if name not in cls.neutral:
                message = f"{name:.60} is not supported.{suggestion(name[:60], cls.model_fields)}"
                raise Refusal(400, message, name[:60], "unsupported_parameter")
            if given[name] not in cls.neutral[name]:
                message = f"{name}={given[name]!r:.60} is not supported. Leave it out."
                raise Refusal(400, message, name, "unsupported_value")
        return given


class _ImageUrl(_Object):
    url: str
    detail: Literal["auto", "low", "high", "original"] = "auto"


class _Part(_Object):
    harmless = ("prompt_cache_breakpoint", "cache_control")

    type: Literal["text", "image_url"]
    text: str = ""
    image_url: Annotated[
        _ImageUrl | None, BeforeValidator(lambda x: {"url": x} if isinstance(x, str) else x)
    ] = None


class _Message(_Object):
    harmless = ("name",)

    role: str
    content: Annotated[
        list[_Part],
        BeforeValidator(lambda x: [{"type": "text", "text": x}] if isinstance(x, str) else x),
    ]


class _StreamOptions(_Object):
    harmless = ("include_obfuscation",)

    include_usage: bool = False


class OpenAIRequest(_Object):
    model: str | None = None
    n: Annotated[Positive, Field(le=MAX_CHOICES)] = 1
    seed: int | None = None
    stream: bool = False

    @classmethod
    def parse(cls, body: bytes | bytearray) -> Self:
        try:
            return cls.model_validate_json(body)
        except ValidationError as error:
            fault = error.errors(include_input=False)[0]
            param = ".".join(map(str, fault["loc"])) or None
            raise Refusal(400, f"{param or 'The request'}: {fault['msg']}.", param) from None

    def job(self, ticket: Path) -> Job:
        """Any files that it needs are written beside the ticket."""
        raise NotImplementedError

    def _seed(self) -> int | None:
        return None if self.seed is None else self.seed % 2**32  # OpenAI's have 64 bits


class ChatRequest(OpenAIRequest):
    harmless = (
        *("user", "safety_identifier", "metadata", "store", "service_tier", "prediction"),
        *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"),
        "parallel_tool_calls",
    )
    neutral: ClassVar = {
        **dict.fromkeys(["frequency_penalty", "presence_penalty", "logprobs"], (0,)),
        **dict.fromkeys(["tools", "functions"], ([],)),
        **dict.fromkeys(["tool_choice", "function_call"], ("none", "auto")),
        "top_logprobs": (0,),
        "logit_bias": ({},),
        "modalities": (["text"],),
        "response_format": ({"type": "text"},),
        "reasoning_effort": ("none",),
        "verbosity": ("medium",),
    }

    messages: list[_Message]
    max_tokens: Positive | None = None
    max_completion_tokens: Positive | None = None
    stop: Strings = []
    stream_options: _StreamOptions = _StreamOptions()
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    # tuwen's own search settings
    top_k: int | None = None
    beam_size: Annotated[Positive, Field(le=MAX_BEAMS)] | None = None
    best_of: Annotated[Positive, Field(le=MAX_BEAMS)] | None = None
    length_penalty: float | None = None
    no_repeat_ngram: int | None = None
    repetition_penalty: Annotated[float, Field(ge=0.01, le=100)] | None = None  # or it overflows
    begin_with: str | None = None
    must_include: Strings | None = None
    must_exclude: Strings | None = None

    @property
    def prompt(self) -> str:
        texts = (part.text.strip() for message in self.messages for part in message.content)
        return "\n".join(filter(None, texts))

    def job(self, ticket: Path) -> TextJob:
        if [m.role for m in self.messages if m.role not in ("system", "developer")] != ["user"]:
            message = "Send one user message, and any system message. There is no conversation."
            raise Refusal(400, message, "messages")
        parts = [part for message in self.messages for part in message.content]
        images = [part.image_url for part in parts if part.image_url]
        if not 1 <= len(images) <= MAX_PHOTOS:
            message = f"Send 1 to {MAX_PHOTOS} photos as image_url parts, not {len(images)}."
            raise Refusal(400, message, "messages")
        tilings = {_TILING[image.detail] for image in images}
        if len(tilings) > 1:
            raise Refusal(400, "Give every photo the same detail.", "messages")
        photos = [ticket.with_name(f"photo {number}") for number in range(1, len(images) + 1)]
        for photo, image in zip(photos, images, strict=True):
            photo.write_bytes(_decoded(image.url, photo.name.capitalize()))
            image.url = ""  # so that a waiting request holds little memory
        limit = min(filter(None, [self.max_tokens, self.max_completion_tokens]), default=None)
        asked = self.prompt or None, self.n, self._seed()
        return TextJob(ticket, *asked, photos, tilings.pop(), limit, self._search())

    def _search(self) -> dict[str, object]:
        given = {name: value for name in _SEARCH if (value := getattr(self, name)) is not None}
        if self.temperature == 0:
            shaping = ("temperature", "top_p", "top_k", "best_of")
            return {name: given[name] for name in given if name not in shaping} | {"sample": False}
        asks_to_sample = self.temperature or self.top_k or self.top_p not in (None, 1)
        return given | ({"sample": True} if asks_to_sample else {})


class ImageRequest(OpenAIRequest):
    harmless = ("user", "safety_identifier")
    neutral: ClassVar = {
        "quality": ("auto", "standard"),
        "background": ("auto", "opaque"),
        "moderation": ("auto", "low"),
        "partial_images": (0,),
    }

    prompt: str
    size: str = "auto"
    response_format: Literal["b64_json", "url"] = "b64_json"
    output_format: Literal["png", "jpeg", "webp"] = "png"
    output_compression: Annotated[int, Field(ge=0, le=100)] = 100
    truncation: float | None = None  # tuwen's own

    def job(self, ticket: Path) -> PictureJob:
        if self.output_format == "png" and self.output_compression != 100:
            raise Refusal(400, "output_compression is for jpeg and webp.", "output_compression")
        file = _checked_size(self.size.lower()), self.output_format, self.output_compression
        return PictureJob(ticket, self.prompt, self.n, self._seed(), *file, self.truncation)


def _checked_size(size: str) -> str:
    sides = re.fullmatch(r"([0-9]{1,4})x([0-9]{1,4})", size)
    if size == "auto" or (sides and int(sides[1]) * int(sides[2]) <= MAX_SIDE**2):
        return size
    message = (
        f"size is a width and height such as 768x512, with no more pixels than {MAX_SIDE}x"
        f"{MAX_SIDE}, or auto for the server's own. It cannot be {size!r:.40}."
    )
    raise Refusal(400, message, "size", "unsupported_value")


def _decoded(url: str, name: str) -> bytes:
    if not (prefix := _DATA_URL.match(url)):
        message = (
            f"{name} is not a data URL. This server fetches no address and opens no path, so send "
            "the photo itself, as data:image/jpeg;base64,..."
        )
        raise Refusal(400, message, "messages", "invalid_image_url")
    text = "".join(url[prefix.end() :].split()).rstrip("=")
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), "-_", validate=True)
    except ValueError:
        raise Refusal(400, f"{name} is not valid base64.", "messages", "invalid_base64") from None
