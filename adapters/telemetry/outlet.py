"""The one way by which logs, samples and notifications leave the controller, so that none of them can hold it up.

A write to a full pipe or a hung mount can be neither timed out nor cancelled. So each destination has a thread of its
own, which nothing waits for without a deadline, and a backlog of bounded size.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from controller.model.errors import PortError
from controller.model.events import Event
from controller.model.problems import Problem, Trouble
from controller.model.units import MINUTE, counted
from controller.ports import Log

BACKLOG_BYTES = 8 << 20
FIRST_PAUSE = 1
LAST_WRITES_SECONDS = 5
"""How long after the exit has begun a write may still begin."""
DROP_SHOWN_SECONDS = MINUTE
"""How long a drop stays a problem, so that a poll sees it and a slow reader is one problem, not many."""


@dataclass(frozen=True)
class Destination:
    subject: str
    """The subject of its problem, and its label in the metrics."""
    name: str
    item: str
    remedy: str = "Free some space, or mend the rights or the mount."
    patience: float = 3
    """The seconds after which a write counts as hanging."""
    longest_pause: float = 10


class Outlet:
    """Carries out one destination's writes in order, and repeats each until it succeeds.

    A write that raises must have had no effect that a repeat would double. A full backlog drops its oldest writes.
    """

    def __init__(self, destination: Destination, clock: Callable[[], float] = time.monotonic) -> None:
        self.destination = destination
        self.dropped = 0
        self.given_up = False
        """Whether the destination failed, hung or was too slow at the exit."""
        self._clock = clock
        # The lock is reentrant, because the garbage collector may log a warning from a thread that holds it.
        self._changed = threading.Condition(threading.RLock())
        self._backlog: deque[tuple[Callable[[], object], int]] = deque()
        self._backlog_bytes = 0
        self._current: Callable[[], object] | None = None
        self._writing_since: float | None = None
        self._failure = ""
        self._dropped_at: float | None = None
        self._exit_began: float | None = None
        self._closed = False
        threading.Thread(target=self._work, name=f"outlet {destination.subject}", daemon=True).start()

    def put(self, write: Callable[[], object], size: int) -> None:
        with self._changed:
            if self.given_up or self._closed:
                self.dropped += 1
                return
            while self._backlog and self._backlog_bytes + size > BACKLOG_BYTES:
                self._take()
                self.dropped += 1
                self._dropped_at = self._clock()
            self._backlog.append((write, size))
            self._backlog_bytes += size
            self._changed.notify_all()

    def problem(self) -> Problem | None:
        with self._changed:
            lately = self._dropped_at is not None and self._clock() - self._dropped_at < DROP_SHOWN_SECONDS
            if not (self.given_up or self._failure or self._hangs() or lately):
                return None
            detail = f"{self._cause()} {self._losses()}"
        return Problem(Trouble.NOT_RECORDED, self.destination.subject, detail, self.destination.remedy)

    def begin_exit(self) -> None:
        """End the pause before a repeat. From now on, a write that fails is the last."""
        with self._changed:
            self._exit_began = self._clock()
            self._changed.notify_all()

    def flush(self) -> None:
        """After `begin_exit`, wait until all is written, or until a write fails or hangs or the time is up."""
        with self._changed:
            while self._current or self._backlog:
                # A write that hung before the exit gets new patience: its reader may have just come back.
                since = max(self._writing_since or self._clock(), self._exit_began or 0)
                if (left := since + self.destination.patience - self._clock()) <= 0:
                    self._give_up()
                else:
                    self._changed.wait(left)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _work(self) -> None:
        pause: float = FIRST_PAUSE
        while write := self._next():
            failure = self._attempt(write)
            with self._changed:
                if self.given_up:
                    return
                self._failure, self._writing_since = failure, None
                if not failure:
                    self._current, pause = None, FIRST_PAUSE
                    self._changed.notify_all()
                elif self._exit_began is not None:
                    self._give_up()
                else:
                    self._changed.wait_for(lambda: self._exit_began is not None, pause)
                    pause = min(2 * pause, self.destination.longest_pause)

    def _next(self) -> Callable[[], object] | None:
        with self._changed:
            self._changed.wait_for(lambda: self._current or self._backlog or self._closed)
            if self._current is None and self._backlog:
                self._current = self._take()
            if self._current and self._exit_began and self._clock() - self._exit_began > LAST_WRITES_SECONDS:
                self._give_up()
            if self._current:
                self._writing_since = self._clock()
            return self._current

    def _attempt(self, write: Callable[[], object]) -> str:
        try:
            write()
        except PortError as error:
            return error.detail
        except Exception as error:
            # Only the system's own words are quoted, because an error's message may hold the webhook's address.
            cause = getattr(error, "strerror", None) or type(error).__name__
            return f"Cannot write to {self.destination.name}: {cause}."
        return ""

    def _take(self) -> Callable[[], object]:
        write, size = self._backlog.popleft()
        self._backlog_bytes -= size
        return write

    def _give_up(self) -> None:
        self._failure = self._cause()
        self.dropped += len(self._backlog) + (self._current is not None)
        self._backlog.clear()
        self._current, self._writing_since, self.given_up = None, None, True
        self._changed.notify_all()

    def _hangs(self) -> bool:
        return self._writing_since is not None and self._clock() - self._writing_since >= self.destination.patience

    def _cause(self) -> str:
        name = self.destination.name
        return f"Writing to {name} hangs." if self._hangs() else self._failure or f"Writing to {name} is too slow."

    def _losses(self) -> str:
        if not self.dropped:
            return "Nothing is dropped yet."
        if self._exit_began is not None:
            return f"Dropped {counted(self.dropped, self.destination.item)} in all."
        # The count is rounded down to one digit, because each change of a problem's text starts a pass.
        unit = 10 ** (len(str(self.dropped)) - 1)
        return f"Dropped at least {counted(self.dropped // unit * unit, self.destination.item)} so far."


def close_outlets(outlets: Sequence[Outlet], log: Log) -> None:
    """Write what can still be written, and log what could not be, since no pass is left to report it."""
    for outlet in outlets:
        outlet.begin_exit()
    for outlet in outlets:
        outlet.flush()
    problems = [problem for outlet in outlets if (problem := outlet.problem())]
    # The log's two outlets carry each other's last count, and get new time for that.
    for outlet in outlets:
        outlet.begin_exit()
    for each in problems:
        fields = {"trouble": each.trouble, "subject": each.subject, "detail": each.detail, "remedy": each.remedy}
        log(Event.PROBLEM_FOUND, **fields, pool=None)
    for outlet in outlets:
        outlet.flush()
        outlet.close()
