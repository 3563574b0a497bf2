"""The observers poll the scheduler, each pool's cloud and the operator's files, and keep the latest view of each."""

from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

import anyio

from controller.model.cloud import CloudView
from controller.model.errors import PortError, Unavailable
from controller.model.events import Event
from controller.model.problems import Problem
from controller.model.requests import Request
from controller.model.snapshot import Reading
from controller.model.status import FleetState
from controller.ports import PollTimer, Pool, Ports
from controller.runtime.wakeup import Wakeup
from controller.state.backoff import delay

V = TypeVar("V")

LONGEST_BACKOFF = 60
OPERATOR_INTERVAL = 2


def as_port_error(error: Exception, task: str, ports: Ports) -> PortError:
    """Returns the error as a `PortError`. A bug in an adapter is logged in full, and then handled like an outage."""
    if isinstance(error, PortError):
        return error
    ports.log(Event.TASK_CRASHED, task=task, exc_info=error)
    return Unavailable(f"The task `{task}` met a bug ({type(error).__name__}).", "Please report it, with the log.")


def new_poll_timer(ports: Ports) -> PollTimer | None:
    return ports.poll_timer() if ports.poll_timer else None


class Observer(Generic[V]):
    """Polls one port, backs off while it fails, and wakes the reconciler when its view or its problem changes."""

    def __init__(
        self,
        subject: str,
        read: Callable[[], Awaitable[V]],
        empty: V,
        interval: float,
        ports: Ports,
        changed: Wakeup,
        *,
        steady_interval: float = 0,
    ) -> None:
        self._subject, self._read, self._interval, self._ports, self._changed = subject, read, interval, ports, changed
        self._steady_extra = max(0, steady_interval - interval)
        self._max_age = 60 + 3 * interval + self._steady_extra
        self._steady = self._overdue = False
        self._view = empty
        self._polled_at: float | None = None
        # A poll of a steady fleet may be made or not, so one that is left out would not vouch for the view.
        self._timer = None if self._steady_extra else new_poll_timer(ports)
        self._good_since: float | None = None
        self._problem: Problem | None = None
        self._wakeup = Wakeup()
        self._next_read: anyio.Event | None = None
        self._failures = 0

    @property
    def skipped(self) -> float:
        """For how long after the last good read the polls were left out, because they would have shown the same."""
        return self._timer.skipped if self._timer and not self._problem else 0

    @property
    def _read_at(self) -> float | None:
        return None if self._polled_at is None else self._polled_at + self.skipped

    def reading(self, now: float) -> Reading[V]:
        good_since = self._good_since if self._is_recent(now) else None
        return Reading(self._view, self._read_at, good_since, self._problem, self._overdue)

    async def read_again(self) -> None:
        """Returns when a read that began after this call has ended. It does not cut a back-off short."""
        self._next_read = self._next_read or anyio.Event()
        if not self._problem:
            self._wakeup.set()
        await self._next_read.wait()

    def set_steady(self, steady: bool, planned_on: Reading[V]) -> None:
        """While the fleet is steady, reads are further apart. When that ends, an overdue read is made at once."""
        if self._steady and self._overdue and not steady:
            self._wakeup.set()
        if planned_on.overdue and not (steady or self._overdue):
            # The read that the plan waits for was made during the planning, and may have shown no change.
            self._changed.set()
        self._steady = steady

    async def run(self) -> None:
        while True:
            seconds = await self.poll()
            woken = await self._wakeup.wait(seconds, None if self._problem else self._timer)
            if self._steady and self._steady_extra and not (woken or self._problem):
                self._overdue = True
                await self._wakeup.wait(self._steady_extra)

    async def poll(self) -> float:
        """Reads once, and returns the time until the next read."""
        waiting, self._next_read = self._next_read, None
        began = self._ports.clock()
        try:
            outcome: V | PortError = await self._read()
        except Exception as error:
            outcome = as_port_error(error, self._subject, self._ports)
        # An action that waits for this read is woken first, so that one pass has both its result and the view.
        if waiting:
            waiting.set()
        if self._overdue and not self._steady:
            # A pass may be waiting for this read, even if it shows no change.
            self._changed.set()
        self._overdue = False
        if isinstance(outcome, PortError):
            return self._failed(outcome)
        self._succeeded(outcome, began)
        return self._interval

    def _succeeded(self, view: V, began: float) -> None:
        unbroken = self._good_since is not None and self._is_recent(self._ports.clock())
        if not unbroken or view != self._view:
            self._view = view
            self._changed.set()
        self._good_since = self._good_since if unbroken else began
        self._polled_at, self._problem, self._failures = began, None, 0

    def _failed(self, error: PortError) -> float:
        problem = error.problem(self._subject)
        if problem != self._problem:
            self._changed.set()
        self._polled_at, self._good_since, self._problem = self._read_at, None, problem
        self._failures += 1
        backoff = delay(self._failures, self._interval, max(self._interval, LONGEST_BACKOFF))
        return max(error.retry_after, backoff * (0.75 + self._ports.random() / 2))

    def _is_recent(self, now: float) -> bool:
        read_at = self._read_at
        return read_at is not None and 0 <= now - read_at <= self._max_age


def cloud_observer(pool: Pool, ports: Ports, changed: Wakeup) -> Observer[CloudView]:
    read, steady = pool.provider.observe, pool.steady_poll_interval
    return Observer("provider", read, CloudView(), pool.poll_interval, ports, changed, steady_interval=steady)


class OperatorObserver:
    """Watches what operators ask for: the fleet status, and requests in the journal."""

    def __init__(self, ports: Ports, changed: Wakeup) -> None:
        self._ports, self._changed, self._timer = ports, changed, new_poll_timer(ports)
        self.state: FleetState | None = None
        self.requests: tuple[Request, ...] = ()
        self.problems: tuple[Problem, ...] = ()

    async def run(self) -> None:
        wakeup = Wakeup()
        while True:
            await wakeup.wait(OPERATOR_INTERVAL, self._timer)
            if self.poll():
                self._changed.set()

    def poll(self) -> bool:
        """Reads both, and returns whether anything has changed."""
        before = self.state, self.requests, self.problems
        self.state, self.problems = None, tuple(self._ports.output_problems())
        try:
            self.state = self._ports.status.read()
        except Exception as error:
            self.problems += (as_port_error(error, "status file", self._ports).problem("status file"),)
        try:
            self.requests = tuple(self._ports.journal.open_requests())
        except Exception as error:
            self.problems += (as_port_error(error, "requests", self._ports).problem("journal"),)
        return before != (self.state, self.requests, self.problems)
