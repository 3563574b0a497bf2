"""Time that we did not watch does not count against a worker or a job.

That one rule covers outages, pauses, our own downtime, a suspended machine and a clock that jumps.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from controller.model.memory import Backoff, Intent, Memory, Stall, WorkerRecord
from controller.model.snapshot import Reading, Snapshot

T = TypeVar("T", Memory, WorkerRecord, Intent, Backoff, Stall)

_WORKER_TIMERS = ("boot_by", "idle_since", "odd_since", "lost_since")
_WORKER_DATES = ("requested_at", "since", "failed_at", "keep_until", "delete_again_at", "forgotten_at")


def discount_unwatched_time(memory: Memory, snapshot: Snapshot, now: float) -> Memory:
    if memory.at is None:
        return memory
    if now < memory.at:
        return _set_dates_back(_move_timers(memory, now - memory.at), now - memory.at)
    watched_until = memory.at
    if memory.watching:
        watched_until = min(_watched_until(reading, memory.at, now) for reading in (snapshot.cluster, snapshot.cloud))
    return memory if watched_until == now else _move_timers(memory, now - watched_until)


def _watched_until(reading: Reading[Any], last_pass: float, now: float) -> float:
    if reading.good_since is not None:
        return now if reading.good_since <= last_pass else last_pass
    return min(max(reading.read_at or last_pass, last_pass), now)


def _move_timers(memory: Memory, by: float) -> Memory:
    return replace(
        _moved(memory, by, "stop_began", "queue_empty_since"),
        workers=_all_moved(memory.workers, by, *_WORKER_TIMERS),
        intents=tuple(_moved(intent, by, "boot_by", "doubted_since") for intent in memory.intents),
        has_room_since={job: since + by for job, since in memory.has_room_since.items()},
    )


def _set_dates_back(memory: Memory, by: float) -> Memory:
    return replace(
        _moved(memory, by, "started_at", "pool_tended_at"),
        workers=_all_moved(memory.workers, by, *_WORKER_DATES),
        intents=tuple(_moved(intent, by, "at") for intent in memory.intents),
        launches=tuple((at + by, count) for at, count in memory.launches),
        resting=_all_moved(memory.resting, by, "until"),
        retries=_all_moved(memory.retries, by, "until"),
        stalls=_all_moved(memory.stalls, by, "at", "until"),
    )


def _all_moved(values: Mapping[str, T], by: float, *times: str) -> dict[str, T]:
    return {key: _moved(value, by, *times) for key, value in values.items()}


def _moved(value: T, by: float, *times: str) -> T:
    return replace(value, **{name: getattr(value, name) + by for name in times if getattr(value, name) is not None})
