from dataclasses import dataclass, fields, is_dataclass, replace
from typing import get_args

from controller.model.cloud import CloudView
from controller.model.cluster import ClusterView
from controller.model.snapshot import Reading
from controller.state.clock import follow_clock
from controller.state.records import State
from controller.state.timers import Timer, Timestamp, shifted
from controller.state.unwatched import discount_unwatched_time
from tests.interface.state_1_0 import AT, STATE
from tests.support.builders import snapshot_of

BLIND = snapshot_of(Reading(ClusterView()), Reading(CloudView()))


def numbers_in(value, path=""):
    if is_dataclass(value):
        for field in fields(value):
            yield from numbers_in(getattr(value, field.name), field.name)
    elif isinstance(value, dict | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from numbers_in(part, path)
    elif isinstance(value, int | float):
        yield path, value


def moved(before, after):
    pairs = zip(numbers_in(before), numbers_in(after), strict=True)
    return {(name, new - old) for (name, old), (_, new) in pairs if new != old}


TIMERS = {
    "deadline",
    "idle_since",
    "unhealthy_since",
    "lost_since",
    "join_deadline",
    "unknown_since",
    "stop_began",
    "queue_empty_since",
    "has_room_since",
}


def test_an_hour_without_a_view_moves_every_timer_on_by_an_hour_and_nothing_else():
    assert moved(STATE, discount_unwatched_time(STATE, BLIND, AT + 3600)) == {(name, 3600) for name in TIMERS}


def test_a_clock_that_is_set_back_takes_timers_and_timestamps_with_it():
    timestamps = {"requested_at", "since", "failed_at", "delete_again_at", "forgotten_at", "at", "until"}
    timestamps |= {"started_at", "warm_pool_tended_at", "kept_names", "just_done", "seen_at"}

    after = follow_clock(STATE, None, AT - 100)

    assert after.spending.jumped_by == -100
    assert moved(STATE, replace(after, spending=STATE.spending)) == {(name, -100) for name in TIMERS | timestamps}


def test_a_new_field_is_moved_by_its_type_alone():
    @dataclass(frozen=True)
    class Inner:
        began: Timer | None
        noted_at: Timestamp

    @dataclass(frozen=True)
    class Outer:
        inner: dict[str, tuple[Inner, ...]]
        price: float

    before = Outer({"a": (Inner(10, 10), Inner(None, 10))}, 10)

    assert shifted(before, Timer, 5) == replace(before, inner={"a": (Inner(15, 10), Inner(None, 10))})


def bare_floats(annotation, name=""):
    if is_dataclass(annotation):
        for field in fields(annotation):
            yield from bare_floats(field.type, f"{annotation.__name__}.{field.name}")
    elif annotation is float:
        yield name
    for argument in get_args(annotation):
        yield from bare_floats(argument, name)


def test_a_stored_number_is_a_timer_or_a_timestamp_unless_it_is_listed_here():
    """A new moment that is typed `float` would escape the rule on unwatched time."""
    amounts = {
        "Flavor.price",
        "SpotHistory.hours",
        "SpotHistory.interruptions",
        "Flavor.spot_price",
        "WorkerRecord.price",
        "PoolState.boot_seconds",
        "PoolState.join_seconds",
        "RunTimes.mean",
        "Meter.per_hour",
        "State.problem_seconds",
    }
    amounts |= {f"Spending.{name}" for name in ("today", "this_month", "per_hour", "warm_credit", "jumped_by")}
    amounts |= {f"Spent.{name}" for name in ("today", "this_month", "per_hour")}
    by_the_schedulers_clock = {"State.evicted", "RunTimes.last_seen", "History.accounted_until"}
    what_the_rule_measures_from = {"State.at"}

    assert set(bare_floats(State)) == amounts | by_the_schedulers_clock | what_the_rule_measures_from
