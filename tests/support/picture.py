"""Draws the README's picture from a simulated working day: `python -m tests.support.picture docs/report.png`."""

import random
import sys
from itertools import count
from pathlib import Path

from adapters.replay.runs import replay_run
from adapters.simulation.demo import RULES, SITE
from adapters.simulation.virtual_time import EPOCH
from adapters.simulation.workload import Site, WorkloadJob
from controller.model.resources import Resources
from controller.model.units import GIB, HOUR, MINUTE


def working_day() -> list[WorkloadJob]:
    chance, ids, jobs = random.Random(1), count(1), []

    def submit(name, user, hour, minutes, size, after=()):
        runtime = round(minutes * MINUTE * chance.uniform(0.7, 1.3))
        jobs.append(WorkloadJob(str(next(ids)), name, round(hour * HOUR), runtime, size, after=after, user=user))
        return jobs[-1].id

    for hour, samples in (0.1, 24), (3.2, 40), (6.6, 16):
        trimmed = [submit("trim", "genomics", hour, 12, Resources(2, 4 * GIB)) for _ in range(samples)]
        aligned = [submit("align", "genomics", hour, 35, Resources(4, 14 * GIB), (job,)) for job in trimmed]
        submit("assemble", "genomics", hour, 50, Resources(16, 200 * GIB), tuple(aligned))
    for hour in 1.6, 1.9, 5.1, 5.3:
        submit("segment", "imaging", hour, 55, Resources(8, 24 * GIB, gpus=1))
    for _ in range(60):
        submit("blast", "teaching", chance.triangular(1, 7, 2.4), 15, Resources(2, 6 * GIB))
    return jobs


if __name__ == "__main__":
    site = Site(SITE.flavors, quota_cpus=256, epoch=EPOCH + 8 * HOUR)
    replay_run(working_day(), site, RULES, sampled=True).write_report(
        Path(sys.argv[1]), "A generated working day", "credits"
    )
