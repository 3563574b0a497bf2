from contextlib import aclosing, asynccontextmanager
from itertools import count

import anyio
import pytest

from adapters.swarm.scheduler import Swarm
from adapters.swarm.settings import SwarmSettings
from tests.contracts.scheduler import SchedulerContract
from tests.support.docker import DockerSwarm, require_docker

_UNTIL_TOLD = "until [ -e /status ]; do /busybox sleep 0.1; done; read status </status; exit $status"


class Harness:
    has_queues = has_history = False
    requeues = True
    unit = "cpus"

    def __init__(self, docker, scheduler, link):
        self.docker, self.scheduler, self._link = docker, scheduler, link
        self._numbers = count()

    async def add_node(self):
        self.docker.join("worker")
        return "worker"

    async def kill_worker(self, node):
        self.docker.power_off(node)

    async def drain_as_admin(self, node):
        self.docker.docker("node", "update", "--availability=pause", node)

    async def submit(self):
        service = f"job{next(self._numbers)}"
        ready = "--constraint=node.labels.fleetkeeper.ready==true"
        self.docker.create(service, "--reserve-cpu=1", "--restart-condition=on-failure", ready, script=_UNTIL_TOLD)
        node = self.docker.node("worker").get("Spec", {})
        if node.get("Availability") == "active" and node["Labels"].get("fleetkeeper.ready") == "true":
            self.docker.await_states(service, "running")
        return self.docker.tasks(service)[0]["ID"][:12]

    async def finish(self, job):
        self._exit(job, 0)

    async def abort(self, job):
        self._exit(job, 1)

    def _exit(self, job, status):
        container = self.docker.docker("inspect", "--format={{.Status.ContainerStatus.ContainerID}}", job)
        tell = f"echo {status} >/draft && /busybox mv /draft /status"
        self.docker.workers["worker"].docker("exec", "--detach", container, "/busybox", "sh", "-c", tell)

    async def hurry(self, job):
        pass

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
