"""The CPU time of replays: a real trace, a few jobs with long gaps between them, and a busy month.

python -m tests.benchmarks.replays BENCHMARK_FOLDER [gpu] [gaps] [month]
"""

import random
import sys
import time
from dataclasses import replace
from pathlib import Path

from adapters.replay.inputs import read_flavors, read_workload
from adapters.replay.runs import replay_run
from adapters.simulation.workload import Site, WorkloadJob
from controller.model.resources import Resources
from controller.model.units import DAY, HOUR, MINUTE
from tests.support.builders import FLAVORS, rules

GPU_SECONDS = 4
MONTH_SECONDS = 3 * MINUTE
# The same jobs get a worker each when they are far apart, and share some when they come within a day.
GAPS_RATIO = 1.5
SITE = Site(FLAVORS, quota_cpus=512)
KINDS = {
    "trim": (Resources(1, 2048), 4 * MINUTE),
    "align": (Resources(4, 6144), 20 * MINUTE),
    "call": (Resources(2, 7168), 40 * MINUTE),
    "assemble": (Resources(16, 120_000), 2 * HOUR),
    "basecall": (Resources(4, 16_384, gpus=1), HOUR),
}
SHARES = (40, 35, 20, 2, 3)


def generated(number, days, *, most_at_once):
    """Each user submits some like jobs at one moment. Their run times scatter around that of their kind."""
    draw, jobs = random.Random(1), []
    while len(jobs) < number:
        name, user, at = draw.choices(list(KINDS), SHARES)[0], f"u{draw.randrange(12)}", draw.randrange(days * DAY)
        size, usual = KINDS[name]
        for _ in range(min(draw.randint(1, most_at_once), number - len(jobs))):
            runtime = round(usual * draw.lognormvariate(0, 0.5))
            jobs.append(WorkloadJob(str(len(jobs) + 1), name, at, runtime, size, DAY, user=user))
    return jobs


def seconds_to_replay(jobs, site):
    """As `simulate` does it, with its progress."""
    began = time.process_time()
    run = replay_run(jobs, site, rules("balanced"), sampled=False)
    assert not run.outcome.never_ran
    return time.process_time() - began


def gpu(benchmark):
    jobs, site = read_workload(benchmark / "workloads/gpu.csv").jobs, read_flavors(benchmark / "flavors.json", {})
    seconds = seconds_to_replay(jobs, site)
    return f"gpu: {seconds:.1f} s of CPU", seconds > GPU_SECONDS


def gaps(_):
    spread = generated(25, 39, most_at_once=1)
    close = [replace(job, submit_s=job.submit_s // 39) for job in spread]
    rounds = [(seconds_to_replay(spread, SITE), seconds_to_replay(close, SITE)) for _ in range(5)]
    slow, quick = map(min, zip(*rounds, strict=True))
    return f"25 jobs over 39 days: {slow:.2f} s of CPU, and within one day: {quick:.2f} s", slow > GAPS_RATIO * quick


def month(_):
    seconds = seconds_to_replay(generated(30_000, 30, most_at_once=40), SITE)
    return f"30,000 jobs in a month: {seconds:.0f} s of CPU", seconds > MONTH_SECONDS


def main(benchmark, *names):
    parts, missed = {part.__name__: part for part in (gpu, gaps, month)}, False
    if "gpu" in (names or parts) and not (Path(benchmark) / "workloads/gpu.csv").exists():
        return f"{benchmark} does not hold the benchmark. Name its folder with `make bench BENCHMARK=FOLDER`."
    for name in names or parts:
        line, over = parts[name](Path(benchmark))
        print(f"{line}{' (missed)' if over else ''}", flush=True)
        missed |= over
    return missed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
