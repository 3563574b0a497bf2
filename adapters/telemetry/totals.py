"""The totals of a timeline. The field names of these classes are the keys of `report --json`."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import TypeVar

from adapters.telemetry.timeline import MarkKind, Timeline, Usage, merged, summed
from controller.model.errors import Misconfigured
from controller.model.pools import OfferingId
from controller.model.units import HOUR


@dataclass(frozen=True)
class Subtotal:
    name: str
    worker_hours: float
    cost: float


@dataclass(frozen=True)
class FlavorSubtotal(Subtotal):
    pool: str

    @property
    def offering(self) -> OfferingId:
        return OfferingId(self.pool, self.name)


S = TypeVar("S", bound=Subtotal)


@dataclass(frozen=True)
class Waits:
    """Statistics of the seconds from when a job could have started until it did."""

    jobs: int
    median: int
    p95: int
    longest: int


@dataclass(frozen=True)
class ReportTotals:
    start: float
    end: float
    watched_hours: float
    """The hours between `start` and `end` that have samples. No other time is counted."""
    cost: float
    worker_hours: float
    idle_share: float | None
    """The share of the worker-hours that was spent starting, leaving or without a job."""
    cpu_share: float | None
    """The share of the joined workers' CPU-hours that was allocated to jobs."""
    waits: Waits | None
    launched: int
    failed: int
    pools: tuple[Subtotal, ...]
    flavors: tuple[FlavorSubtotal, ...]
    users: tuple[Subtotal, ...]
    """The subtotals by user, which leave out the time in which a worker had no job."""


def totals_of(timeline: Timeline) -> ReportTotals:
    hours = sum(sample.seconds for sample in timeline.samples) / HOUR
    if not hours:
        remedy = "Choose another time, or let the controller run for a minute."
        raise Misconfigured("There are no samples for this time.", remedy)
    whole = merged(timeline.samples)
    load = whole.load
    by_pool = summed((offering.pool, 1, usage) for offering, usage in load.offerings.items())
    return ReportTotals(
        start=whole.start,
        end=whole.end,
        watched_hours=hours,
        cost=load.cost_per_hour * hours,
        worker_hours=load.workers * hours,
        idle_share=1 - load.busy_workers / load.workers if load.workers else None,
        cpu_share=load.cpus_used / load.cpus if load.cpus else None,
        waits=_waits(whole.waits) if whole.waits else None,
        launched=sum(mark.count for mark in whole.marks if mark.what is MarkKind.LAUNCHED),
        failed=sum(mark.count for mark in whole.marks if mark.what is MarkKind.FAILED),
        pools=_subtotals(dict.fromkeys(load.pools, Usage()) | by_pool, hours),
        flavors=_dearest_first(
            FlavorSubtotal(flavor, usage.workers * hours, usage.cost_per_hour * hours, pool)
            for (pool, flavor), usage in load.offerings.items()
        ),
        users=_subtotals(load.users, hours),
    )


def _waits(counts: Mapping[int, int]) -> Waits:
    seconds = sorted(counts)
    so_far = list(accumulate(counts[wait] for wait in seconds))
    median, p95 = (seconds[bisect_left(so_far, share * so_far[-1])] for share in (0.5, 0.95))
    return Waits(so_far[-1], median, p95, seconds[-1])


def _subtotals(usages: Mapping[str, Usage], hours: float) -> tuple[Subtotal, ...]:
    shares = (Subtotal(name, usage.workers * hours, usage.cost_per_hour * hours) for name, usage in usages.items())
    return _dearest_first(shares)


def _dearest_first(shares: Iterable[S]) -> tuple[S, ...]:
    return tuple(sorted(shares, key=lambda share: (-share.cost, -share.worker_hours, share.name)))
