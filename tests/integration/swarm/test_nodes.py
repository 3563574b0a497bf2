"""What Docker really does to tasks when a node changes."""

import time
from contextlib import aclosing

import pytest

from adapters._shared.findings import Grade
from adapters.swarm.checks import diagnose
from adapters.swarm.scheduler import Swarm
from adapters.swarm.settings import SwarmSettings
from controller.model.cluster import Drain, NodeState
from controller.model.errors import Misconfigured
from tests.support.machines import wait_for

LABEL = "io.simcore.osparc-services-ready"
READY = f"--constraint=node.labels.{LABEL}==true"


def by_label(docker, **settings):
    return SwarmSettings(socket=docker.manager.socket, drain_by="label", ready_label=LABEL, **settings)


def state(docker, name="w1"):
    spec = docker.node(name)["Spec"]
    return spec["Availability"], spec["Labels"].get(LABEL)


def survives(docker, service):
    """Docker evicts within half a second of a node's update."""
    time.sleep(1)
    return docker.states(service) == ["running"]


@pytest.fixture
async def swarm(docker):
    docker.join("w1", gpus=2)
    async with aclosing(Swarm(by_label(docker))) as swarm:
        await swarm.admit(["w1"])
        yield swarm


async def test_a_busy_node_is_only_paused_and_gets_its_label_once_it_is_empty(docker, swarm):
    docker.create("exporter", "--mode=global")
    docker.create("app", READY)
    docker.await_states("app", "running")
    await swarm.drain(["w1"])
    assert state(docker) == ("pause", "true")
    assert survives(docker, "app")

    docker.docker("service", "rm", "app")
    wait_for(lambda: len(docker.manager.api.get("/tasks").json()) == 1, "the task to go")
    await swarm.drain(["w1"])
    assert state(docker) == ("active", "false")
    assert survives(docker, "exporter")


async def test_a_node_stays_paused_while_some_service_would_ignore_the_label(docker, swarm):
    docker.create("careless", "--reserve-cpu=500")
    await swarm.drain(["w1"])
    assert state(docker) == ("pause", "true")


async def test_a_node_with_a_gpu_task_is_not_reopened_since_docker_would_kill_the_task(docker, swarm):
    docker.create("train", READY, "--generic-resource=gpu=2")
    docker.await_states("train", "running")
    await swarm.drain(["w1"])
    await swarm.resume(["w1"])
    assert survives(docker, "train")
    assert (await swarm.observe()).nodes[0].reserved

    docker.docker("node", "update", "--availability=active", "w1")
    wait_for(lambda: "rejected" in docker.states("train"), "Docker to show that the caution is needed")


async def test_a_busy_node_without_gpu_tasks_is_reopened(docker, swarm):
    docker.create("app", READY, "--reserve-cpu=1")
    docker.await_states("app", "running")
    await swarm.drain(["w1"])
    await swarm.resume(["w1"])
    assert state(docker) == ("active", "true")
    assert survives(docker, "app")


async def test_an_update_that_loses_a_race_is_made_again_and_keeps_the_other_change(docker, swarm, monkeypatch):
    update, rivals = swarm._engine.update, ["--label-add=rack=7"]

    async def after_a_rival(node, spec):
        if rivals:
            docker.docker("node", "update", rivals.pop(), "w1")
        return await update(node, spec)

    monkeypatch.setattr(swarm._engine, "update", after_a_rival)
    await swarm.drain(["w1"])
    assert state(docker) == ("active", "false")
    assert docker.node("w1")["Spec"]["Labels"]["rack"] == "7"


async def test_a_task_that_lands_just_before_the_pause_is_not_killed(docker, swarm, monkeypatch):
    update, late = swarm._engine.update, ["app"]

    async def after_a_task(node, spec):
        if late:
            docker.create(late.pop(), READY)
            docker.await_states("app", "running")
        return await update(node, spec)

    monkeypatch.setattr(swarm._engine, "update", after_a_task)
    await swarm.drain(["w1"])
    assert survives(docker, "app")
    assert state(docker) == ("pause", "true")


async def test_a_worker_that_joins_drained_gets_its_labels_and_then_tasks(docker):
    docker.join("w1", availability="drain")
    docker.create("app", READY, "--constraint=node.labels.disk == SSD")
    async with aclosing(Swarm(by_label(docker, join_availability="drain", node_labels={"disk": "ssd"}))) as swarm:
        (node,) = (await swarm.observe()).nodes
        assert (node.admitted, node.drain) == (False, None)
        await swarm.admit(["w1"])
        docker.await_states("app", "running")
        docker.docker("node", "update", "--availability=drain", "w1")
        assert (await swarm.observe()).nodes[0].drain is Drain.ADMIN


async def test_a_lost_node_is_unresponsive_and_a_successor_takes_its_name(docker, swarm):
    docker.power_off("w1")
    wait_for(lambda: docker.node("w1")["Status"]["State"] == "down", "the node to be lost")
    assert [node.state for node in (await swarm.observe()).nodes] == [NodeState.UNRESPONSIVE]
    docker.join("w1")
    assert [(node.state, node.admitted) for node in (await swarm.observe()).nodes] == [(NodeState.UP, False)]
    await swarm.admit(["w1"])
    assert state(docker) == ("active", "true")


async def test_a_manager_is_never_touched(docker, swarm):
    docker.docker("node", "update", "--availability=active", "manager")
    before = docker.node("manager")["Spec"]
    for action in (swarm.admit, swarm.drain, swarm.resume, swarm.forget):
        await action(["manager"])
    assert docker.node("manager")["Spec"] == before


async def test_the_socket_of_a_worker_is_refused_with_the_remedy(docker, swarm):
    async with aclosing(Swarm(SwarmSettings(socket=docker.workers["w1"].socket))) as on_a_worker:
        with pytest.raises(Misconfigured, match="not a swarm manager"):
            await on_a_worker.observe()


async def test_doctor_names_the_services_that_each_check_is_about(docker):
    async def warnings():
        return {each.check: each.detail for each in await diagnose(by_label(docker)) if each.grade is not Grade.OK}

    docker.create("exporter", "--mode=global")
    docker.create("proxy", "--constraint=node.role==manager")
    docker.create("good", READY, "--reserve-cpu=1")
    assert await warnings() == {}

    docker.create("careless", "--reserve-cpu=1")
    docker.create("weightless", READY)
    docker.create("picky", READY, "--generic-resource=NVIDIA-GPU=1", "--constraint=node.labels.disk==ssd")
    assert {check: detail.rpartition(": ")[2] for check, detail in (await warnings()).items()} == {
        "swarm_ready_constraint": "careless.",
        "swarm_reservations": "weightless.",
        "swarm_labels": "picky (node.labels.disk==ssd).",
        "swarm_gpu_resource": "NVIDIA-GPU.",
    }
