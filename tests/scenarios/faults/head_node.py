"""The machine that the controller runs on: its clocks, its state folder, and the controller's lives and crashes."""

import inspect
import math

import anyio

from adapters.simulation.stores import SimJournal, SimStatus
from adapters.simulation.virtual_time import elapsed
from controller.model.errors import CannotWrite
from controller.model.status import FleetStatus
from controller.model.units import DAY, HOUR, MINUTE
from controller.state.records import State
from tests.support.embedded.ledger import MemoryLedger

READ_ONLY = "read-only state folder"


class Life:
    """One run of the controller's process."""

    def __init__(self, weather, on_end):
        self.scope, self.ended = anyio.CancelScope(), anyio.Event()
        self._weather, self._on_end = weather, on_end

    def end(self):
        if not self.ended.is_set():
            self.ended.set()
            self.scope.cancel()
            self._on_end()

    def survive(self, call):
        often = call in ("observe", "read", "open_requests", "save")
        if call != "load" and self._weather.strikes("crash", 0.0002 if often else 0.01):
            self.end()
        if self.ended.is_set():
            raise CannotWrite("The controller is dead.")


class Connection:
    """A port as one life of the controller has it. A crash cuts it, since shielded code outlives a cancellation."""

    def __init__(self, port, life):
        self._port, self._life = port, life

    def __getattr__(self, name):
        method = getattr(self._port, name)
        if not callable(method):
            return method

        def call(*arguments, **keywords):
            self._life.survive(name)
            return method(*arguments, **keywords)

        async def await_call(*arguments, **keywords):
            result = await call(*arguments, **keywords)
            self._life.survive(name)
            return result

        setattr(self, name, await_call if inspect.iscoroutinefunction(method) else call)
        return getattr(self, name)


class Clock:
    def __init__(self, calendar, weather):
        self._calendar, self._weather = calendar, weather
        self._lasting_error = self.boots = 0

    @property
    def error(self):
        fast, slow = self._weather.lasts("clock is days fast"), self._weather.lasts("clock is a day slow")
        return self._lasting_error + 3 * DAY * fast - DAY * slow

    def __call__(self):
        return self._calendar.epoch + elapsed() + self.error

    def meddle(self):
        self._weather.may_begin("clock is days fast", 0.002, MINUTE)
        self._weather.may_begin("clock is a day slow", 0.002, MINUTE)
        # A lasting error would move the midnight, by which the checker keeps the true bill.
        if self._calendar.midnight == math.inf and self._weather.strikes("clock jump", 0.004):
            self._lasting_error = self._weather.choice([-HOUR, -100, 2 * HOUR])


def _refuse_if_read_only(weather):
    if weather.lasts(READ_ONLY):
        raise CannotWrite("The state folder is read-only.")


class FaultyStatus(SimStatus):
    def __init__(self, weather, checker):
        super().__init__()
        self._weather, self._checker = weather, checker

    def read(self):
        self._checker.served.status_read(self.state)
        return self.state

    def replace(self, expected, new):
        _refuse_if_read_only(self._weather)
        if new.status is FleetStatus.STOPPED:
            self._checker.declared_stopped()
        return super().replace(expected, new)


class FaultyLedger(MemoryLedger):
    """It outlasts the journal. What a read-only folder keeps from being written is lost in a crash."""

    def __init__(self, weather):
        super().__init__()
        self._weather, self.life = weather, None

    def add(self, state):
        self.is_written = not self._weather.lasts(READ_ONLY)
        if not self.life.ended.is_set():
            super().add(state)


class FaultyJournal(SimJournal):
    """The checker never sees what is stored here."""

    def __init__(self, weather, checker, clock):
        super().__init__()
        self._weather, self._checker, self._clock = weather, checker, clock
        self._saved_under = 0, 0
        """The boot and the clock's error at the last save."""

    def load(self):
        boot, error = self._saved_under
        if boot != self._clock.boots and error != self._clock.error:
            self._checker.rebooted_with_another_clock(self._clock.error - error)
        return super().load()

    def save(self, state):
        self._checker.last_save_failed = self._weather.lasts(READ_ONLY)
        _refuse_if_read_only(self._weather)
        super().save(state)
        self._saved_under = self._clock.boots, self._clock.error

    def answer(self, answer):
        _refuse_if_read_only(self._weather)
        self._checker.answered(answer)
        super().answer(answer)

    def lose(self):
        self.state, self.requests = State(), []
        self._checker.journal_lost()
