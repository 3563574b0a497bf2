"""Sums up waits, in one way for the simulated ones and for those that the jobs really had."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from adapters.simulation.workload import WorkloadJob


class WaitTimes(NamedTuple):
    mean_s: float
    p95_s: float


def wait_times(seconds: Iterable[int]) -> WaitTimes:
    waits = sorted(seconds)
    return WaitTimes(sum(waits) / len(waits), waits[math.ceil(0.95 * len(waits)) - 1]) if waits else WaitTimes(0, 0)


def real_waits(jobs: Sequence[WorkloadJob]) -> WaitTimes | None:
    """Returns None unless every job's wait is known, since figures over fewer jobs would not compare with a mode's."""
    known = [job.real_wait_s for job in jobs if job.real_wait_s is not None]
    return wait_times(known) if 0 < len(known) == len(jobs) else None
