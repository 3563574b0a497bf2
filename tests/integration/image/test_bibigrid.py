"""Each deployment takes a BiBiGrid cluster from no workers through a mixed queue, and back."""

import json

import pytest

from tests.integration.image.deployments import container_on, unit_on
from tests.support.bibigrid.cluster import MEDIUM, SMALL, bibigrid_cluster
from tests.support.portal.cloud import FLAVORS

GPU = next(flavor for flavor in FLAVORS if flavor.gpus)
QUICK = ["scheduler.poll_interval=1", "provider.poll_interval=1", "policy.mode=speed", "policy.idle_timeout=1"]


def complaints(deployment):
    findings = json.loads(deployment.command("doctor", "--json"))["findings"]
    assert "on the head node, over SSH" in next(f["detail"] for f in findings if f["check"] == "ansible_executable")
    return {finding["check"] for finding in findings if finding["grade"] != "ok"}


def check_an_ordinary_users_commands(fleet, running):
    def answer(*words):
        done = fleet.as_alice("fleetkeeper", *words, "--json")
        assert (done.returncode, done.stderr) == (0, ""), done.stdout
        return json.loads(done.stdout)

    held = fleet.as_alice("sbatch", "--parsable", "--hold", "--mem=100", "--time=5", "--wrap=true").stdout.strip()
    fleet.wait_for(lambda: len(answer("jobs")) == 2, "a poll of the held job")
    assert answer("status")["controller_running"]
    assert [(job["id"], job["reason"]) for job in answer("why")["jobs"]] == [(held, "held")]
    assert [job["id"] for job in answer("jobs", "--user=root")] == [running]
    assert {flavor["name"] for flavor in answer("flavors")} == {"small", "medium", "gpu"}
    assert answer("estimate", held)["parts"][0]["flavor"] == "small"
    assert answer("cost")["total"] > 0
    refused = fleet.as_alice("fleetkeeper", "stop")
    assert refused.returncode and "status" in refused.stderr and fleet.status() == "RUNNING"
    fleet.rig.run("scancel", held)


def check_a_reload(fleet, deployment):
    fleet.rig.run("sh", "-c", "echo 'fleet: {alert_after: 11m}' >> /etc/fleetkeeper/fleetkeeper.yaml")
    assert "settings_differ" in deployment.command("status", "--json")
    deployment.reload()
    (change,) = fleet.wait_for(lambda: fleet.events("setting_changed"), "the reload in the log")
    assert (change["key"], change["value"], fleet.events("restart_needed")) == ("fleet.alert_after", 660, [])


@pytest.mark.parametrize("deploy", [container_on, unit_on], ids=["container", "unit"])
def test_a_mixed_queue_with_a_13_gib_job_after_a_small_one_runs_and_the_fleet_empties(deploy):
    with bibigrid_cluster() as fleet, deploy(fleet) as deployment:
        fleet.cloud.flavors = [SMALL, MEDIUM, GPU]
        deployment.init(*(f"--set={answer}" for answer in [f"provider.url={fleet.portal.url}", *QUICK]))
        deployment.command("password", typed=fleet.portal.passwords[-1])
        # The portal leaves the placeholder as CLOUD, until our first run.
        assert complaints(deployment) == {"slurm_placeholders", "no_limit", "no_notification"}
        deployment.start()
        fleet.wait_for_first_run()
        assert "NoNewPrivs:\t1" in deployment.restrictions()

        small = fleet.submit("--cpus-per-task=2", held=True)
        fleet.wait_until_running(small)
        assert fleet.flavors_launched() == ["small"]
        check_an_ordinary_users_commands(fleet, small)
        check_a_reload(fleet, deployment)

        # The playbook runs on the head node, so it outlives a controller that dies meanwhile.
        with fleet.playbook_held() as wait_until_held:
            later = [fleet.submit("--cpus-per-task=2", "--mem=13G"), fleet.submit("--gres=gpu:1", "--cpus-per-task=8")]
            wait_until_held()
            deployment.crash()
            fleet.wait_for(lambda: len(fleet.events("controller_started")) == 2, "the restart")
            assert fleet.rig.attempt("pgrep", "-f", "bibigrid-venv/bin/ansible-playbook").stdout
        fleet.wait_until_running(*later)
        fleet.release_jobs()

        fleet.wait_until_done(small, *later)
        fleet.wait_for(lambda: not fleet.cloud.workers, "every worker to be deleted")
        deployment.command("stop", "--wait")
        assert (fleet.cloud.workers, fleet.nodes()) == ({}, {})
        assert sorted(fleet.starts()) == sorted([small, *later])
        assert fleet.flavors_launched() == ["gpu", "medium", "small"]
        assert [event for event in fleet.events("problem_found") if event["subject"] == "playbook"] == []
        assert (fleet.power_saving_calls(), fleet.events("person_needed")) == ([], [])
        assert fleet.portal.leaks_in(fleet.logged()) == []
