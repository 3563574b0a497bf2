"""How often a job's true cost and end lie within the ranges of `estimate`, and how wide those ranges are.

python -m tests.benchmarks.estimates BENCHMARK_FOLDER
"""

import csv
import json
import os
import sys
from collections import Counter, defaultdict, deque
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from statistics import fmean, median, quantiles
from typing import NamedTuple

from adapters.replay.inputs import read_flavors, read_workload
from adapters.simulation.replay import replay
from controller.model.cluster import Job
from controller.model.reasons import JobReason
from controller.model.resources import Needs
from controller.model.units import HOUR, MINUTE
from controller.planning.estimate.basis import Basis
from controller.planning.estimate.gathering import basis_of
from controller.planning.estimate.ranges import estimate
from controller.planning.inputs import PlanInput
from controller.policy import Rules, policy_in_mode

RULES = Rules(policy_in_mode({}))
TUNED_ON = [f"long/{name}" for name in ("batch-busy", "batch-quiet", "batch-spiky", "gpu-late")]
OTHERS = [f"workloads/{name}" for name in ("batch-highmem", "batch-steady", "gpu")]
TARGET = 0.8
SMALLEST_ARRAY = 5


class Asker:
    """A publisher that asks about each job when it first waits, or else as of the last pass before its submission."""

    def __init__(self, jobs, epoch):
        self._due, self._epoch = deque(sorted(jobs, key=lambda job: job.submit_s)), epoch
        self._last = None
        self.asked = {}

    def publish(self, publication):
        while self._due and self._epoch + self._due[0].submit_s <= (publication.snapshot.cluster.read_at or 0):
            spec = self._due.popleft()
            if job := next(
                (j for j in publication.snapshot.cluster.view.jobs if j.id == spec.id and not j.nodes), None
            ):
                reason = next(verdict.reason for verdict in publication.plan.jobs if job.id in verdict.jobs)
                self._ask(job, reason, publication, publication.at)
            else:
                job = Job(spec.id, (Needs(spec.size),), spec.name, time_limit=spec.time_limit_s or None)
                self._ask(job, JobReason.HAS_ROOM, self._last, self._epoch + spec.submit_s)
        self._last = publication

    def _ask(self, job, reason, known, at):
        self.asked[job.id] = (
            at - self._epoch,
            basis_of(job, reason, PlanInput.of(known.snapshot, known.state, RULES, at)),
        )

    def beat(self, heartbeat):
        pass


class Case(NamedTuple):
    kind: tuple[str, ...]
    earlier_runs: int
    asked_at: float
    basis: Basis
    cost: float
    ended_at: int
    kinds_width: float
    """From the 5th to the 95th percentile of the true costs of all jobs of its kind in the trace."""


def true_costs(events, rows, flavors):
    """From the event log: the jobs on a worker share all of its price by their dominant resource."""
    flavor_of, running, since, costs = {}, defaultdict(dict), {}, Counter()
    for event in events:
        worker, job = event.get("worker"), str(event.get("job"))
        if event["event"] == "worker_requested":
            flavor_of[worker] = flavors[event["flavor"]]
        elif event["event"] in ("job_started", "job_finished"):
            flavor, shares = flavor_of[worker], running[worker]
            for each, share in shares.items():
                costs[each] += (
                    flavor["credits_per_hour"] * (event["t"] - since[worker]) / HOUR * share / sum(shares.values())
                )
            since[worker] = event["t"]
            if shares.pop(job, None) is None:
                shares[job] = max(
                    float(rows[job][key]) / flavor[key] for key in ("cpus", "mem_mib", "gpus") if flavor[key]
                )
    return costs


def measure(benchmark, trace):
    path, flavors = benchmark / f"{trace}.csv", benchmark / "flavors-aws.json"
    jobs, site = read_workload(path).jobs, read_flavors(flavors, {})
    asker = Asker(jobs, site.epoch)
    events = replay(jobs, site, RULES, publishers=[asker]).events

    rows = {row["id"]: row for row in csv.DictReader(path.read_text().splitlines())}
    costs = true_costs(events, rows, {each["name"]: each for each in json.loads(flavors.read_text())["flavors"]})
    ends = {str(event["job"]): event["t"] for event in events if event["event"] == "job_finished"}
    kinds = defaultdict(list)
    for id, row in rows.items():
        kinds[row["name"], row["cpus"], row["mem_mib"], row["gpus"]].append(id)
    cases = []
    for kind, ids in kinds.items():
        cuts = quantiles([costs[id] for id in ids], n=20, method="inclusive") if len(ids) > 1 else [0]
        for id in ids:
            earlier = sum(ends[other] < int(rows[id]["submit_s"]) for other in ids)
            cases.append(Case(kind, earlier, *asker.asked[id], costs[id], ends[id], cuts[-1] - cuts[0]))
    return cases


def as_arrays(cases):
    """The traces have no arrays. Jobs of one kind that were submitted in the same minute stand in for them."""
    for _, alike in groupby(cases, key=lambda case: (case.kind, case.asked_at // MINUTE)):
        if len(tasks := list(alike)) >= SMALLEST_ARRAY:
            first, cost, end = tasks[0], sum(task.cost for task in tasks), max(task.ended_at for task in tasks)
            basis = replace(first.basis, tasks=len(tasks))
            yield first._replace(basis=basis, cost=cost, ended_at=end, kinds_width=len(tasks) * first.kinds_width)


def holds(range, value):
    return range is not None and range.low <= value <= range.high


def print_row(name, cases, of):
    """Returns the share of true costs that lie within a range which is no wider than the kind's own."""
    estimates = [(case, estimate(case.basis)) for case in cases]
    within = [holds(each.cost, case.cost) for case, each in estimates]
    widths = [(each.cost.high - each.cost.low) / (case.kinds_width or 1e-9) for case, each in estimates]
    narrow = [width <= 1 for width in widths]
    ends = [holds(each.seconds, case.ended_at - case.asked_at) for case, each in estimates]
    both = fmean(map(all, zip(within, narrow, strict=True)))
    shares = len(cases) / of, fmean(within), fmean(narrow), both, fmean(ends)
    print(f"{name:34}{len(cases):6}", *(f"{share:9.1%}" for share in shares), f"{median(widths):9.2f}", flush=True)
    return both


def known(cases, runs=1):
    return [case for case in cases if case.earlier_runs >= runs]


def print_suite(by_trace):
    print(f"\n{'':34}  jobs", *(f"{word:>9}" for word in ("of all", "within", "no wider", "both", "end", "width")))
    for trace, cases in by_trace.items():
        print_row(trace, known(cases), len(cases))
    cases = [case for each in by_trace.values() for case in each]
    overall = print_row("all of a known kind", known(cases), len(cases))
    print_row("  with 10 earlier runs or more", known(cases, 10), len(cases))
    arrays = [array for each in by_trace.values() for array in as_arrays(each)]
    print_row("  in batches, taken as arrays", known(arrays), len(arrays))
    print_row("all of a new kind", [case for case in cases if not case.earlier_runs], len(cases))
    return overall


def main(benchmark):
    if not (Path(benchmark) / "flavors-aws.json").exists():
        return f"{benchmark} does not hold the benchmark. Name its folder with `make bench BENCHMARK=FOLDER`."
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        runs = {trace: pool.submit(measure, Path(benchmark), trace) for trace in TUNED_ON + OTHERS}
        reached = print_suite({trace: runs[trace].result() for trace in TUNED_ON})
        print_suite({trace: runs[trace].result() for trace in OTHERS})
    if reached < TARGET:
        return f"Missed: {reached:.1%} of the true costs are within a range that is narrow enough, not {TARGET:.0%}."
    return None


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
