"""The processes of a distributed run, where one may keep the others waiting for hours.

Training's process group times out after half an hour, so these exchanges use another one.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import TypeVar, cast

from torch import distributed

from tuwen.errors import UserError, first_line

T = TypeVar("T")
TIMEOUT = timedelta(days=7)


class OtherProcessError(UserError):
    """Another process has failed or ended."""


def is_distributed() -> bool:
    return distributed.is_available() and distributed.is_initialized()


@dataclass(frozen=True)
class Processes:
    """Every process must make the same calls, in the same order."""

    count: int = 1

    @property
    def is_first(self) -> bool:
        return self.count == 1 or distributed.get_rank() == 0

    def gather(self, value: T) -> list[T]:
        values = [value] * self.count
        if self.count > 1:
            self._exchange(distributed.all_gather_object, values, value)
        return values

    def from_first(self, make: Callable[[], T]) -> T:
        if self.count == 1:
            return make()
        self._raise_if_any_failed()
        value: list[T | None] = [make() if self.is_first else None]
        self._raise_if_any_failed()
        self._exchange(distributed.broadcast_object_list, value, 0)
        return cast(T, value[0])

    @contextmanager
    def together(self) -> Iterator[None]:
        """Ends with a barrier. If one process fails in the block, the others raise its message."""
        try:
            yield
        except OtherProcessError:
            raise
        except Exception as error:
            with suppress(OtherProcessError):
                self._raise_if_any_failed(str(error) or type(error).__name__)
            raise
        self._raise_if_any_failed()

    def _raise_if_any_failed(self, failure: str = "") -> None:
        for rank, message in enumerate(self.gather(failure)):
            if message:
                raise OtherProcessError(f"Process {rank} failed: {message}")

    def _exchange(self, collective: Callable[..., None], *arguments: object) -> None:
        try:
            collective(*arguments, group=_long_timeout_group(distributed.group.WORLD))
        except RuntimeError as error:
            raise OtherProcessError(f"Another process has ended: {first_line(error)}") from None


@cache
def _long_timeout_group(world: object) -> object:
    return distributed.new_group(backend="gloo", timeout=TIMEOUT)
