"""Stopping a run on a signal. It imports no torch, so that it works during start-up."""

import os
import shlex
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from tuwen.console import note

_NAMES = "SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2"  # the last two warn of a job's time limit
STOP_SIGNALS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]


class Stopped(SystemExit):
    """A signal ended the run. The exit status is the one that a shell gives for that signal."""

    def __init__(self, number: int, message: str = "Stopped.") -> None:
        super().__init__(128 + number)
        self.message = message


def raise_stopped(number: int, frame: object) -> NoReturn:
    """A signal handler. Repeats of the signal are ignored, so that the clean-up can finish."""
    signal.signal(number, signal.SIG_IGN)
    raise Stopped(number)


@contextmanager
def saying_how_to_resume(run_dir: str | None = None) -> Iterator[None]:
    try:
        yield
    except (Stopped, KeyboardInterrupt) as error:
        stopped = error if isinstance(error, Stopped) else Stopped(signal.SIGINT)
        how = f"with {shlex.quote(f'run_dir={run_dir}')}" if run_dir else "again."
        note(f"{stopped.message} To resume, run the same command {how}")
        raise stopped from None


@contextmanager
def stopping_on_sigterm() -> Iterator[None]:
    """SIGTERM unwinds the stack, as Ctrl-C does."""
    before = signal.getsignal(signal.SIGTERM)
    if before == signal.SIG_DFL:  # submitit ignores it, to outlive a preemption and requeue
        signal.signal(signal.SIGTERM, raise_stopped)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def end_with_parent() -> None:
    """A process whose parent was killed would keep the run's folder locked, or wait for ever."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
