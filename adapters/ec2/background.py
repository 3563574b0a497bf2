"""Reads that a listing can do without. Their failure or slowness is reported, and holds up no poll for long."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field

from controller.model.errors import Misconfigured, PortError, Unavailable
from controller.model.problems import Problem
from controller.model.units import MINUTE

PATIENCE = 10
"""The longest that a poll waits for such reads. What comes later is in a later poll's view."""
_RETRY_AFTER = MINUTE
_RETRY_REFUSED_AFTER = 5 * MINUTE


@dataclass
class BackgroundRead:
    subject: str
    """What is read, in the plural, such as `spot prices`."""
    read: Callable[[], Awaitable[None]]
    interval: float
    """0 means at every poll, which then waits for the read. Otherwise only the first poll does."""
    clock: Callable[[], float]
    problem: Problem | None = field(init=False)
    _task: asyncio.Task[None] | None = None
    _ended_at: float = 0
    _pause: float = 0

    def __post_init__(self) -> None:
        self.problem = self._problem(Unavailable("AWS has not answered yet."))

    def start_if_due(self) -> asyncio.Task[None] | None:
        """Return the task that this starts, if the poll should wait for it."""
        last = self._task
        if (last and not last.done()) or 0 <= self.clock() - self._ended_at < self._pause:
            return None
        self._task = asyncio.create_task(self._run())
        return None if last and self.interval else self._task

    def cancel(self) -> None:
        if self._task:
            self._task.cancel()

    async def _run(self) -> None:
        try:
            await self.read()
        except PortError as error:
            self.problem = self._problem(error)
            self._pause = _RETRY_REFUSED_AFTER if isinstance(error, Misconfigured) else min(self.interval, _RETRY_AFTER)
        except Exception as error:
            self.problem = self._problem(Unavailable(f"That met a bug ({type(error).__name__}).", "Please report it."))
            self._pause = _RETRY_AFTER
        else:
            self.problem, self._pause = None, self.interval
        self._ended_at = self.clock()

    def _problem(self, error: PortError) -> Problem:
        return Problem(error.trouble, self.subject, f"Cannot read the {self.subject}. {error.detail}", error.remedy)


async def refresh(reads: Collection[BackgroundRead]) -> None:
    if awaited := [task for read in reads if (task := read.start_if_due())]:
        await asyncio.wait(awaited, timeout=PATIENCE)
