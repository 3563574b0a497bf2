"""The installed command on a real swarm, whose workers are engines that the portal's stand-in starts."""

import pytest

from tests.support.installed import installed
from tests.support.portal.cloud import Flavor

READY = "--constraint=node.labels.fleetkeeper.ready==true"
FIRST, SECOND = "bibigrid-worker-k3x9-0", "bibigrid-worker-k3x9-1"


class Engines:
    def __init__(self, docker):
        self._docker = docker

    def create(self, worker):
        self._docker.join(worker.name, gpus=worker.flavor.gpus)
        return self._docker.node(worker.name)["Status"]["Addr"]

    def destroy(self, worker):
        self._docker.power_off(worker.name)


@pytest.fixture
def site(docker, tmp_path):
    scheduler = {"kind": "swarm", "socket": str(docker.manager.socket), "drain_by": "label"}
    with installed(tmp_path, scheduler, Engines(docker)) as site:
        site.cloud.flavors = [Flavor("small", 1, 8, 1.0), Flavor("gpu", 1, 8, 9.0, gpus=2, kind="GPU")]
        yield site


def wait_until_empty(site, docker):
    site.wait_for(lambda: not site.cloud.workers, "every worker to be deleted")
    site.wait_for(lambda: len(docker.manager.api.get("/nodes").json()) == 1, "every node to be removed")


def test_a_pending_service_gets_a_node_that_is_drained_by_label_taken_back_and_at_last_removed(site, docker):
    def is_drained_by_label():
        spec = docker.node(FIRST)["Spec"]
        return (spec["Availability"], spec["Labels"].get("fleetkeeper.ready")) == ("active", "false")

    site.init()
    docker.create("exporter", "--mode=global")
    docker.create("first", READY, "--reserve-cpu=0.5")
    assert site.ask("doctor")["ok"]
    assert site.ask("plan")["launch"] == [{"pool": "default", "flavor": "small", "count": 1}]
    assert "small" in site.command("why", docker.tasks("first")[0]["ID"][:12])

    site.start()
    docker.await_states("first", "running")
    assert site.ask("status")["cost_per_hour"] == 1
    assert site.events("worker_draining") == []

    site.kill()
    site.settings["policy"] |= {"spare_workers": 1, "drain_spares": True, "max_workers": 1}
    site.write_settings()
    site.start()
    assert docker.states("first") == ["running"]
    docker.docker("service", "rm", "first")
    site.wait_for(is_drained_by_label, "the spare to be drained")
    assert "spare" in site.command("why", FIRST)

    docker.create("second", READY, "--reserve-cpu=0.5")
    docker.await_states("second", "running")
    assert docker.states("exporter") == ["running"]

    site.kill()
    site.settings["policy"]["spare_workers"] = 0
    site.write_settings()
    docker.docker("service", "rm", "second")
    site.start()
    wait_until_empty(site, docker)
    assert len(site.cloud.launched) == 1


def test_replica_limits_and_gpus_buy_nodes_and_hopeless_tasks_buy_none(site, docker):
    site.write_settings()
    docker.create("spread", READY, "--reserve-cpu=0.1", "--replicas=2", "--replicas-max-per-node=1")
    docker.create("train", READY, "--reserve-cpu=0.1", "--generic-resource=gpu=2")
    docker.create("huge", READY, "--reserve-cpu=500")
    docker.create("picky", READY, "--constraint=node.labels.disk==ssd")
    docker.create("pinned", READY, "--constraint=node.hostname==elsewhere")
    site.start()
    docker.await_states("spread", "running", "running")
    docker.await_states("train", "running")
    site.wait_for_polls(3)
    assert sorted(worker.flavor.name for worker in site.cloud.launched) == ["gpu", "small"]
    reasons = {job["id"]: job["reason"] for job in site.ask("plan")["jobs"]}
    hopeless = [reasons[docker.tasks(service)[0]["ID"][:12]] for service in ("huge", "picky", "pinned")]
    assert hopeless == ["too_large", "no_flavor", "named_node"]


def test_a_stop_waits_for_a_task_a_stop_now_does_not_and_a_start_brings_it_back(site, docker):
    site.settings["scheduler"]["drain_by"] = "availability"
    site.write_settings()
    docker.create("app", "--reserve-cpu=0.5")
    site.start()
    docker.await_states("app", "running")

    site.command("stop")
    site.wait_for(lambda: docker.node(FIRST)["Spec"]["Availability"] == "pause", "the node to be paused")
    site.wait_for_polls(3)
    assert docker.states("app") == ["running"]

    site.command("stop", "--now", "--wait")
    wait_until_empty(site, docker)
    site.command("start", "--wait")
    site.wait_for(lambda: "running" in docker.states("app"), "the service to run again")
    assert list(site.cloud.workers) == [SECOND]


def test_a_node_that_may_not_be_reopened_yet_holds_up_nothing_else(site, docker):
    site.write_settings()
    docker.create("train", READY, "--generic-resource=gpu=2")
    site.start()
    docker.await_states("train", "running")
    site.command("stop")
    site.wait_for(lambda: docker.node(FIRST)["Spec"]["Availability"] == "pause", "the node to be paused")
    site.command("start", "--wait")

    docker.create("app", READY, "--reserve-cpu=0.5")
    docker.await_states("app", "running")
    docker.docker("service", "rm", "app")
    site.wait_for(lambda: list(site.cloud.workers) == [FIRST], "the second worker to go")
    assert docker.states("train") == ["running"]
    assert [event for event in site.events("action_done") if event["kind"] == "resume"] == []
