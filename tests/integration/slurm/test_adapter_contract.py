"""The Scheduler contract, against real Slurm daemons."""

from contextlib import asynccontextmanager

import anyio
import pytest

from adapters.slurm.scheduler import Slurm
from adapters.slurm.settings import SlurmSettings
from tests.contracts.scheduler import SchedulerContract
from tests.support.rig import Rig, running, wait_for


class RigHarness:
    has_queues = True

    def __init__(self, rig: Rig, *, has_history: bool) -> None:
        self.rig = rig
        self.has_history = has_history
        self.scheduler = Slurm(SlurmSettings(command_prefix=rig.prefix))

    async def add_node(self):
        name = f"w{len(self.rig.nodes()) + 1}"
        self.rig.add_node(name)
        return name

    async def kill_worker(self, node):
        self.rig.pull_plug(node)

    async def drain_as_admin(self, node):
        self.rig.run("scontrol", "update", f"NodeName={node}", "State=DRAIN", "Reason=bad disk")

    async def submit(self):
        return self.rig.submit("--mem=100", script="until [ -e done-$SLURM_JOB_ID ]; do sleep 0.1; done")

    async def finish(self, job):
        if self.has_history:
            # 22.05 records no name for a job that ends before the accounting has heard of it.
            wait_for(lambda: [job, "wrap"] in self.rig.accounted("JobID", "JobName"), "the job to be accounted")
        (self.rig.folder / f"done-{job}").touch()

    async def abort(self, job):
        self.rig.run("scancel", job)

    async def hurry(self, job):
        self.rig.run("scontrol", "update", f"JobId={job}", "StartTime=now")

    async def tick(self):
        await anyio.sleep(0.1)

    @asynccontextmanager
    async def outage(self):
        self.rig.stop_slurmctld()
        yield
        self.rig.start_slurmctld()


class TestWithoutAccounting(SchedulerContract):
    @pytest.fixture
    def harness(self):
        with running(conf=["MessageTimeout=3"]) as rig:
            yield RigHarness(rig, has_history=False)


async def test_with_accounting_history_holds_the_jobs_that_ended():
    with running(accounting=True) as rig:
        await SchedulerContract().test_history_holds_the_jobs_that_ended_since_then(RigHarness(rig, has_history=True))
