"""The runs of new workers that were of no use, in each pool and of each flavor. A long one stops launches."""

from dataclasses import replace

from controller.policy import FleetRules
from controller.state.backoff import without
from controller.state.records import FlavorFailures, PoolState

_KEPT = 1000


def count_failure(pool: PoolState, flavor: str, error: str, ordered_at: float, *, early: bool = False) -> PoolState:
    """Counts a boot failure, or an `early` one of a worker on probation. `flavor` is empty if none is at fault."""
    if ordered_at < pool.started_at:
        return pool
    if flavor:
        before = pool.flavor_failures.get(flavor, FlavorFailures())
        failures = FlavorFailures(before.boot + (not early), before.early + early, error)
        pool = replace(pool, flavor_failures={**pool.flavor_failures, flavor: failures})
    if early:
        return replace(pool, early_failures=(*pool.early_failures, error)[-_KEPT:])
    return replace(pool, boot_failures=(*pool.boot_failures, error)[-_KEPT:])


def end_failures(pool: PoolState, flavor: str, *, early: bool = False) -> PoolState:
    """Ends the runs of boot failures, or of `early` ones, that a worker of the flavor has disproved."""
    if before := pool.flavor_failures.get(flavor):
        rest = replace(before, early=0) if early else replace(before, boot=0)
        kept = {flavor: rest} if rest.in_a_row else {}
        pool = replace(pool, flavor_failures={**without(pool.flavor_failures, flavor), **kept})
    return replace(pool, early_failures=()) if early else replace(pool, boot_failures=())


def has_too_many_boot_failures(pool: PoolState, rules: FleetRules) -> bool:
    return 0 < rules.protected_after <= len(pool.failures_in_a_row)


def failing_flavors(pool: PoolState, rules: FleetRules) -> dict[str, FlavorFailures]:
    """Returns the flavors that are not launched until a start, although the pool's other flavors may work."""
    return {name: each for name, each in pool.flavor_failures.items() if 0 < rules.protected_after <= each.in_a_row}
