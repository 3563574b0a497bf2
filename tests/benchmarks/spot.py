"""The bill for the long traces when spot is offered too, as a ratio to the bill on demand, in the mode `balanced`.

python -m tests.benchmarks.spot BENCHMARK_FOLDER [--traces NAME ...] [--lives HOURS ...] [--seeds NUMBER ...]
"""

import argparse
import csv
import json
import math
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import mean

from adapters.replay.inputs import read_flavors, read_workload
from adapters.simulation.replay import replay
from controller.model.units import HOUR
from controller.policy import Rules, policy_in_mode
from tests.benchmarks.spot_audit import Score, audit
from tests.benchmarks.workloads import MORE_LONG

FLAVORS = "flavors-aws.json"
# The highest ratio of all traces' bills together, by a spot worker's mean life in hours.
TARGETS = {24: 0.62, 2: 1.05}
# A few large workers make up much of the bill, so one seed's ratio is off by 0.03 or so. The targets are for a mean.
SEEDS = range(5)


def measure(benchmark, trace, hours=None, seed=0):
    jobs, flavors = benchmark / "long" / f"{trace}.csv", benchmark / FLAVORS
    site = replace(read_flavors(flavors, {}), spot_life=hours and hours * HOUR, seed=seed)
    outcome = replay(read_workload(jobs).jobs, site, Rules(policy_in_mode({"mode": "balanced"})))
    with jobs.open(newline="") as rows:
        return audit(csv.DictReader(rows), json.loads(flavors.read_text()), outcome.events)


def print_row(name, *cells):
    print(f"{name:14}", *(f"{cell:>15}" for cell in cells), flush=True)


def compare(on_demand, by_seed):
    """Prints each trace's means over the seeds, and returns the ratio of all bills."""
    print_row("", "bill on demand", "bill", "ratio", "wait on demand", "mean wait", "interruptions")
    bills = []
    for trace, base in on_demand.items():
        spot = Score(*map(mean, zip(*(future.result() for future in by_seed[trace]), strict=True)))
        bills.append(spot.bill)
        money = f"{base.bill:,.0f}", f"{spot.bill:,.0f}", f"{spot.bill / base.bill:.3f}"
        print_row(
            trace, *money, f"{base.mean_wait_s:,.0f} s", f"{spot.mean_wait_s:,.0f} s", f"{spot.interruptions:.0f}"
        )
    whole = sum(base.bill for base in on_demand.values())
    print_row("all", f"{whole:,.0f}", f"{sum(bills):,.0f}", f"{sum(bills) / whole:.3f}")
    of_each_seed = (sum(future.result().bill for future in futures) for futures in zip(*by_seed.values(), strict=True))
    print("by seed:", *(f"{bill / whole:.3f}" for bill in of_each_seed))
    return sum(bills) / whole


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("benchmark", type=Path)
    parser.add_argument("--traces", nargs="+", choices=MORE_LONG, default=MORE_LONG)
    parser.add_argument("--lives", nargs="+", type=float, default=list(TARGETS), metavar="HOURS")
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS, help="`simulate` has the seed 0")
    given = parser.parse_args()
    if not (given.benchmark / FLAVORS).exists():
        return f"{given.benchmark} does not hold the benchmark. Name its folder with `make bench BENCHMARK=FOLDER`."
    misses = []
    with ProcessPoolExecutor() as pool:
        start = partial(pool.submit, measure, given.benchmark)
        on_demand = {trace: start(trace) for trace in given.traces}
        runs = {
            hours: {trace: [start(trace, hours, seed) for seed in given.seeds] for trace in given.traces}
            for hours in given.lives
        }
        for hours, by_seed in runs.items():
            print(f"\nspot workers that live {hours:g} h on average")
            ratio = compare({trace: future.result() for trace, future in on_demand.items()}, by_seed)
            if ratio > TARGETS.get(hours, math.inf):
                misses.append(f"Missed: with lives of {hours:g} h the bill is {ratio:.3f}, above {TARGETS[hours]:.2f}")
    print("", *misses, sep="\n")
    return bool(misses)


if __name__ == "__main__":
    sys.exit(main())
