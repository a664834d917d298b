"""The model's process, which LitServe starts and feeds."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from queue import Empty, Queue
from shutil import rmtree

from litserve import LitAPI
from litserve.loops import LitLoop
from litserve.specs.base import LitSpec
from litserve.transport.base import MessageTransport
from litserve.utils import LitAPIStatus, LoopResponseType

from tuwen.errors import exit_on_user_error
from tuwen.memory import reuse_freed_memory
from tuwen.serving.jobs import Job, Result
from tuwen.serving.settings import ModelSettings

BATCH_WAIT_SECONDS = 0.01  # after a request, for the next one


class ModelAPI(LitAPI):
    def __init__(self, settings: ModelSettings, spec: LitSpec, batch_size: int, folder: Path):
        super().__init__(batch_size, BATCH_WAIT_SECONDS, loop=JobLoop(), spec=spec)
        self.settings, self.folder, self.server_pid = settings, folder, os.getpid()

    def setup(self, device: str) -> None:
        exit_with(self.server_pid, self.delete_photos)
        reuse_freed_memory()
        from tuwen.serving.inference import load_runner

        with exit_on_user_error():
            self.runner = load_runner(self.settings, self.folder)

    def predict(self, jobs: Mapping[str, Job], **_: object) -> Iterator[tuple[str, Result]]:
        return self.runner.results(jobs)

    def health(self) -> bool:
        """Asked in the HTTP process."""
        return not self.spec.closed

    def delete_photos(self) -> None:
        rmtree(self.folder, ignore_errors=True)


class JobLoop(LitLoop):
    """LitServe's own loop polls each millisecond, and answers or fails a batch as a whole."""

    def run(
        self,
        api: ModelAPI,
        device: str,
        worker_id: int,
        requests: Queue,
        transport: MessageTransport,
        *_: object,
    ) -> None:
        try:
            for uid, result in api.predict(_next_batch(api, requests)):
                self.put_response(
                    transport, 0, uid, result, LitAPIStatus.OK, LoopResponseType.REGULAR
                )
        except (EOFError, ConnectionError):  # the queues' process has ended, and so the server
            api.delete_photos()
            sys.exit(1)


def _next_batch(api: ModelAPI, requests: Queue) -> dict[str, Job]:
    jobs: dict[str, Job] = {}
    with suppress(Empty):
        while len(jobs) < api.max_batch_size:
            # Never for ever: the wait of a killed process would take its successor's first job.
            _, uid, _, job = requests.get(timeout=api.batch_timeout if jobs else 0.5)
            jobs[uid] = job
    return jobs


def exit_with(parent: int, clean_up: Callable[[], None] = lambda: None) -> None:
    """Ends this process if its parent is killed, which would leave it holding memory or a port."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        clean_up()
        os._exit(1)

    if os.name == "posix":  # on Windows an orphan keeps its parent's id
        threading.Thread(target=watch, daemon=True).start()
