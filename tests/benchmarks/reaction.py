"""The time from sbatch to the launch request, on the rig and with default intervals.

python -m tests.benchmarks.reaction
"""

import io
import statistics
import sys
import time
from contextlib import redirect_stderr

import pytest

from adapters.slurm.settings import SlurmSettings
from tests.support.fleet import Fleet, fleet_on_rig
from tests.support.portal.server import UP

LIMIT_SECONDS = 7
SAMPLES = 5


def reaction(fleet: Fleet, sample: int) -> float:
    # Each sample follows an event that restarts the polling, so these pauses spread them over its cycle.
    time.sleep(SlurmSettings().poll_interval * sample / SAMPLES)
    launches = len(fleet.portal.calls_to(UP))
    submitted = time.monotonic()
    fleet.submit("--cpus-per-task=4")
    return fleet.wait_for(lambda: fleet.portal.calls_to(UP)[launches:], "the launch")[0].at - submitted


def on_an_empty_cluster(fleet: Fleet) -> list[float]:
    seconds = []
    for sample in range(SAMPLES):
        seconds.append(reaction(fleet, sample))
        fleet.wait_for(lambda: not fleet.rig.jobs(), "the job to end")
        fleet.wait_until_empty()
    return seconds


def while_a_playbook_runs(fleet: Fleet) -> list[float]:
    with fleet.playbook_held() as wait_until_it_hangs:
        fleet.submit("--cpus-per-task=4")
        wait_until_it_hangs()
        return [reaction(fleet, sample) for sample in range(SAMPLES)]


def main() -> int:
    with redirect_stderr(io.StringIO()), fleet_on_rig() as fleet:
        del fleet.settings["scheduler"]["poll_interval"], fleet.settings["provider"]["poll_interval"]
        fleet.start()
        results = {"empty cluster": on_an_empty_cluster(fleet), "while a playbook runs": while_a_playbook_runs(fleet)}
    print(f"From sbatch to the launch request, {SAMPLES} samples each; the limit is {LIMIT_SECONDS} s")
    for case, seconds in results.items():
        print(f"  {case:22} mean {statistics.mean(seconds):.1f} s, worst {max(seconds):.1f} s")
    return int(max(map(max, results.values())) > LIMIT_SECONDS)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except pytest.skip.Exception as obstacle:
        sys.exit(f"Cannot measure: {obstacle}")
