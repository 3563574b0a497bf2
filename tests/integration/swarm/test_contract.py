from contextlib import aclosing, asynccontextmanager

import anyio
import pytest

from adapters.swarm.scheduler import Swarm
from adapters.swarm.settings import SwarmSettings
from tests.contracts.scheduler import SchedulerContract
from tests.support.docker import DockerSwarm, require_docker


class Harness:
    has_queues = has_history = False
    requeues = True
    unit = "cpus"

    def __init__(self, docker, scheduler, link):
        self.docker, self.scheduler, self._link = docker, scheduler, link
        self._services = {}

    async def add_node(self):
        self.docker.join("worker")
        return "worker"

    async def kill_worker(self, node):
        self.docker.power_off(node)

    async def drain_as_admin(self, node):
        self.docker.docker("node", "update", "--availability=pause", node)

    async def submit(self):
        service = f"job{len(self._services)}"
        self.docker.create(service, "--reserve-cpu=1", "--constraint=node.labels.fleetkeeper.ready==true")
        node = self.docker.node("worker").get("Spec", {})
        if node.get("Availability") == "active" and node["Labels"].get("fleetkeeper.ready") == "true":
            self.docker.await_states(service, "running")
        job = self.docker.tasks(service)[0]["ID"][:12]
        self._services[job] = service
        return job

    async def finish(self, job):
        self.docker.docker("service", "rm", self._services[job])

    async def tick(self):
        await anyio.sleep(0.05)

    @asynccontextmanager
    async def outage(self):
        async with aclosing(Swarm(SwarmSettings(socket=self._link))) as cut_off:
            connected, self.scheduler = self.scheduler, cut_off
            yield
            self.scheduler = connected


@pytest.fixture(scope="module")
def shared_swarm():
    require_docker()
    with DockerSwarm() as swarm:
        yield swarm


class TestSwarm(SchedulerContract):
    @pytest.fixture(params=["availability", "label"])
    async def harness(self, request, shared_swarm, tmp_path):
        async with aclosing(Swarm(SwarmSettings(socket=shared_swarm.manager.socket, drain_by=request.param))) as swarm:
            yield Harness(shared_swarm, swarm, tmp_path / "no-engine")
        shared_swarm.reset()
