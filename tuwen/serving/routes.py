"""OpenAI's routes. LitServe's own OpenAISpec has no seed, no pictures and no cut texts."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from litserve.specs.base import LitSpec
from litserve.utils import LitAPIStatus, ResponseBufferItem
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from tuwen.serving.jobs import Job, Refusal
from tuwen.serving.openai_requests import ChatRequest, ImageRequest, OpenAIRequest
from tuwen.serving.openai_responses import chat_response, image_response, json_response
from tuwen.serving.settings import Limits
from tuwen.storage.files import Json

R = TypeVar("R", bound=OpenAIRequest)
STALL_SECONDS = 30  # an upload that stops for this long gives up its place in the queue
LOADING = Refusal(503, "The model is loading. Try again shortly.")


class OpenAIRoutes(LitSpec):
    def __init__(self, name: str, limits: Limits, folder: Path) -> None:
        super().__init__()
        self.name, self.limits, self.folder, self.api_path = name, limits, folder, "/v1"
        self.closed: Refusal | None = LOADING  # why it takes no requests
        self.admitted, self.created = 0, int(time.time())
        self.add_endpoint("/v1/chat/completions", self.chat, ["POST"])
        self.add_endpoint("/v1/images/generations", self.images, ["POST"])
        self.add_endpoint("/v1/models", self.models, ["GET"])
        self.add_endpoint("/v1/models/{name:path}", self.model, ["GET"])

    def __getstate__(self) -> Json:
        """All that LitServe reads of it in the model's process."""
        return {"api_path": self.api_path}

    async def chat(self, request: Request) -> Response:
        return await self._answer(request, ChatRequest, chat_response)

    async def images(self, request: Request) -> Response:
        return await self._answer(request, ImageRequest, image_response)

    async def models(self) -> Response:
        return json_response({"object": "list", "data": [self._card()]})

    async def model(self, name: str) -> Response:
        self._require_model(name)
        return json_response(self._card())

    def close(self, refusal: Refusal) -> None:
        """The requests that wait for the model get this too."""
        self.closed = refusal
        for waiting in self.response_buffer.values():
            if not waiting.event.is_set():
                waiting.response = refusal, LitAPIStatus.ERROR
                waiting.event.set()

    async def _answer(
        self, request: Request, kind: type[R], respond: Callable[[R, str, Any], Response]
    ) -> Response:
        async with self._ticket() as ticket:
            asked = await asyncio.to_thread(kind.parse, await self._body(request))
            self._require_model(asked.model or self.name)
            job = await asyncio.to_thread(asked.job, ticket)
            return respond(asked, self.name, await self._result(job, request))

    @asynccontextmanager
    async def _ticket(self) -> AsyncIterator[Path]:
        """A place in the queue. It is taken before the body is read, which bounds the memory."""
        if self.admitted >= self.limits.queue_size:
            message = (
                f"The queue is full, with {self.admitted} requests. Try again shortly, or start "
                "the server with a larger --queue-size."
            )
            raise Refusal(429, message, code="rate_limit_exceeded")
        self.admitted += 1
        try:
            with TemporaryDirectory(dir=self.folder, ignore_cleanup_errors=True) as folder:
                (ticket := Path(folder, "ticket")).touch()
                yield ticket
        finally:
            self.admitted -= 1

    async def _body(self, request: Request) -> bytearray:
        if not request.headers.get("content-type", "").lower().startswith("application/json"):
            raise Refusal(415, "Send JSON, with the header Content-Type: application/json.")
        body, chunks = bytearray(), request.stream()
        announced = int(request.headers.get("content-length", 0))
        try:
            while max(announced, len(body)) <= self.limits.request_megabytes * 1e6:
                if not (chunk := await asyncio.wait_for(anext(chunks), STALL_SECONDS)):
                    return body
                body += chunk
        except (TimeoutError, ClientDisconnect):
            raise Refusal(408, "The request stopped arriving. Send it again.") from None
        message = (
            f"A request may have up to {self.limits.request_megabytes:g} MB, and base64 adds a "
            "third to a photo. Shrink it, or start the server with a larger --max-request-mb."
        )
        raise Refusal(413, message, code="request_too_large")

    async def _result(self, job: Job, request: Request) -> object:
        if self.closed:
            raise Refusal(*self.closed.args)
        uid = uuid.uuid4().hex
        self.response_buffer[uid] = waiting = ResponseBufferItem(asyncio.Event())
        withdrawal = asyncio.create_task(_withdraw_on_disconnect(request, job))
        try:
            self.request_queue.put((self.response_queue_id, uid, time.monotonic(), job))
            await waiting.event.wait()
        finally:
            withdrawal.cancel()
            del self.response_buffer[uid]
        result, _ = waiting.response
        if isinstance(result, Refusal):
            raise Refusal(*result.args)  # a new one, since a shared one would collect tracebacks
        return result

    def _card(self) -> Json:
        return {"id": self.name, "object": "model", "created": self.created, "owned_by": "tuwen"}

    def _require_model(self, name: str) -> None:
        if name != self.name:
            message = (
                f"This server has the model {self.name!r}, not {name!r:.80}. Ask for that, or "
                "start the server with another --name."
            )
            raise Refusal(404, message, "model", "model_not_found")


async def _withdraw_on_disconnect(request: Request, job: Job) -> None:
    await request.receive()  # after the body, the only message is that the client has left
    job.ticket.unlink()
