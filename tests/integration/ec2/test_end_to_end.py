"""The installed command, real Slurm, and moto behind the fault layer."""

import itertools

import pytest
import yaml

from tests.integration.ec2.account import LARGE, SMALL, Account, places
from tests.integration.ec2.site import open_site
from tests.support.rig import wait_for


@pytest.fixture
def site(moto, account):
    with open_site(moto, account) as site:
        yield site


@pytest.fixture(scope="module")
def reclaimed(moto):
    """The first test and the last share it, so that its clean-up passes beside the others."""
    with open_site(moto, Account(moto.client, moto.image, moto.subnets)) as site:
        yield site, *reclaim_under_a_job(site)


def reclaim_under_a_job(site):
    # The replacement joins only once Slurm has seen the death. A machine of the rig has the boot time of its host, so
    # under a reused name Slurm would take it for the old one, and believe that the job still runs.
    gate = site.rig.folder / "still-booting"
    site.user_data = f"[ -e {gate} ] || {site.join}"
    site.configure(market="spot", poll_interval=3)
    job = site.submit("-c4")
    site.start_controller()
    site.wait_until_running(job)
    (instance,) = site.machines
    wait_for(lambda: site.events("worker_ready"), "the worker to be ready")

    gate.touch()
    site.faults.end(instance, "Server.SpotInstanceTermination")
    wait_for(lambda: len(site.events("worker_listed")) == 2, "its replacement")
    wait_for(lambda: site.rig.job_state(job) == "PENDING", "the job to be requeued")
    # Slurm would hold a requeued job for two minutes. For ten seconds it tries to kill the old run, at an address
    # that the next machine may have.
    site.rig.run("scontrol", "update", f"JobId={job}", "StartTime=now+15")
    with site.faults.lock:
        gate.unlink()
        for host in site.machines.values():
            site.rig.run_on(host, "sh", "-c", site.join)
    site.wait_until_running(job)
    return job, instance


def test_the_job_of_a_reclaimed_instance_runs_on_another(reclaimed):
    site, job, instance = reclaimed

    assert len(site.machines.keys() - {instance}) == 1
    site.finish(job)
    wait_for(lambda: not site.account.instances(), "the other to go too")


def test_jobs_run_from_no_workers_and_back_and_the_commands_tell_of_it(site):
    site.configure()
    assert {"ec2_launch", "ec2_launch_template"} < {each["check"] for each in site.ask("doctor")["findings"]}
    jobs = site.submit("-c4"), site.submit("-c16")
    assert {(each["flavor"], each["count"]) for each in site.ask("plan")["launch"]} == {(SMALL, 1), (LARGE, 1)}
    assert SMALL in site.command("why", jobs[0])
    assert not site.account.instances()

    site.start_controller()
    site.wait_until_running(*jobs)
    wait_for(lambda: len(site.events("worker_ready")) == 2, "both workers to be ready")
    assert site.ask("status")["cost_per_hour"] == pytest.approx(1.1)
    assert site.ask("why", "host-1")["reason"] == "busy"

    site.finish(*jobs)
    site.wait_until_empty()
    assert len(site.account.instances("terminated")) == 2


def test_a_playbook_joins_workers_and_their_nodes_are_found_by_address(site):
    playbook = site.rig.folder / "playbook"
    (playbook / "ansible_hosts").mkdir(parents=True)
    (playbook / "ansible_hosts/head").write_text("head ansible_connection=local\n")
    plays = [
        {"hosts": "workers", "gather_facts": False, "tasks": [{"raw": f"pgrep slurmd || {site.join}"}]},
        {"hosts": "head", "gather_facts": False, "tasks": [{"raw": "true"}]},
    ]
    (playbook / "site.yaml").write_text(yaml.safe_dump(plays))
    site.user_data, site.dns_names_match = "", False
    site.configure(playbook_dir="playbook")
    job = site.submit("-c4")

    site.start_controller()
    site.wait_until_running(job)
    assert wait_for(lambda: site.events("playbook_finished"), "the playbook to end")[0]["ok"]

    site.finish(job)
    site.wait_until_empty()
    site.command("configure")
    assert yaml.safe_load((playbook / "ansible_hosts/ec2.yaml").read_text()) == {"workers": {"hosts": {}}}


def test_a_lost_reply_after_a_fallback_and_a_crash_order_nothing_twice(site):
    site.user_data = ""
    site.faults.room["spot"] = 0
    site.faults.lose_reply("RunInstances")
    site.faults.lag(site.account.cluster_id)
    site.configure(market="spot_then_on_demand")
    job = site.submit("-c4")
    site.start_controller()
    wait_for(lambda: site.events("action_failed"), "the reply to be lost")
    site.kill_controller()

    site.faults.room.clear()
    calls = site.faults.made("RunInstances")
    site.start_controller()
    assert wait_for(lambda: site.faults.made("RunInstances")[len(calls) :], "the launch to be repeated") == calls[-1:]

    site.faults.catch_up()
    site.rig.run_on("host-1", "sh", "-c", site.join)
    site.wait_until_running(job)
    site.finish(job)
    site.wait_until_empty()
    assert len(site.account.instances("terminated")) == 1


def test_a_type_that_no_subnet_has_gives_way_to_another(site):
    site.configure()
    site.faults.room[SMALL] = 0
    job = site.submit("-c4")

    site.start_controller()
    site.wait_until_running(job)
    assert [call["InstanceType"] for call in site.faults.made("RunInstances")] == [SMALL, SMALL, LARGE]
    assert "InsufficientInstanceCapacity" in site.command("status")

    site.finish(job)
    site.wait_until_empty()


def test_the_warm_pool_is_used_first_and_a_stop_empties_it(site):
    site.configure(warm_pool={"size": 2})
    site.start_controller()
    wait_for(lambda: len(site.account.instances("stopped")) == 2, "a full pool")
    warm, listings = site.account.instances(), len(site.faults.made("DescribeInstances"))
    wait_for(lambda: len(site.faults.made("DescribeInstances")) > listings + 1, "the controller to have seen it")
    assert not site.rig.nodes()

    job = site.submit("-c4")
    site.wait_until_running(job)
    assert site.machines.keys() < warm.keys()
    site.finish(job)
    site.command("stop", "--wait")
    assert not site.account.instances()
    changes = site.events("warm_pool_changed")
    assert changes[0]["count"] == 2
    assert warm.keys() & {instance for change in changes for instance in change["deleted"]}

    job = site.submit("-c4")
    site.command("start", "--wait")
    site.wait_until_running(job)


def test_auto_buys_spot_and_a_notice_drains_and_replaces_the_worker(site):
    for zone in site.account.zones:
        site.faults.spot.set_price(SMALL, zone, 0.05)
    site.configure(market="auto")
    job = site.submit("-c4", "--time=10")
    site.start_controller()
    site.wait_until_running(job)
    wait_for(lambda: site.events("worker_ready"), "the worker to be ready")
    assert places(site.account) == {(0, "spot"): 1}
    wait_for(lambda: site.ask("status")["cost_per_hour"] == pytest.approx(0.05), "its spot price to count")

    (marked,) = site.machines
    site.faults.spot.requests[marked] = "marked-for-termination"
    wait_for(lambda: "drain" in site.rig.run("sinfo", "-h", "-n", "host-1", "-o", "%T"), "its node to be drained")
    wait_for(lambda: places(site.account) == {(0, "spot"): 1, (1, "spot"): 1}, "a replacement in the other zone")
    assert site.rig.job_state(job) == "RUNNING"

    site.finish(job)
    site.wait_until_empty()


def test_a_reused_address_ends_no_job(site):
    site.host_names = itertools.repeat("host-1")
    job, _ = reclaim_under_a_job(site)

    (successor,) = site.machines
    # The node may pass to the successor with the drain of the reclaimed worker, and is then resumed.
    serving = ("worker_ready", "worker_resumed")
    wait_for(lambda: any(each["worker"] == successor for event in serving for each in site.events(event)), "its node")
    site.finish(job)
    site.wait_until_empty()


def test_a_reclaimed_instance_is_cleaned_up_and_is_no_failure(reclaimed):
    site, _, instance = reclaimed

    wait_for(lambda: instance in [each["worker"] for each in site.events("worker_gone")], "its end", timeout=180)
    wait_for(lambda: any("clean up host-1" in each["action"] for each in site.events("action_done")), "its node to go")
    assert [each["worker"] for each in site.events("worker_interrupted")] == [instance]
    assert not site.events("worker_failed")
    assert site.ask("status")["fleet_status"] == "RUNNING"
