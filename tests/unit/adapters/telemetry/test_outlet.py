import threading
from functools import partial

import pytest

from adapters.telemetry.outlet import (
    BACKLOG_BYTES,
    DROP_SHOWN_SECONDS,
    LAST_WRITES_SECONDS,
    Destination,
    Outlet,
    close_outlets,
)
from tests.support.publications import Logged
from tests.support.rig import wait_for

TAPE = Destination("tape", "the tape", "line")


class Tape:
    """A destination that takes nothing until it is released, on a clock that the test moves."""

    def __init__(self):
        self.now, self.lines = 100, []
        self.reached, self.released = threading.Event(), threading.Event()
        self.outlet = Outlet(TAPE, lambda: self.now)

    def put(self, *lines):
        for line in lines:
            self.outlet.put(partial(self._write, line), BACKLOG_BYTES // 4)

    def _write(self, line):
        self.reached.set()
        self.released.wait()
        self.lines.append(line)


@pytest.fixture
def tape():
    tape = Tape()
    tape.put("first")
    assert tape.reached.wait(60)
    yield tape
    tape.released.set()
    close_outlets([tape.outlet], Logged())


def test_a_write_is_a_problem_only_while_it_hangs(tape):
    assert tape.outlet.problem() is None
    tape.now += TAPE.patience
    assert tape.outlet.problem().detail == "Writing to the tape hangs. Nothing is dropped yet."
    tape.released.set()
    wait_for(lambda: not tape.outlet.problem(), "the problem's end")


def test_a_full_backlog_drops_its_oldest_lines_and_says_so_for_a_while(tape):
    tape.put(*range(10))
    tape.released.set()
    wait_for(lambda: 9 in tape.lines, "the last line")

    assert (tape.lines, tape.outlet.dropped) == (["first", 6, 7, 8, 9], 6)
    assert tape.outlet.problem().detail == "Writing to the tape is too slow. Dropped at least 6 lines so far."
    tape.now += DROP_SHOWN_SECONDS
    wait_for(lambda: not tape.outlet.problem(), "the problem's end")


def test_the_problem_s_text_changes_ever_more_rarely(tape):
    tape.put(*range(104))
    before = tape.outlet.problem()
    tape.put(*range(99))

    assert (tape.outlet.problem(), tape.outlet.dropped) == (before, 199)


def test_a_slow_destination_does_not_prolong_the_exit(tape):
    tape.put(*range(3))
    tape.outlet.begin_exit()
    tape.now += LAST_WRITES_SECONDS + 1
    tape.released.set()
    wait_for(lambda: tape.outlet.given_up or len(tape.lines) == 4, "the end")

    assert tape.lines == ["first"]
    assert tape.outlet.problem().detail == "Writing to the tape is too slow. Dropped 3 lines in all."


def test_an_unexpected_error_is_not_quoted():
    outlet, logged = Outlet(TAPE), Logged()
    outlet.put(partial(int, "s3cret"), 1)
    close_outlets([outlet], logged)

    assert [each["detail"] for each in logged] == ["Cannot write to the tape: ValueError. Dropped 1 line in all."]
