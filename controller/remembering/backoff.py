"""How long to leave something alone after it has failed."""

from collections.abc import Mapping
from dataclasses import replace

from controller.model.memory import Backoff, Memory
from controller.model.problems import Problem
from controller.units import MINUTE


def delay(failures: int, first: float, longest: float) -> float:
    return float(min(longest, first * 2 ** min(failures - 1, 30)))


def rest_flavor(memory: Memory, flavor: str, problem: Problem | None, now: float) -> Memory:
    before = memory.resting.get(flavor)
    if before and before.until > now:
        return memory
    failures = before.failures + 1 if before else 1
    rest = Backoff(failures, now + delay(failures, MINUTE, 15 * MINUTE), problem)
    return replace(memory, resting={**memory.resting, flavor: rest})


def count_boot_failure(memory: Memory, error: str, ordered_at: float) -> Memory:
    if ordered_at < memory.started_at:
        return memory
    return replace(memory, boot_failures=(*memory.boot_failures[-999:], error))


def without(backoffs: Mapping[str, Backoff], key: str) -> Mapping[str, Backoff]:
    return {other: backoff for other, backoff in backoffs.items() if other != key} if key in backoffs else backoffs
