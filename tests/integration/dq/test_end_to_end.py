"""The installed command on real SSH hosts, some of which the portal's stand-in adds and removes."""

import json

import pytest

from tests.support.dq.cluster import DqCluster, require_ssh_hosts
from tests.support.installed import installed

PREFIX = "bibigrid-worker-k3x9-"


class GpuHosts:
    def __init__(self, cluster):
        self._cluster = cluster

    def create(self, worker):
        self._cluster.boot(worker.name, gpus=worker.flavor.gpus, known=False)
        return "192.0.2.2"

    def destroy(self, worker):
        self._cluster.power_off(worker.name)


@pytest.fixture
def cluster():
    require_ssh_hosts()
    with DqCluster(PREFIX) as cluster:
        yield cluster


@pytest.fixture
def site(cluster, tmp_path):
    cluster.boot(f"{PREFIX}9")
    with installed(tmp_path, cluster.section(hosts="9", new_hosts="0-1"), GpuHosts(cluster)) as site:
        yield site


def place_of(site, cluster, job):
    return site.wait_for(lambda: cluster.place_of(job), f"{job} to start").replace(PREFIX, "")


def test_a_host_is_added_for_the_job_whose_range_allows_it_and_removed_afterwards(site, cluster):
    site.init()
    fixed, narrow, wide = cluster.submit(), cluster.submit(DQ_RANGE="9"), cluster.submit("ben-o", DQ_EXCLUDE="9")
    assert site.ask("doctor")["ok"]
    plan = site.ask("plan")
    assert plan["launch"] == [{"pool": "default", "flavor": "gpu", "count": 1}]
    reasons = {job["id"]: job["reason"] for job in plan["jobs"]}
    assert reasons == {fixed: "has_room", narrow: "nodes_busy", wide: "launching"}
    assert cluster.in_state("active") == set()

    site.start()
    assert [place_of(site, cluster, job) for job in (fixed, wide)] == ["9/0", "0/0"]
    assert site.ask("status")["cost_per_hour"] == 15
    assert "nodes_busy" in site.command("why", narrow, "--json")

    cluster.finish(wide)
    site.wait_for(lambda: not site.cloud.workers, "the host to be removed")
    cluster.finish(fixed)
    assert place_of(site, cluster, narrow) == "9/0"
    assert len(site.cloud.launched) == 1
    site.wait_for(lambda: len(site.events("job_dispatched")) == 3, "every start to be logged")


def test_a_stop_keeps_jobs_off_a_host_even_for_dispatch_and_across_a_crash(site, cluster):
    site.write_settings()
    first = cluster.submit(DQ_RANGE="0-1")
    site.start()
    assert place_of(site, cluster, first) == "0/0"
    site.command("stop")
    site.wait_for(lambda: site.events("worker_draining"), "the host to be drained")
    site.kill()

    cluster.finish(first)
    second = cluster.submit(DQ_RANGE="0-1")
    assert site.ask("dispatch")["started"] == {}
    site.start()
    site.command("stop", "--wait")
    assert (site.cloud.workers, cluster.place_of(second)) == ({}, None)

    site.command("start", "--wait")
    assert place_of(site, cluster, second) == "1/0"
    site.command("stop", "--now", "--wait")
    assert (cluster.of(second) / "killed").exists()
    assert (site.cloud.workers, cluster.in_state("active")) == ({}, set())


def test_without_a_provider_both_dispatch_and_the_controller_start_jobs_on_fixed_hosts(site, cluster):
    site.settings["provider"] = {"kind": "none"}
    site.write_settings()
    refused, first, second = cluster.submit("locked"), cluster.submit(), cluster.submit()
    done = site.attempt("dispatch")
    assert (done.returncode, done.stdout) == (1, f"Started {first} on {PREFIX}9.\n")
    assert f"{refused}: It did not start" in done.stderr

    site.start()
    cluster.finish(first)
    assert place_of(site, cluster, second) == "9/0"


def test_a_stop_keeps_jobs_off_fixed_hosts_even_for_a_dispatch_without_the_state_folder(site, cluster, tmp_path):
    site.settings["provider"] = {"kind": "none"}
    site.write_settings()
    site.start()
    site.command("stop", "--wait")
    job = cluster.submit()
    elsewhere = tmp_path / "elsewhere.yaml"
    elsewhere.write_text(json.dumps(site.settings | {"state_dir": str(tmp_path / "absent")}))
    done = site.attempt("dispatch", "--config", str(elsewhere))
    assert (done.returncode, done.stdout) == (0, "No job was started.\n")
    assert "`fleetkeeper start`" in done.stderr
    site.wait_for(lambda: "`fleetkeeper start`" in site.attempt("why", job).stdout, "why to say the same")

    site.command("start", "--wait")
    assert place_of(site, cluster, job) == "9/0"
