"""One container, set up once. Each test starts it, and leaves the fleet empty and the container removed."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.integration.image.sidecar import OWNER_ID, sidecar_on_rig
from tests.support.portal.server import UP, Held

QUICK = ["scheduler.poll_interval=1", "provider.poll_interval=1", "policy.mode=speed", "policy.idle_timeout=1h"]


@pytest.fixture(scope="module")
def installed():
    with sidecar_on_rig() as sidecar:
        portal = sidecar.fleet.portal
        sidecar.run_once("init", *(f"--set={answer}" for answer in [f"provider.url={portal.url}", *QUICK]))
        sidecar.run_once("password", typed=portal.passwords[-1])
        yield sidecar


@pytest.fixture
def sidecar(installed):
    yield installed
    installed.compose("down", "--timeout=5")
    assert installed.events("task_crashed") == []


def stop_from_the_head_node(fleet):
    fleet.rig.run("sh", "-c", f"echo stop_requested > {fleet.state_dir}/fleet-status.json")
    fleet.wait_for(lambda: fleet.status() == "STOPPED", "the stop")
    assert (fleet.cloud.workers, fleet.nodes()) == ({}, {})


def test_doctor_finds_none_of_the_traps_of_a_container(sidecar):
    findings = json.loads(sidecar.run_once("doctor", "--json"))["findings"]

    passed = {finding["check"] for finding in findings if finding["grade"] == "ok"}
    assert {"container_cluster_id", "container_mounts", "ansible_head_node", "ansible_ssh", "slurm_rights"} <= passed


def test_a_job_gets_a_worker_through_the_playbook_and_a_stop_from_outside_completes(sidecar):
    fleet = sidecar.fleet
    job = fleet.submit()
    fleet.rig.stop_slurmctld()
    sidecar.compose("up", "--detach", "--no-build")
    fleet.wait_for(lambda: sidecar.events("problem_found"), "slurmctld to be missed")
    fleet.rig.start_slurmctld()

    fleet.wait_until_done(job)
    assert set((fleet.rig.folder / "playbook-runs").read_text().split()) == {"head"}
    fleet.wait_for(lambda: sidecar.inspect()["State"]["Health"]["Status"] == "healthy", "the health check")
    stop_from_the_head_node(fleet)

    assert sidecar.inspect()["RestartCount"] == 0
    assert fleet.portal.leaks_in(sidecar.compose("logs") + sidecar.log()) == []
    sidecar.execute("fleetkeeper", "start", "--wait")


def test_it_is_not_root_cannot_change_its_system_and_has_the_collections_and_the_report(sidecar):
    sidecar.compose("up", "--detach", "--no-build")

    assert sidecar.execute("id", "-u").strip() == str(OWNER_ID)
    assert sidecar.execute("findmnt", "--noheadings", "--output=OPTIONS", "/").startswith("ro,")
    assert "community.mysql.mysql_db" in sidecar.execute("ansible-doc", "mysql_db")
    sidecar.fleet.wait_for(lambda: list(sidecar.fleet.state_dir.glob("samples/*/*")), "a sample")
    sidecar.execute("fleetkeeper", "report", "--output=/var/lib/fleetkeeper/report.png")
    assert (sidecar.fleet.state_dir / "report.png").read_bytes().startswith(b"\x89PNG")


def test_arguments_reach_the_head_node_as_they_are(sidecar):
    words = ["two words", "it's", "$(hostname) `id` & ; *", "", "a\nb\\", "-n"]
    sidecar.compose("up", "--detach", "--no-build")

    assert sidecar.execute("fleetkeeper-on-head", "printf", "%s|", *words) == "|".join([*words, ""])


def test_stopping_the_container_waits_for_a_scaling_call_and_a_crash_restarts_it(sidecar):
    fleet, call = sidecar.fleet, Held()
    fleet.portal.fail(call, UP, times=1)
    job = fleet.submit()
    sidecar.compose("up", "--detach", "--no-build")
    fleet.wait_for(call.served.is_set, "the scaling call")

    with ThreadPoolExecutor() as background:
        stop = background.submit(sidecar.compose, "stop")
        # Beyond the ten seconds after which Docker would kill it by default.
        with pytest.raises(TimeoutError):
            stop.result(timeout=15)
        call.release.set()
        stop.result()
    assert sidecar.inspect()["State"]["ExitCode"] == 0

    sidecar.compose("start")
    sidecar.engine.machine.run(f"kill -KILL {sidecar.inspect()['State']['Pid']}")
    fleet.wait_for(lambda: sidecar.inspect()["RestartCount"] == 1, "the restart")
    fleet.wait_until_done(job)
    stop_from_the_head_node(fleet)
    assert sidecar.events("person_needed") == []
    sidecar.execute("fleetkeeper", "start", "--wait")
