from contextlib import asynccontextmanager

import pytest

from tests.contracts.scheduler import SchedulerContract


class Harness:
    requeues = False
    has_queues = has_history = True
    unit = "gpus"

    def __init__(self, cluster, scheduler):
        self.cluster, self.scheduler = cluster, scheduler

    async def add_node(self):
        self.cluster.boot("deep1", known=False)
        return "deep1"

    async def kill_worker(self, node):
        self.cluster.power_off(node)

    async def submit(self):
        return self.cluster.submit()

    async def finish(self, job):
        self.cluster.finish(job)

    async def abort(self, job):
        (self.cluster.of(job) / "killed").touch()

    async def tick(self):
        await self.scheduler.dispatch()

    @asynccontextmanager
    async def outage(self):
        unmounted = self.cluster.jobs.rename(self.cluster.path / "unmounted")
        yield
        unmounted.rename(self.cluster.jobs)


class TestDq(SchedulerContract):
    @pytest.fixture
    def harness(self, cluster, dq):
        return Harness(cluster, dq(new_hosts="1"))

    # dq has no drain of its own, so there is none of an administrator's to respect.
    test_an_administrators_drain_is_neither_overwritten_nor_undone = None
