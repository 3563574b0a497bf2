"""The CPU time and memory of one pass, from squeue's bytes to the plan, with forecasts.

python -m tests.benchmarks.passes
python -m tests.benchmarks.passes different-10k --size 500
"""

import argparse
import itertools
import random
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from adapters.slurm.settings import SlurmSettings
from adapters.slurm.view import parse
from controller.model.phase import Phase
from controller.planning.planner import plan
from controller.state.history import History, RunTimes
from controller.state.job_kinds import name_key
from controller.state.records import State
from controller.state.update import update_state
from tests.support.builders import flavor, launches, rules, snapshot, worker
from tests.support.slurm_output import NOW, job_row, node_row, outputs, synthetic

QUOTA_CPUS = 1000
SIZES = {"tiny": (1, 2), "default": (2, 4), "mini": (4, 8), "small": (8, 16), "medium": (14, 32), "large": (28, 64)}
FLAVORS = [flavor(name, cpus, gib, available=QUOTA_CPUS // cpus) for name, (cpus, gib) in SIZES.items()]
LARGE = FLAVORS[-1]
WORKERS = [worker(f"w{n}", LARGE) for n in range(200)]
RULES = rules("balanced")
# The GiB for each CPU, and the CPUs for each GPU, in each family of a large cloud.
FAMILIES = [(2, None), (4, None), (8, None), (2, None), (4, None), (8, None), (16, None), (1, None), (4, 16)]
CPU_COUNTS = (2, 4, 8, 12, 16, 24, 32, 48, 64, 96)
LEAST_MIB, MOST_MIB = 500, 700_000


def catalogue(count):
    """Families of flavors in several generations, without a quota. Like sizes differ in price and usable memory."""
    draw = random.Random(0)

    def flavors():
        yield replace(LARGE, available=None)
        for family, (gib_per_cpu, cpus_per_gpu) in enumerate(itertools.cycle(FAMILIES)):
            rate = draw.uniform(0.85, 1.25)
            for cpus in CPU_COUNTS:
                gib, gpus = cpus * gib_per_cpu, max(1, cpus // cpus_per_gpu) if cpus_per_gpu else 0
                listed = flavor(f"f{family}.{cpus}", cpus, gib, gpus=gpus, high_memory=gib_per_cpu > 8)
                usable = listed.size._replace(mem_mib=int(listed.ram_mib * draw.uniform(0.92, 0.97)))
                yield replace(listed, size=usable, price=listed.price * rate * draw.uniform(0.97, 1.03))

    return list(itertools.islice(flavors(), count))


def different_memories(count):
    """Sizes in MiB of which no two are equal. Small ones are more common, as far as there are enough of them."""
    draw, memories = random.Random(0), set()
    while len(memories) < count:
        memories.add(int(LEAST_MIB * (MOST_MIB / LEAST_MIB) ** draw.random()))
    return draw.sample(sorted(memories), count)


def found_fleet(count):
    """Slurm's output and the cloud's listing for workers of which every third is busy.

    As on AWS, only a worker's aliases lead to its node, and the cloud lists in another order than Slurm.
    """
    job_rows, node_rows, workers = [], [], []
    for n in range(count):
        name, address = f"node-{n}", f"10.0.{n // 250}.{n % 250 + 1}"
        used = {}
        if n % 3 == 0:
            job_rows += [job_row(2 * n + each, cpus=7, mem=16000, on=name) for each in (1, 2)]
            used = {"StateComplete": "mixed", "CPUsState": "14/14/0/28", "AllocMem": 32000}
        node_rows.append(node_row(name, NodeAddr=address, **used))
        workers.append(worker(f"i-{n:017x}", LARGE, aliases=(name, address)))
    random.Random(0).shuffle(workers)
    return outputs(job_rows, node_rows), workers


def one_pass(printed, workers, flavors, state, last_plan):
    view = parse(printed, SlurmSettings(), {}).view
    seen = snapshot(cluster=view, workers=workers, flavors=flavors, now=NOW)
    state = update_state(state, seen, last_plan, (), RULES, NOW)
    return view, state, plan(seen, state, RULES, NOW)


def time_queue(printed, waiting, flavors, repeats):
    view, state, last_plan = one_pass(printed, WORKERS, flavors, State(), None)
    names = sorted({name_key(job.name, job.comment, RULES.policy.history) for job in view.jobs})
    history = History({name: RunTimes(5, 10 * 1.03**n, NOW) for n, name in enumerate(names)})
    del view
    seconds = []
    for _ in range(repeats):
        began = time.process_time()
        last_plan = one_pass(printed, WORKERS, flavors, replace(state, history=history), last_plan)[2]
        seconds.append(time.process_time() - began)
    assert sum(len(verdict.jobs) for verdict in last_plan.jobs) == waiting
    assert launches(last_plan)
    return seconds


def time_alike_jobs(waiting):
    return time_queue(synthetic(waiting), waiting, FLAVORS, repeats=5)


def time_different_jobs(flavors, waiting):
    return time_queue(synthetic(waiting, memories=different_memories(waiting)), waiting, catalogue(flavors), repeats=3)


def time_first_sight(count):
    printed, workers = found_fleet(count)
    seconds = []
    for _ in range(3):
        began = time.process_time()
        first_plan = one_pass(printed, workers, FLAVORS, State(), None)[2]
        seconds.append(time.process_time() - began)
    assert sum(row.phase is Phase.READY for row in first_plan.nodes) == count
    return seconds


class Case(NamedTuple):
    size: int
    of_what: str
    run: Callable[[int], list[float]]
    most_seconds: float
    most_mb: float | None = None


def different_jobs(waiting, flavors, *limits):
    of_what = f"waiting jobs that all differ in memory, with {flavors} flavors"
    return Case(waiting, of_what, partial(time_different_jobs, flavors), *limits)


CASES = {
    "alike-10k": Case(10_000, "waiting jobs", time_alike_jobs, 0.3),
    "alike-100k": Case(100_000, "waiting jobs", time_alike_jobs, 1.6, 400),
    "different-10k": different_jobs(10_000, 200, 2),
    "different-10k-800-flavors": different_jobs(10_000, 800, 4),
    "different-100k": different_jobs(100_000, 200, 20, 600),
    "first-sight": Case(5000, "workers at first sight", time_first_sight, 4),
}


def measure(case, size):
    return statistics.median(case.run(size)), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("case", nargs="?", choices=CASES, help="run only this case")
    parser.add_argument("--size", type=int, help="another number of jobs or workers, for which there is no target")
    arguments = parser.parse_args()
    missed = False
    for name in [arguments.case] if arguments.case else CASES:
        case = CASES[name]
        size = arguments.size or case.size
        with ProcessPoolExecutor(1) as fresh_process:
            seconds, mb = fresh_process.submit(measure, case, size).result()
        line = f"{name}: {size:,} {case.of_what}: {seconds:.2f} s of CPU, {mb:.0f} MB"
        if size == case.size:
            over = seconds > case.most_seconds or (case.most_mb is not None and mb > case.most_mb)
            target = f"{case.most_seconds} s" + (f", {case.most_mb} MB" if case.most_mb else "")
            line += f" ({'missed' if over else 'target'}: {target})"
            missed |= over
        print(line, flush=True)
    return missed


if __name__ == "__main__":
    sys.exit(main())
