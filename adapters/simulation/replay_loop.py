"""The event loop of a replay, on which a poll that is left out changes neither the time nor the order of the rest."""

import asyncio
import heapq
import selectors
from collections.abc import Callable
from contextvars import Context
from functools import partial
from itertools import count
from typing import Any

from adapters.simulation.polls import Polls, in_whole_ticks


class _Idle(selectors.SelectSelector):
    def __init__(self, advance: Callable[[], None]) -> None:
        super().__init__()
        self._advance = advance

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout is None:
            self._advance()
        return []


class ReplayLoop(asyncio.SelectorEventLoop):
    """Advances its clock instead of sleeping. No thread or socket may be used on it.

    Of all that is due at one moment, the polls come first, and then each timer in the order in which it was set.
    asyncio's own order for such timers depends on which others are waiting.
    """

    def __init__(self, polls: Polls) -> None:
        self._polls, self._now, self._order = polls, 0.0, count()
        self._timers: list[tuple[float, int, asyncio.TimerHandle, Callable[[], object]]] = []
        super().__init__(_Idle(self._advance))

    def time(self) -> float:
        return self._now

    def call_at(  # type: ignore[override]
        self, when: float, callback: Callable[..., object], *args: Any, context: Context | None = None
    ) -> asyncio.TimerHandle:
        when = max(self._now, in_whole_ticks(when))
        timer = asyncio.TimerHandle(when, callback, args, self, context)
        run: Callable[[], object] = partial(self.call_soon, callback, *args, context=context)
        heapq.heappush(self._timers, (when, next(self._order), timer, run))
        return timer

    def _advance(self) -> None:
        timers = self._timers
        while timers and timers[0][2].cancelled():
            heapq.heappop(timers)
        poll_at, polls = self._polls.next_after(self._now)
        if timers and timers[0][0] < poll_at:
            self._now, _, _, run = heapq.heappop(timers)
            run()
        elif polls:
            self._now = poll_at
            for poll in polls:
                poll.fire()
        else:
            raise RuntimeError("Every task waits, and no timer is set.")
