"""The CPU time and memory of one pass, from squeue's bytes to the plan, with forecasts.

python -m tests.benchmarks.passes
"""

import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

from adapters.slurm.settings import SlurmSettings
from adapters.slurm.view import parse
from controller.planning.planner import plan
from controller.state.history import History, RunTimes
from controller.state.job_kinds import name_key
from controller.state.records import State
from controller.state.update import update_state
from tests.support.builders import flavor, launches, rules, snapshot, worker
from tests.support.slurm_output import NOW, synthetic

LIMITS = {10_000: (0.3, None), 100_000: (3, 400)}
QUOTA_CPUS = 1000
SIZES = {"tiny": (1, 2), "default": (2, 4), "mini": (4, 8), "small": (8, 16), "medium": (14, 32), "large": (28, 64)}
FLAVORS = [flavor(name, cpus, gib, available=QUOTA_CPUS // cpus) for name, (cpus, gib) in SIZES.items()]
WORKERS = [worker(f"w{n}", FLAVORS[-1]) for n in range(200)]
RULES = rules("balanced")


def one_pass(outputs, state, last_plan):
    view = parse(outputs, SlurmSettings(), {}).view
    seen = snapshot(cluster=view, workers=WORKERS, flavors=FLAVORS, now=NOW)
    state = update_state(state, seen, last_plan, (), RULES, NOW)
    return view, state, plan(seen, state, RULES, NOW)


def measure(waiting):
    outputs = synthetic(waiting)
    view, state, last_plan = one_pass(outputs, State(), None)
    names = sorted({name_key(job.name, job.comment, RULES.policy.history) for job in view.jobs})
    history = History({name: RunTimes(5, 10 * 1.03**n, NOW) for n, name in enumerate(names)})
    del view
    seconds = []
    for _ in range(5):
        began = time.process_time()
        last_plan = one_pass(outputs, replace(state, history=history), last_plan)[2]
        seconds.append(time.process_time() - began)
    assert sum(len(verdict.jobs) for verdict in last_plan.jobs) == waiting
    assert launches(last_plan)
    return statistics.median(seconds), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def main():
    missed = False
    for waiting, (most_seconds, most_mb) in LIMITS.items():
        with ProcessPoolExecutor(1) as fresh_process:
            seconds, mb = fresh_process.submit(measure, waiting).result()
        over = seconds > most_seconds or (most_mb is not None and mb > most_mb)
        print(f"{waiting:,} waiting jobs: {seconds:.2f} s of CPU, {mb:.0f} MB{' (missed)' if over else ''}")
        missed |= over
    return missed


if __name__ == "__main__":
    sys.exit(main())
