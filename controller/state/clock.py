"""Tells time that has passed from a wall clock that was set, and makes the state follow the clock."""

from dataclasses import replace

from controller.model.snapshot import Boot
from controller.state.changes import updated
from controller.state.records import State
from controller.state.timers import Timer, Timestamp, shifted

# The two clocks are not read at one instant, so a smaller difference between them is no jump.
SMALLEST_JUMP = 1


def follow_clock(state: State, boot: Boot | None, now: float) -> State:
    """Moves every stored moment by as much as the clock has jumped. `now - state.at` is then the time that passed."""
    if state.at is None:
        return replace(state, boot=boot)
    if boot and state.boot and boot.id == state.boot.id:
        jump = boot.at - state.boot.at
        if abs(jump) < SMALLEST_JUMP:
            return updated(state, at=min(state.at, now))
    else:
        # Across a reboot there is only the wall clock, and of that only a step back is known to be no real time.
        jump = min(0, now - state.at)
    moved = shifted(shifted(state, Timer, jump), Timestamp, jump)
    spending = replace(moved.spending, jumped_by=state.spending.jumped_by + jump, jumped_at=Timestamp(now))
    return replace(moved, at=min(state.at + jump, now), boot=boot, spending=spending if jump else state.spending)
