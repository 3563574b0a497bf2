"""How long to leave something alone after it has failed."""

from collections.abc import Mapping
from dataclasses import replace

from controller.model.problems import Problem
from controller.model.units import MINUTE
from controller.state.records import Backoff, State


def delay(failures: int, first: float, longest: float) -> float:
    return float(min(longest, first * 2 ** min(failures - 1, 30)))


def rest_flavor(state: State, flavor: str, problem: Problem | None, now: float) -> State:
    before = state.resting.get(flavor)
    if before and before.until > now:
        return state
    failures = before.failures + 1 if before else 1
    rest = Backoff(failures, now + delay(failures, MINUTE, 15 * MINUTE), problem)
    return replace(state, resting={**state.resting, flavor: rest})


def count_boot_failure(state: State, error: str, ordered_at: float) -> State:
    if ordered_at < state.started_at:
        return state
    return replace(state, boot_failures=(*state.boot_failures[-999:], error))


def without(backoffs: Mapping[str, Backoff], key: str) -> Mapping[str, Backoff]:
    return {other: backoff for other, backoff in backoffs.items() if other != key} if key in backoffs else backoffs
