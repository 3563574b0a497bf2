"""Runs the pure stages of a pass beside the event loop, and gives them up when a shutdown cannot wait."""

from collections.abc import Callable
from typing import TypeVar

import anyio

from controller.ports import InThread

T = TypeVar("T")

# How long a shutdown waits for one stage.
STAGE_GRACE = 0.5


class GivenUp(Exception):
    """A shutdown could not wait for a stage."""


class Background:
    def __init__(self, in_thread: InThread | None) -> None:
        self._in_thread = in_thread
        self._stage: anyio.CancelScope | None = None
        self._closing = self.gave_up = False

    async def run(self, work: Callable[[], T]) -> T:
        """Returns the result, or raises `GivenUp`. Without a thread, no other task runs meanwhile."""
        if self._in_thread is None:
            return work()
        with anyio.move_on_after(STAGE_GRACE if self._closing else None) as self._stage:
            return await self._in_thread(work)
        self.gave_up = True
        raise GivenUp

    def close(self) -> None:
        self._closing = True
        if self._stage:
            self._stage.deadline = anyio.current_time() + STAGE_GRACE
