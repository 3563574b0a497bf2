"""The installed command takes real Slurm from no workers to a finished queue and back, on the real services."""

import signal
import threading

import yaml

from tests.support.openstack.site import CREATE, LISTING


def flavors(site):
    return sorted(server["flavor"]["original_name"] for server in site.project.servers())


def test_the_example_site_runs_its_jobs_beside_a_stranger_and_the_commands_tell_of_it(site):
    stranger = site.project.launch_by_hand("genomics-0123456789-1", tags=["fleetkeeper:cluster=Genomics"])
    (before,) = site.project.wait_until_settled()
    doubts = {each["check"] for each in site.ask("doctor")["findings"] if each["grade"] != "ok"}
    assert {check for check in doubts if check.startswith(("openstack", "slurm"))} == {
        "openstack_image",
        "slurm_accounting",
    }
    jobs = site.submit("-c8", held=True), site.submit("-c2", held=True)
    assert {(each["flavor"], each["count"]) for each in site.ask("plan")["launch"]} == {("small", 1), ("medium", 1)}
    assert site.ordered() == []

    site.start()
    site.wait_until_running(*jobs)
    assert site.nodes().keys() == set(site.ordered())
    site.wait_until_seen_running(2)
    assert site.ask("why", site.ordered()[0])["reason"] == "busy"
    busy = site.project.server(site.ordered()[0])
    site.project.member("PUT", "compute", f"/servers/{busy['id']}", {"server": {"name": "renamed"}})
    listings = len(site.proxy.made(LISTING))
    site.wait_for(lambda: len(site.proxy.made(LISTING)) > listings + 2, "polls of the renamed server")
    assert site.events("worker_gone") == []

    site.release_jobs()
    site.wait_until_done(*jobs)
    site.wait_until_empty(but=[stranger])
    assert (sorted(site.starts()), len(site.ordered())) == (sorted(jobs), 2)
    assert site.project.servers() == [before]
    assert site.project.credential["secret"] not in site.logged()
    assert site.events("library_message") == []


def test_a_playbook_joins_workers_that_have_no_user_data(site):
    playbook = site.home / "playbook"
    (playbook / "ansible_hosts").mkdir(parents=True)
    (playbook / "ansible_hosts/head").write_text("head ansible_connection=local\n")
    join = "pgrep slurmd || slurmd -Z --conf 'CPUs={{ cpus }} RealMemory={{ memory_mib }}'"
    plays = [
        {"hosts": "workers", "gather_facts": False, "tasks": [{"raw": join}]},
        {"hosts": "head", "gather_facts": False, "tasks": [{"raw": "true"}]},
    ]
    (playbook / "site.yaml").write_text(yaml.safe_dump(plays))
    site.rig.make_ssh_keys()
    site.environment["ANSIBLE_SSH_ARGS"] = f"-F {site.rig.ssh_config}"
    site.override({"provider.user_data_file": "null", "configurator": {"kind": "ansible", "playbook_dir": "playbook"}})
    job = site.submit("-c2")

    site.start()
    site.wait_until_done(job)
    site.wait_until_empty()

    assert any(run["ok"] for run in site.events("playbook_finished"))
    assert ["user_data" in call.json()["server"] for call in site.proxy.made(CREATE)] == [False]


def test_a_sold_out_flavor_gives_way_to_the_next_and_is_no_boot_failure(site):
    site.override({"policy.flavors": {"sold-out": {"price": 1}, "*": {"price": 2}}, "fleet.protected_after": 1})
    site.override({"policy.allowed_flavors": ["sold-out", "small"]})
    job = site.submit("-c2", held=True)

    site.start()
    site.wait_until_running(job)
    assert "No valid host" in site.command("status")
    site.wait_for(lambda: flavors(site) == ["small"], "the failed server to be deleted")

    site.release_jobs()
    site.wait_until_done(job)
    site.wait_until_empty()
    assert (len(site.ordered()), site.status()) == (2, "RUNNING")


def test_jobs_take_turns_under_a_full_quota_and_an_idle_worker_makes_room_for_a_larger_one(site):
    site.project.set_quota(instances=1)
    site.override({"policy.idle_timeout": "1h", "policy.allowed_flavors": ["small"]})
    first, second = site.submit("-c2", held=True), site.submit("-c2")
    site.start()
    site.wait_until_running(first)
    site.wait_for(lambda: site.ask("why", second)["reason"] == "quota", "the second job to wait for the quota")
    site.release_jobs()
    site.wait_until_done(first, second)
    site.end()

    site.override({"policy.allowed_flavors": ["small", "medium"]})
    large = site.submit("-c8")
    site.start()
    site.wait_until_done(large)
    assert (flavors(site), len(site.ordered()), site.events("action_failed")) == (["medium"], 2, [])

    site.command("stop", "--wait")
    site.wait_until_empty()


def test_a_failed_build_is_deleted_and_replaced(site):
    job = site.submit("-c2")

    with site.project.fault("fail-spawn"):
        site.start()
        failure, *_ = site.wait_for(lambda: site.events("worker_failed"), "the build to fail")
    site.wait_until_done(job)
    site.wait_until_empty()

    assert "Exceeded maximum number of retries" in failure["detail"]


def test_a_hanging_api_is_reported_costs_no_job_and_does_not_hold_up_the_end_of_the_controller(site):
    site.override({"provider.request_timeout": 10})
    job = site.submit("-c2", held=True)
    site.start()
    site.wait_until_running(job)

    hang = site.proxy.on(".*", site.proxy.hang)
    site.wait_for(lambda: "did not list the servers within 10s" in site.logged(), "the outage to be reported")
    assert site.end() == 0
    # Under this deadline, the controller can end in the test's time only by abandoning its call.
    site.override({"provider.request_timeout": "1h"})
    calls = len(site.proxy.calls)
    site.start()
    site.wait_for(lambda: site.proxy.calls[calls:], "the login")
    assert site.end() == 0

    hang.lift()
    site.start()
    site.release_jobs()
    site.wait_until_done(job)
    site.wait_until_empty()
    assert (site.starts(), len(site.ordered())) == ([job], 1)


def test_a_kill_during_a_launch_orders_nothing_twice_though_the_server_comes_late(site):
    def late(call):
        restarted.wait()
        call.forward()

    restarted = threading.Event()
    site.proxy.on(CREATE, late, times=1)
    job = site.submit("-c2")
    site.start()
    site.wait_for(site.ordered, "the launch")

    site.end(signal.SIGKILL)
    listings = len(site.proxy.made(LISTING))
    site.start()
    site.wait_for(lambda: len(site.proxy.made(LISTING)) > listings + 3, "listings that lack the server")
    restarted.set()

    site.wait_until_done(job)
    site.wait_until_empty()
    assert len(site.ordered()) == 1


def test_a_locked_worker_calls_a_person_and_goes_once_it_is_unlocked(site):
    site.override({"policy.allowed_flavors": ["small"]})
    jobs = site.submit("-c2", held=True), site.submit("-c2", held=True)
    site.start()
    site.wait_until_running(*jobs)
    locked = site.ordered()[0]
    site.project.act(locked, "lock")

    site.release_jobs()
    site.wait_for(lambda: list(site.machines.running.values()) == [locked], "the other worker to be deleted")
    site.wait_for(lambda: "misconfigured" in site.attempt("status", "--json").stdout, "the call for a person")
    assert "openstack server unlock" in " ".join(site.attempt("status").stdout.split())

    site.project.act(locked, "unlock")
    site.wait_until_empty()
