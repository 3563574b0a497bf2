"""Cost and waiting on the benchmark's workloads, as ratios to de.NBI's script in its mode `basic`.

python -m tests.benchmarks.workloads BENCHMARK_FOLDER [long] [workflows] [main] [lagged] [flat] [legacy]
"""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from adapters.replay.inputs import read_flavors, read_workload
from adapters.settings.model import MODES as ALL_MODES
from adapters.simulation.replay import replay
from controller.policy import MODES, Rules, policy_in_mode

FIGURES = ("credits", "mean_wait_s", "workers_started")
LEGACY_MARGIN = 1.05
WORKFLOWS = ("blast-bursts", "nfcore", "short-jobs")
LONG = ("batch-highmem", "batch-steady", "gpu")
MORE_LONG = ("batch-busy", "batch-quiet", "batch-spiky", "gpu-late")


class Trace(NamedTuple):
    name: str
    folder: str = "workloads"
    baselines: str = "baselines.json"
    flavors: str = "flavors.json"


class Suite(NamedTuple):
    traces: list[Trace]
    modes: tuple[str, ...]
    targets: dict[str, tuple[float, ...]]
    sums_credits: bool = False
    """Whether the overall credits are the bill, which is their sum. Every other overall figure is a geometric mean."""


SIX = [Trace(name) for name in sorted(LONG + WORKFLOWS)]
SUITES = {
    "long": Suite(
        [*map(Trace, LONG), *(Trace(name, "long", "baselines-long.json") for name in MORE_LONG)],
        tuple(MODES),
        {"balanced": (0.92, 0.40)},
        sums_credits=True,
    ),
    "workflows": Suite([*map(Trace, WORKFLOWS)], tuple(MODES), {"balanced": (0.60, 0.85)}, sums_credits=True),
    "main": Suite(SIX, tuple(MODES), {"speed": (1.00, 0.38), "balanced": (0.74, 0.58, 2.20), "economy": (0.64, 1.00)}),
    "lagged": Suite(
        [Trace(name, "lagged", "baselines-lagged.json") for name in WORKFLOWS],
        ("balanced",),
        {"balanced": (0.70, 0.85)},
    ),
    "flat": Suite(
        [trace._replace(baselines="baselines-flat.json", flavors="flavors-flat.json") for trace in SIX],
        ("balanced",),
        {},
    ),
    "legacy": Suite(SIX, tuple(mode for mode in ALL_MODES if mode not in MODES), {}),
}


def measure(benchmark, trace, mode):
    """The figures are the auditor's, which also fails on a log that breaks a rule of the world."""
    jobs, flavors = benchmark / trace.folder / f"{trace.name}.csv", benchmark / trace.flavors
    outcome = replay(
        read_workload(jobs).jobs, read_flavors(flavors, {}), Rules(policy_in_mode({"mode": mode}, ALL_MODES))
    )
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as log:
        log.writelines(f"{json.dumps(event)}\n" for event in outcome.events)
        log.flush()
        audit = [sys.executable, benchmark / "score.py", jobs, log.name, "--flavors", flavors]
        return json.loads(subprocess.run(audit, check=True, stdout=subprocess.PIPE).stdout)


def ratios(results, script, *, sums_credits):
    """By trace, and then overall."""
    each = [[ours[figure] / its[figure] for figure in FIGURES] for ours, its in zip(results, script, strict=True)]
    overall = [geometric_mean(column) for column in zip(*each, strict=True)]
    if sums_credits:
        overall[0] = sum(ours["credits"] for ours in results) / sum(its["credits"] for its in script)
    return [*each, overall]


def print_row(name, cells):
    print(f"{name:20}", *(f"{cell:>17}" for cell in cells), flush=True)


def run_suite(benchmark, name, start):
    suite = SUITES[name]
    baselines = [json.loads((benchmark / trace.baselines).read_text())[trace.name] for trace in suite.traces]
    runs = {mode: [start(trace, mode) for trace in suite.traces] for mode in suite.modes}

    def print_ratios(policy, results=None):
        script = [each["incumbent-basic"] for each in baselines]
        rows = ratios(results or [each[policy] for each in baselines], script, sums_credits=suite.sums_credits)
        print_row(policy, (" ".join(f"{ratio:5.2f}" for ratio in row) for row in rows))
        return rows[-1]

    print(f"\n{name}: credits, mean wait and workers started")
    print_row("", [*(trace.name for trace in suite.traces), "bill, and means" if suite.sums_credits else "means"])
    for policy in ("power-save", "pack", "incumbent-min", "smarter") if name != "legacy" else ():
        if all(policy in each for each in baselines):
            print_ratios(policy)
    for mode, futures in runs.items():
        targets = suite.targets.get(mode, ())
        if name == "legacy":
            targets = [LEGACY_MARGIN * ratio for ratio in print_ratios(f"incumbent-{mode}")[:2]]
        overall = print_ratios(mode, [future.result() for future in futures])
        for figure, reached, target in zip(FIGURES, overall, targets, strict=False):
            if reached > target:
                yield f"{name}, {mode}: {figure} is {reached:.3f}, above {target:.2f}"


def main(benchmark, *names):
    if not (Path(benchmark) / "score.py").exists():
        return f"{benchmark} does not hold the benchmark. Name its folder with `make bench BENCHMARK=FOLDER`."
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        start = cache(lambda trace, mode: pool.submit(measure, Path(benchmark), trace, mode))
        misses = [miss for name in names or SUITES for miss in run_suite(Path(benchmark), name, start)]
    print("", *(f"Missed: {miss}" for miss in misses), sep="\n")
    return bool(misses)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
