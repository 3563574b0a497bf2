"""Time that we did not watch does not count against a worker or a job.

That one rule covers outages, pauses, our own downtime, a suspended machine and a clock that jumps.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from controller.model.snapshot import Reading, Snapshot
from controller.state.records import Backoff, PendingLaunch, Stall, State, WorkerRecord

T = TypeVar("T", State, WorkerRecord, PendingLaunch, Backoff, Stall)

_WORKER_TIMERS = ("boot_by", "idle_since", "odd_since", "lost_since")
_WORKER_DATES = ("requested_at", "since", "failed_at", "keep_until", "delete_again_at", "forgotten_at")


def discount_unwatched_time(state: State, snapshot: Snapshot, now: float) -> State:
    if state.at is None:
        return state
    if now < state.at:
        return _set_dates_back(_move_timers(state, now - state.at), now - state.at)
    watched_until = state.at
    if state.watching:
        watched_until = min(_watched_until(reading, state.at, now) for reading in (snapshot.cluster, snapshot.cloud))
    return state if watched_until == now else _move_timers(state, now - watched_until)


def _watched_until(reading: Reading[Any], last_pass: float, now: float) -> float:
    if reading.good_since is not None:
        return now if reading.good_since <= last_pass else last_pass
    return min(max(reading.read_at or last_pass, last_pass), now)


def _move_timers(state: State, by: float) -> State:
    return replace(
        _moved(state, by, "stop_began", "queue_empty_since"),
        workers=_all_moved(state.workers, by, *_WORKER_TIMERS),
        intents=tuple(_moved(intent, by, "boot_by", "doubted_since") for intent in state.intents),
        has_room_since={job: since + by for job, since in state.has_room_since.items()},
    )


def _set_dates_back(state: State, by: float) -> State:
    return replace(
        _moved(state, by, "started_at", "pool_tended_at"),
        workers=_all_moved(state.workers, by, *_WORKER_DATES),
        intents=tuple(_moved(intent, by, "at") for intent in state.intents),
        launches=tuple((at + by, count) for at, count in state.launches),
        resting=_all_moved(state.resting, by, "until"),
        retries=_all_moved(state.retries, by, "until"),
        stalls=_all_moved(state.stalls, by, "at", "until"),
    )


def _all_moved(values: Mapping[str, T], by: float, *times: str) -> dict[str, T]:
    return {key: _moved(value, by, *times) for key, value in values.items()}


def _moved(value: T, by: float, *times: str) -> T:
    return replace(value, **{name: getattr(value, name) + by for name in times if getattr(value, name) is not None})
