"""Cost and waiting on the benchmark's workloads, as ratios to de.NBI's script in its mode `basic`.

python -m tests.benchmarks.workloads BENCHMARK_FOLDER [main] [lagged] [flat] [legacy]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from adapters.replay.inputs import read_flavors, read_workload
from adapters.settings.model import MODES as ALL_MODES
from adapters.simulation.replay import replay
from controller.policy import MODES, Rules, policy_in_mode

FIGURES = ("credits", "mean_wait_s", "workers_started")
LONGEST_REPLAY = 30
LEGACY_MARGIN = 1.05


class Suite(NamedTuple):
    folder: str
    flavors: str
    baselines: str
    modes: tuple[str, ...]
    targets: dict[str, tuple[float, ...]]


SUITES = {
    "main": Suite(
        "workloads",
        "flavors.json",
        "baselines.json",
        tuple(MODES),
        {"speed": (1.00, 0.38), "balanced": (0.74, 0.58, 2.00), "economy": (0.64, 1.00)},
    ),
    "lagged": Suite("lagged", "flavors.json", "baselines-lagged.json", ("balanced",), {"balanced": (0.70, 0.85)}),
    "flat": Suite("workloads", "flavors-flat.json", "baselines-flat.json", ("balanced",), {}),
    "legacy": Suite("workloads", "flavors.json", "baselines.json", tuple(m for m in ALL_MODES if m not in MODES), {}),
}


def measure(benchmark, suite, workload, mode):
    """The figures are the auditor's, which also fails on a log that breaks a rule of the world."""
    jobs, flavors = benchmark / suite.folder / f"{workload}.csv", benchmark / suite.flavors
    began = time.process_time()
    outcome = replay(read_workload(jobs).jobs, read_flavors(flavors), Rules(policy_in_mode({"mode": mode}, ALL_MODES)))
    seconds = time.process_time() - began
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as log:
        log.writelines(f"{json.dumps(event)}\n" for event in outcome.events)
        log.flush()
        audit = [sys.executable, benchmark / "score.py", jobs, log.name, "--flavors", flavors]
        return {**json.loads(subprocess.run(audit, check=True, stdout=subprocess.PIPE).stdout), "seconds": seconds}


def ratios(results, baselines):
    """By workload, and then overall."""
    each = [tuple(results[w][f] / baselines[w]["incumbent-basic"][f] for f in FIGURES) for w in baselines]
    return [*each, tuple(geometric_mean(column) for column in zip(*each, strict=True))]


def print_row(name, cells):
    print(f"{name:20}", *(f"{cell:>17}" for cell in cells), flush=True)


def print_ratios(name, results, baselines):
    rows = ratios(results, baselines)
    print_row(name, (" ".join(f"{ratio:5.2f}" for ratio in row) for row in rows))
    return rows[-1]


def run_suite(benchmark, name, pool):
    suite = SUITES[name]
    baselines = json.loads((benchmark / suite.baselines).read_text())
    policies = next(iter(baselines.values()))
    runs = {mode: {w: pool.submit(measure, benchmark, suite, w, mode) for w in baselines} for mode in suite.modes}

    def print_baseline(policy):
        return print_ratios(policy, {w: baselines[w][policy] for w in baselines}, baselines)

    print(f"\n{name}: credits, mean wait and workers started")
    print_row("", [*baselines, "overall"])
    for policy in ("power-save", "pack", "incumbent-min", "smarter") if name != "legacy" else ():
        if policy in policies:
            print_baseline(policy)
    for mode, futures in runs.items():
        results = {workload: future.result() for workload, future in futures.items()}
        targets = suite.targets.get(mode, ())
        if name == "legacy":
            targets = [LEGACY_MARGIN * ratio for ratio in print_baseline(f"incumbent-{mode}")[:2]]
        overall = print_ratios(mode, results, baselines)
        for figure, reached, target in zip(FIGURES, overall, targets, strict=False):
            if reached > target:
                yield f"{name}, {mode}: {figure} is {reached:.3f}, above {target:.2f}"
        if name == "main":
            print_row("  seconds to replay", (f"{result['seconds']:.1f}" for result in results.values()))
            slow = (workload for workload, result in results.items() if result["seconds"] > LONGEST_REPLAY)
            yield from (f"{name}, {mode}: {workload} replays in over {LONGEST_REPLAY} s" for workload in slow)


def main(benchmark, *names):
    if not (Path(benchmark) / "score.py").exists():
        return f"{benchmark} does not hold the benchmark. Name its folder with `make bench BENCHMARK=FOLDER`."
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        misses = [miss for name in names or SUITES for miss in run_suite(Path(benchmark), name, pool)]
    print("", *(f"Missed: {miss}" for miss in misses), sep="\n")
    return bool(misses)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
