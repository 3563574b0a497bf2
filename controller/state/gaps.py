"""Passes the cost of time that was not watched on to the jobs that ran then."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from controller.model.cluster import FinishedJob
from controller.model.snapshot import Snapshot
from controller.state.charges import Charge, merged_by_quarter
from controller.state.rates import rate_while_unseen, rates_of
from controller.state.spending_record import Gap, Meter, Spending


def is_due(gap: Gap, snapshot: Snapshot) -> bool:
    """A gap waits for its pool's listing, which may show that the worker ended during it."""
    cloud = snapshot.clouds.get(gap.meter.offering.pool)
    return snapshot.cluster.fresh and (cloud is None or cloud.fresh)


def settle_gaps(spending: Spending, snapshot: Snapshot) -> Spending:
    """Settles the gaps that the snapshot's runs cover. The fleet's total changes only by gaps that were not charged."""
    if not (runs := snapshot.runs):
        return spending
    runs_on = defaultdict(list)
    for job in runs.jobs:
        for node in job.ran_on:
            runs_on[node].append(job)
    left, charges = [], list(spending.charges)
    for gap in spending.gaps:
        if not (runs.since <= gap.start and gap.end <= runs.until and is_due(gap, snapshot)):
            left.append(gap)
            continue
        if gap.charged:
            charges.append(Charge(gap.start, gap.end, [rate_while_unseen(gap.worker, gap.meter)]).taken_back())
        meter = _with_node(gap.meter, spending.meters.get(gap.worker))
        charges += merged_by_quarter(_charges_for(gap, meter, runs_on[meter.node or gap.worker]))
    return replace(spending, gaps=tuple(left), charges=charges)


def _with_node(meter: Meter, present: Meter | None) -> Meter:
    """The worker may have joined during the gap."""
    return replace(meter, node=present.node, size=present.size) if present and not any(meter.size) else meter


def _charges_for(gap: Gap, meter: Meter, runs: Sequence[FinishedJob]) -> Iterator[Charge]:
    """Yields a charge for each time between the start or end of one job and that of the next."""
    during = [job for job in runs if max(job.started_at, gap.start) < min(job.ended_at, gap.end)]
    starts = [(max(job.started_at, gap.start), n) for n, job in enumerate(during)]
    ends = [(min(job.ended_at, gap.end), n) for n, job in enumerate(during)]
    running: dict[int, FinishedJob] = {}
    since: float = gap.start if gap.charged else min(starts, default=(gap.end,))[0]
    joined = replace(meter, joined=True)
    for at, n in sorted(starts + ends):
        if since < at:
            yield Charge(since, at, rates_of(gap.worker, meter, list(running.values()), estimated=True))
        if running.pop(n, None) is None:
            running[n] = during[n]
        since, meter = at, joined
    if since < gap.end:
        yield Charge(since, gap.end, rates_of(gap.worker, meter, (), estimated=True))
