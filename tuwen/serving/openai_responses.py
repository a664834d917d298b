"""Results and refusals as OpenAI's responses."""

import json
import time
import uuid
from base64 import b64encode
from collections.abc import Iterable, Sequence

from starlette.responses import Response

from tuwen.serving.jobs import Picture, Refusal, Text
from tuwen.serving.openai_requests import ChatRequest, ImageRequest
from tuwen.storage.files import Json

_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "2"},
    503: {"Retry-After": "10"},
}


def error_response(refusal: Refusal) -> Response:
    status = refusal.status
    kind = _ERROR_TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    error = {"message": refusal.message, "type": kind, "param": refusal.param, "code": refusal.code}
    return json_response({"error": error}, status)


def json_response(body: Json, status: int = 200) -> Response:
    text = json.dumps(body, ensure_ascii=False).encode(errors="replace")
    return Response(text, status, _HEADERS.get(status), "application/json")


def chat_response(request: ChatRequest, model: str, texts: Sequence[Text]) -> Response:
    """A stream is sent once the text is whole, since a beam search may change its first word."""
    head: Json = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": model}
    read, made = len(request.prompt.split()), sum(text.words for text in texts)
    usage = {"prompt_tokens": read, "completion_tokens": made, "total_tokens": read + made}
    choices = [_choice(index, text, request.stop) for index, text in enumerate(texts)]
    if not request.stream:
        whole = {"object": "chat.completion", "choices": choices, "usage": usage}
        return json_response(head | whole)
    head |= {"object": "chat.completion.chunk"}
    chunks: list[Json] = []
    for choice in choices:
        text = {"index": choice["index"], "delta": choice.pop("message"), "finish_reason": None}
        chunks += [head | {"choices": [text]}, head | {"choices": [choice | {"delta": {}}]}]
    if request.stream_options.include_usage:
        chunks.append(head | {"choices": [], "usage": usage})
    return _events([*(f"data: {json.dumps(chunk)}" for chunk in chunks), "data: [DONE]"])


def image_response(request: ImageRequest, model: str, pictures: Sequence[Picture]) -> Response:
    now, form = int(time.time()), request.output_format
    head = {"model": model, "size": pictures[0].size, "output_format": form, "background": "opaque"}
    data = [{"b64_json": b64encode(each.file).decode(), **each.about} for each in pictures]
    if request.stream:
        head |= {"type": (kind := "image_generation.completed"), "quality": "auto"}
        events = (json.dumps({**head, "created_at": now, **each}) for each in data)
        return _events(f"event: {kind}\ndata: {event}" for event in events)
    if request.response_format == "url":  # the server keeps no picture, so the URL holds it
        for each in data:
            each["url"] = f"data:image/{form};base64,{each.pop('b64_json')}"
    return json_response({**head, "created": now, "data": data})


def _choice(index: int, text: Text, stops: Sequence[str]) -> Json:
    ends = [text.text.index(stop) for stop in stops if stop and stop in text.text]
    return {
        "index": index,
        "message": {"role": "assistant", "content": text.text[: min(ends, default=None)]},
        "finish_reason": "length" if text.is_cut and not ends else "stop",
        **({} if text.seed is None else {"seed": text.seed}),
    }


def _events(events: Iterable[str]) -> Response:
    return Response("".join(f"{event}\n\n" for event in events), media_type="text/event-stream")
