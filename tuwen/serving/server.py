"""Starting, watching and stopping the server's processes.

LitServe gives the app, the queues and the model's process. Its `run` is not used: that binds only
three addresses, waits for ever if the model is killed while it loads, leaves requests unanswered
if it is killed later, and leaves its processes behind on SIGTERM.
"""

import asyncio
import os
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from ipaddress import ip_address
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn
from litserve import LitServer, configure_logging
from litserve.utils import WorkerSetupStatus, wrap_litserve_start
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from tuwen.console import note
from tuwen.errors import UserError
from tuwen.serving.access import RequireAccess, api_key
from tuwen.serving.jobs import Refusal
from tuwen.serving.openai_responses import error_response
from tuwen.serving.routes import OpenAIRoutes
from tuwen.serving.settings import Limits, ModelSettings
from tuwen.serving.worker import ModelAPI, exit_with

GRACE_SECONDS = 30  # for the requests that are waiting when it is told to stop
# Longer than clients keep a connection, or one may be closed just as they use it.
KEEP_ALIVE_SECONDS = 120
_FROM_TERMINAL = [each for each in signal.Signals if each.name in ("SIGINT", "SIGHUP")]
_CRASHED = Refusal(503, "The model's process ended, and is starting again. Try again shortly.")
_STOPPING = Refusal(503, "The server is stopping.")


def serve(
    model: ModelSettings,
    name: str,
    host: str,
    port: int,
    limits: Limits,
    on_ready: Callable[[str], None],
) -> None:
    """Until Ctrl-C or SIGTERM. `on_ready` gets the base URL once the model has loaded."""
    listener, key = _listen(host, port)
    address, port = listener.getsockname()[:2]
    url = f"http://{f'[{address}]' if ':' in address else address}:{port}/v1"
    with listener, TemporaryDirectory(prefix="tuwen-serve-", ignore_cleanup_errors=True) as folder:
        routes = OpenAIRoutes(name, limits, Path(folder))
        api = ModelAPI(model, routes, limits.batch_size, Path(folder))
        configure_logging("warning", stream=sys.stderr)
        # The accelerator only counts the processes. The model goes to tuwen's own --device.
        engine = LitServer(
            api, "cpu", middlewares=[(RequireAccess, {"key": key})], disable_openapi_url=True
        )
        for handled in (Refusal, HTTPException, Exception):
            engine.app.add_exception_handler(handled, _as_openai_error)
        config = uvicorn.Config(engine.app, log_level="warning", access_log=False, ws="none")
        config.timeout_keep_alive, config.timeout_graceful_shutdown = KEEP_ALIVE_SECONDS, 5
        supervisor = Supervisor(engine, routes, _HttpServer(config))
        with supervisor.handling_signals(), _started(engine):
            asyncio.run(supervisor.run(listener, lambda: on_ready(url)))


class _HttpServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the supervisor has them


@dataclass
class Supervisor:
    engine: LitServer
    routes: OpenAIRoutes
    http: uvicorn.Server
    stops: int = 0  # how often it was told to stop

    @contextmanager
    def handling_signals(self) -> Iterator[None]:
        def count(*_: object) -> None:
            self.stops += 1

        heeded = [s for s in _FROM_TERMINAL if signal.getsignal(s) != signal.SIG_IGN]  # for nohup
        with _handling([signal.SIGINT, signal.SIGTERM, *heeded], count):
            yield

    async def run(self, listener: socket.socket, on_ready: Callable[[], None]) -> None:
        serving = asyncio.create_task(self.http.serve([listener]))
        try:
            await self._load()
            if not self.stops:
                on_ready()
            while await self._until(lambda: False):
                note(f"The model's process {self._ending()}. Starting it again.")
                self.routes.close(_CRASHED)
                with _handling(_FROM_TERMINAL, signal.SIG_IGN):
                    workers = self.engine.launch_inference_worker(self.engine.lit_api)
                self.engine.inference_workers = workers
                await self._load()
            await self._drain()
        except (EOFError, ConnectionError):  # a signal to the whole group ends the queues too
            if not self.stops:
                raise UserError("The process that holds the server's queue has ended.") from None
        finally:
            self.routes.close(_STOPPING)
            self.http.should_exit = True
            await serving

    async def _load(self) -> None:
        status = self.engine.workers_setup_status
        if not await self._until(lambda: WorkerSetupStatus.READY in status.values()):
            return
        if not self._is_alive():
            if (self.engine.inference_workers[0].exitcode or 0) >= 0:
                sys.exit(1)  # it has said why
            raise UserError(f"The model's process {self._ending()} while it loaded.")
        self.routes.closed = None

    async def _until(self, condition: Callable[[], bool]) -> bool:
        """Or until the model's process ends. False if the server was told to stop."""
        while not self.stops and self._is_alive() and not condition():
            await asyncio.sleep(0.1)
        await asyncio.sleep(0.1)  # a signal to the whole group may reach this process last
        return not self.stops

    async def _drain(self) -> None:
        self.routes.closed, deadline = _STOPPING, time.monotonic() + GRACE_SECONDS
        if waiting := self.routes.response_buffer:
            note(f"Finishing {len(waiting)} requests. Another Ctrl-C stops at once.")
        while waiting and self.stops == 1 and self._is_alive() and time.monotonic() < deadline:
            await asyncio.sleep(0.1)

    def _is_alive(self) -> bool:
        return bool(self.engine.inference_workers[0].is_alive())

    def _ending(self) -> str:
        code = self.engine.inference_workers[0].exitcode
        if code >= 0:
            return f"ended with status {code}"
        name = signal.Signals(-code).name
        return f"was ended by {name}" + ", perhaps for lack of memory" * (name == "SIGKILL")


def _listen(host: str, port: int) -> tuple[socket.socket, str | None]:
    """The socket, and the key that guards it."""
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, *_, address = min(found)  # IPv4, if the name has both
        key = api_key(is_required=not ip_address(address[0]).is_loopback)
        return socket.create_server(address, family=family, backlog=2048), key
    except (OSError, UnicodeError) as error:
        raise UserError(
            f"Cannot listen on {host}, port {port}: {error}. Give another --host or --port."
        ) from None


@contextmanager
def _started(engine: LitServer) -> Iterator[None]:
    if hasattr(os, "register_at_fork"):  # LitServe forks the process that holds the queues
        os.register_at_fork(after_in_child=partial(_after_fork, os.getpid()))
    stack = ExitStack()
    # They inherit this, so Ctrl-C reaches only the supervisor, which lets them finish.
    with _handling(_FROM_TERMINAL, signal.SIG_IGN):
        stack.enter_context(wrap_litserve_start(engine))
    try:
        yield
    finally:
        for worker in engine.inference_workers:
            worker.kill()
        with suppress(EOFError, OSError):  # the queues may be gone already
            stack.close()


def _after_fork(parent: int) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    exit_with(parent)


@contextmanager
def _handling(
    signals: list[signal.Signals], handler: Callable[..., None] | signal.Handlers
) -> Iterator[None]:
    before = {each: signal.signal(each, handler) for each in set(signals)}
    try:
        yield
    finally:
        for each, earlier in before.items():
            signal.signal(each, earlier)


async def _as_openai_error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        message = (
            f"{error.detail}: {request.method} {request.url.path:.100}. The routes are POST "
            "/v1/chat/completions, POST /v1/images/generations, GET /v1/models and GET /health."
        )
        error = Refusal(error.status_code, message)
    failure = Refusal(500, "The server failed on this request. Its log has the cause.")
    return error_response(error if isinstance(error, Refusal) else failure)
