"""The embedded world behaves as the real adapters must. Its ports never fail: tests/scenarios adds that."""

from dataclasses import replace

import anyio
import pytest

from adapters.simulation.cloud import SimCloud
from adapters.simulation.scheduler import SimScheduler
from adapters.simulation.workload import Site, WorkloadJob
from adapters.simulation.world import World
from controller.model.cloud import WorkerState
from controller.model.cluster import Drain
from controller.model.resources import Resources
from tests.contracts.provider import InventoryContract, ProviderContract
from tests.contracts.scheduler import SchedulerContract
from tests.support.builders import SMALL

FLAVOR = replace(SMALL, ram_mib=SMALL.size.mem_mib + 512)
RUNTIME = 10_000


def machine_in(world, name):
    return next(machine for machine in world.machines if machine.name == name)


class EmbeddedCluster:
    has_queues, has_history = True, False

    def __init__(self):
        self.world = World(Site([FLAVOR], boot_s=0))
        self.scheduler, self.cloud = SimScheduler(self.world), SimCloud(self.world)

    async def add_node(self):
        await self.cloud.launch(FLAVOR.name, 1, "")
        machine = self.world.machines[-1]
        self.world.at(self.world.now, lambda: self.world.join(machine))
        return machine.name

    async def kill_worker(self, node):
        await self.cloud.release([node])

    async def drain_as_admin(self, node):
        self.world.nodes[node].drain = Drain.ADMIN
        self.world.version += 1

    async def submit(self):
        job = str(len(self.world.jobs) + 1)
        self.world.submit([WorkloadJob(job, "job", self.world.now, RUNTIME, Resources(1))])
        return job

    async def finish(self, job):
        await anyio.sleep(RUNTIME)

    async def abort(self, job):
        self.world.evict(self.world.running[job])

    async def hurry(self, job):
        pass

    async def tick(self):
        await anyio.sleep(1)


class EmbeddedCloud:
    flavor = FLAVOR.name

    def __init__(self):
        self.world = World(Site([FLAVOR], boot_s=0))
        self.provider = SimCloud(self.world)

    def finish_boots(self):
        self.world.catch_up()

    def sell_out(self):
        self.world.site = replace(self.world.site, quota_cpus=0)

    def power_off(self, worker):
        machine_in(self.world, worker).state = WorkerState.OFF

    def vanish(self, worker):
        self.world.delete(machine_in(self.world, worker))

    def machines(self):
        return len(self.world.machines)

    def write(self, inventory):
        for name in inventory.hosts:
            self.world.join(machine_in(self.world, name))


class TestScheduler(SchedulerContract):
    test_an_outage_is_an_error_and_never_an_empty_cluster = None

    @pytest.fixture
    def harness(self):
        return EmbeddedCluster()


class TestCloud(ProviderContract, InventoryContract):
    test_an_outage_is_not_an_empty_cloud = None
    test_a_launch_whose_reply_is_lost_has_an_unknown_outcome_and_orders_once = None

    @pytest.fixture
    def cloud(self):
        return EmbeddedCloud()
