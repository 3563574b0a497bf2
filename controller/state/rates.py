"""Splits a worker's price among the jobs on it, or gives it to boot or idle time."""

from collections.abc import Sequence

from controller.model.cluster import FinishedJob, Job
from controller.model.shares import shares_of_price
from controller.state.charges import Item, Rate, Use
from controller.state.spending_record import Meter


def rates_of(worker: str, meter: Meter, jobs: Sequence[Job | FinishedJob], *, estimated: bool) -> list[Rate]:
    (pool, flavor), price = meter.offering, meter.per_hour
    if not jobs:
        return [Rate(Item(Use.IDLE if meter.joined else Use.BOOT, pool, flavor, worker, estimated=estimated), 1, price)]
    shares = shares_of_price([job.needs[0].size if isinstance(job, Job) else job.size for job in jobs], meter.size)
    return [
        Rate(Item(Use.JOB, pool, flavor, worker, job.user, job.account, job.id, estimated), share, price * share)
        for job, share in zip(jobs, shares, strict=True)
    ]


def rate_while_unseen(worker: str, meter: Meter) -> Rate:
    return Rate(Item(Use.UNKNOWN, *meter.offering, worker, estimated=True), 1, meter.per_hour)
