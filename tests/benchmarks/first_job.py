"""What fleetkeeper adds to the time from sbatch to a job's start on an empty cluster, with OpenStack's example site.

    python -m tests.benchmarks.first_job

Every time is noted by the world: by the proxy in front of Nova, the machine that boots, Slurm's log and the job. None
is fleetkeeper's own word. Its share is the time until Nova gets the order, plus the time from the node's registration
to the job's start. The latter is mostly Slurm's, but a controller that held a new node back would show there.
"""

import io
import re
import statistics
import sys
import time
from contextlib import redirect_stderr
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

import pytest

from adapters.settings.loading import load_settings
from tests.support.openstack.proxy import Call, Reply
from tests.support.openstack.rig import running
from tests.support.openstack.site import CREATE, EXAMPLE, ExampleSite, example_site

LIMIT_SECONDS = 6
SAMPLES = 10
# At this level, slurmctld logs when a node registers.
CONF = ("SlurmctldDebug=debug2",)


class Sample(NamedTuple):
    until_the_order: float
    the_cloud: float
    slurmd: float
    until_the_start: float

    @property
    def added(self) -> float:
        return self.until_the_order + self.until_the_start


def sample(site: ExampleSite, number: int) -> Sample:
    def note_the_time(call: Call) -> Reply:
        orders.append(time.time())
        return call.forward()

    orders, start = [], site.home / f"start-{number}"
    site.proxy.on(CREATE, note_the_time, times=1)
    # Each sample follows an event that restarts the polling, so these pauses spread them over its cycle.
    time.sleep(load_settings(EXAMPLE / "fleetkeeper.yaml").scheduler.poll_interval * number / SAMPLES)
    submitted = time.time()
    site.rig.submit("--cpus-per-task=2", "--mem=100", script=f"date +%s.%N > {start}")
    started = float(site.wait_for(lambda: start.exists() and start.read_text(), "the job to start"))
    boot = site.machines.boots[-1]
    moments = submitted, orders[0], boot.user_data_began, registered(site, boot.name), started
    site.wait_until_empty()
    return Sample(*(later - earlier for earlier, later in pairwise(moments)))


def registered(site: ExampleSite, node: str) -> float:
    log = (site.rig.folder / "log/slurmctld.log").read_text()
    return datetime.fromisoformat(re.search(rf"\[(\S+)\].*node_registration complete for {node}\b", log)[1]).timestamp()


def main() -> int:
    with (
        redirect_stderr(io.StringIO()),
        running() as openstack,
        openstack.project() as project,
        example_site(project, conf=CONF) as site,
    ):
        # Only so that the next job finds an empty cluster soon.
        site.override({"policy.idle_timeout": 1})
        site.start()
        site.wait_for(lambda: site.events("summary"), "the first pass")
        samples = [sample(site, number) for number in range(SAMPLES)]
    print(f"From sbatch to the job's start on OpenStack, {SAMPLES} jobs; fleetkeeper may add {LIMIT_SECONDS} s")
    for part in (*Sample._fields, "added"):
        seconds = [getattr(each, part) for each in samples]
        print(f"  {part.replace('_', ' '):22} mean {statistics.mean(seconds):.1f} s, worst {max(seconds):.1f} s")
    return int(max(each.added for each in samples) > LIMIT_SECONDS)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except pytest.skip.Exception as obstacle:
        sys.exit(f"Cannot measure: {obstacle}")
