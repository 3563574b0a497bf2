"""Times the polls of a replay, and leaves out those that could only show what the one before has shown."""

import math
from collections.abc import Callable

from adapters.simulation.simulation import Simulation
from adapters.simulation.virtual_time import elapsed

_TICKS_PER_SECOND = 1024


def in_whole_ticks(seconds: float) -> float:
    """Rounds up to a binary fraction. Sums of those are exact, so one long wait ends where many short ones would."""
    return math.ceil(seconds * _TICKS_PER_SECOND) / _TICKS_PER_SECOND


class SimPollTimer:
    """Implements the PollTimer port. The polls that it lets through keep the times that they would have had."""

    def __init__(self, version: Callable[[], object]) -> None:
        self._version = version
        self._poll: Callable[[], None] | None = None
        self._began = self._interval = self._skipped = 0.0
        self._version_seen: object = None

    def start(self, interval: float, poll: Callable[[], None]) -> None:
        self._began, self._interval = elapsed(), in_whole_ticks(interval)
        self._poll, self._version_seen = poll, self._version()

    def cancel(self) -> None:
        self._skipped, self._poll = self.skipped, None

    @property
    def skipped(self) -> float:
        return (elapsed() - self._began) // self._interval * self._interval if self._poll else self._skipped

    def due_at(self, now: float, version: object, quiet_until: float) -> float:
        """The first poll after `now` that can show a change, if nothing acts on the world before `quiet_until`."""
        if self._poll is None:
            return math.inf
        polls = (now - self._began) // self._interval + 1
        if version == self._version_seen:
            if quiet_until == math.inf:
                return math.inf
            polls = max(polls, math.ceil((quiet_until - self._began) / self._interval))
        return self._began + polls * self._interval

    def fire(self) -> None:
        poll = self._poll
        self._skipped, self._poll = self.skipped - self._interval, None
        if poll:
            poll()


class Polls:
    """All the poll timers of one replay."""

    def __init__(self, simulation: Simulation, *, skips: bool) -> None:
        self._world, self._status, self._skips = simulation.world, simulation.status, skips
        self._timers: list[SimPollTimer] = []

    def timer(self) -> SimPollTimer:
        self._timers.append(SimPollTimer(self._version))
        return self._timers[-1]

    def next_after(self, now: float) -> tuple[float, list[SimPollTimer]]:
        """Returns the time of the next polls, and their timers, oldest first. Ask again after anything has run."""
        version, quiet_until = self._version(), self._world.next_step_at if self._skips else now
        times = [timer.due_at(now, version, quiet_until) for timer in self._timers]
        first = min(times, default=math.inf)
        return first, [timer for timer, at in zip(self._timers, times, strict=True) if at == first != math.inf]

    def _version(self) -> object:
        return self._world.version, self._world.steps_taken, self._status.state
