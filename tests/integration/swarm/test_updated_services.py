"""After `docker service update`, a task can live on with other constraints than its service has.

Each test also makes by hand the update that we hold back, to show what Docker does then.
"""

from contextlib import aclosing

import pytest

from adapters.swarm.scheduler import Swarm
from adapters.swarm.settings import SwarmSettings
from tests.support.machines import wait_for

LABEL = "fleetkeeper.ready"
READY = f"node.labels.{LABEL}==true"


@pytest.fixture
async def swarm(docker):
    docker.join("w1")
    async with aclosing(Swarm(SwarmSettings(socket=docker.manager.socket, drain_by="label"))) as swarm:
        await swarm.admit(["w1"])
        yield swarm


def update(docker, service, *options):
    docker.docker("service", "update", "--detach", "--no-resolve-image", *options, service)


def state(docker):
    spec = docker.node("w1")["Spec"]
    return spec["Availability"], spec["Labels"][LABEL]


def constraints_of_running(docker, service):
    tasks = [task for task in docker.tasks(service) if task["Status"]["State"] == "running"]
    return [task["Spec"]["Placement"].get("Constraints", []) for task in tasks]


async def test_a_drain_spares_an_exporter_that_gained_the_ready_constraint_while_it_ran(docker, swarm):
    docker.create("exporter", "--mode=global")
    docker.await_states("exporter", "running")
    update(docker, "exporter", f"--constraint-add={READY}")

    await swarm.drain(["w1"])
    assert state(docker) == ("pause", "true")
    assert constraints_of_running(docker, "exporter") == [[]]

    docker.docker("node", "update", "--availability=active", f"--label-add={LABEL}=false", "w1")
    docker.await_states("exporter", "rejected")


@pytest.mark.parametrize("constraint", ["node.labels.disk==ssd", "node.lables.disk!=hdd", "node.ip!=203.0.113"])
async def test_a_node_is_not_reopened_under_a_task_that_a_stalled_update_has_yet_to_move(docker, swarm, constraint):
    docker.create("app", "--replicas=2", f"--constraint={READY}")
    docker.await_states("app", "running", "running")
    await swarm.drain(["w1"])
    update(docker, "app", f"--constraint-add={constraint}")
    docker.await_states("app", "pending", "running", "shutdown")

    await swarm.resume(["w1"])
    assert state(docker) == ("pause", "true")
    assert constraints_of_running(docker, "app") == [[READY]]
    assert (await swarm.observe()).nodes[0].reserved

    docker.docker("node", "update", "--availability=active", "w1")
    wait_for(lambda: "rejected" in docker.states("app"), "Docker to end the task")
