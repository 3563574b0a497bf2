"""The totals of a timeline. The field names of these classes are the keys of `report --json`."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import TypeVar

from adapters.telemetry.sample_charges import rates_in
from adapters.telemetry.timeline import MarkKind, Timeline, merged
from controller.model.errors import Misconfigured
from controller.model.pools import OfferingId
from controller.model.units import HOUR
from controller.state.bill import Amount, Bill
from controller.state.charges import Charge, Use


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
    """The hours between `start` and `end` that have samples. Only costs and worker-hours count other time too."""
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
    unit: str
    estimated: float
    """The part of `cost` that is an estimate."""


def totals_of(timeline: Timeline) -> ReportTotals:
    hours = sum(sample.seconds for sample in timeline.samples) / HOUR
    if not hours:
        remedy = "Choose another time, or let the controller run for a minute."
        raise Misconfigured("There are no samples for this time.", remedy)
    whole = merged(timeline.samples)
    load = whole.load
    bill = timeline.bill or Bill.of([Charge(0, hours * HOUR, rates_in(load))], 0, math.inf)
    # Unlike `cost`, the JSON gives the names as they are, and "" for a job without a user.
    by_user = bill.by(lambda item: item.user if item.use is Use.JOB else None)
    start, end = timeline.billed_period or (whole.start, whole.end)
    return ReportTotals(
        start=start,
        end=end,
        watched_hours=hours,
        cost=bill.total.cost,
        worker_hours=bill.total.worker_hours,
        idle_share=1 - load.busy_workers / load.workers if load.workers else None,
        cpu_share=load.cpus_used / load.cpus if load.cpus else None,
        waits=_waits(whole.waits) if whole.waits else None,
        launched=sum(mark.count for mark in whole.marks if mark.what is MarkKind.LAUNCHED),
        failed=sum(mark.count for mark in whole.marks if mark.what is MarkKind.FAILED),
        pools=_dearest_first(
            Subtotal(name, amount.worker_hours, amount.cost)
            for name, amount in (dict.fromkeys(load.pools, Amount()) | bill.by(lambda item: item.pool)).items()
            if name or timeline.bill
        ),
        flavors=_dearest_first(
            FlavorSubtotal(flavor, amount.worker_hours, amount.cost, pool)
            for (pool, flavor), amount in bill.by(lambda item: (item.pool, item.flavor)).items()
            if pool or timeline.bill
        ),
        users=_dearest_first(
            Subtotal(name, amount.worker_hours, amount.cost) for name, amount in by_user.items() if name is not None
        ),
        unit=timeline.currency,
        estimated=bill.total.estimated,
    )


def _waits(counts: Mapping[int, int]) -> Waits:
    seconds = sorted(counts)
    so_far = list(accumulate(counts[wait] for wait in seconds))
    median, p95 = (seconds[bisect_left(so_far, share * so_far[-1])] for share in (0.5, 0.95))
    return Waits(so_far[-1], median, p95, seconds[-1])


def _dearest_first(shares: Iterable[S]) -> tuple[S, ...]:
    return tuple(sorted(shares, key=lambda share: (-share.cost, -share.worker_hours, share.name)))
