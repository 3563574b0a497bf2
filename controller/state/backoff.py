"""How long to leave a flavor or a kind of action alone after it has failed."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from controller.model.problems import Problem
from controller.model.units import MINUTE
from controller.state.records import Backoff, PoolState
from controller.state.timers import Timestamp

T = TypeVar("T")


def delay(failures: int, first: float, longest: float) -> float:
    return float(min(longest, first * 2 ** min(failures - 1, 30)))


def retry_key(kind: str, pool: str) -> str:
    """The key in `State.retries`: one pool's failed launch must not hold back another's."""
    return f"{pool}/{kind}" if pool else kind


def launch_key(flavor: str, *, spot: bool) -> str:
    """The key in `PoolState.flavor_backoff`: a flavor that is sold out on spot can still be had on demand."""
    return f"{flavor} on spot" if spot else flavor


def back_off_flavor(pool: PoolState, flavor: str, problem: Problem | None, now: float) -> PoolState:
    before = pool.flavor_backoff.get(flavor)
    if before and before.until > now:
        return pool
    failures = before.failures + 1 if before else 1
    backoff = Backoff(failures, Timestamp(now + delay(failures, MINUTE, 15 * MINUTE)), problem)
    return replace(pool, flavor_backoff={**pool.flavor_backoff, flavor: backoff})


def without(values: Mapping[str, T], key: str) -> Mapping[str, T]:
    return {other: value for other, value in values.items() if other != key} if key in values else values
