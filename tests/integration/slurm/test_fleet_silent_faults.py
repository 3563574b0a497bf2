"""Faults that would cost money or hold up jobs while all looks well, with real daemons."""

import json

import pytest

from tests.support.fleet import fleet_on_rig


@pytest.fixture
def fleet():
    with fleet_on_rig() as fleet:
        yield fleet


def called_for(fleet):
    return {(event["trouble"], event["subject"]) for event in fleet.events("person_needed")}


def test_workers_that_stay_client_offline_are_ordered_once_and_a_person_is_called(fleet):
    fleet.settings["fleet"]["protected_after"] = 5
    fleet.settings["policy"]["boot_timeout"] = 60
    fleet.cloud.boot_seconds = None
    for _ in range(5):
        fleet.submit("--cpus-per-task=4")
    fleet.cloud.flavors = fleet.cloud.flavors[:1]
    fleet.start()
    fleet.wait_for(lambda: len(fleet.cloud.workers) == 5, "the launch")

    for worker in fleet.cloud.listed():
        worker.status = "client_offline"

    fleet.wait_for(lambda: fleet.status() == "PROTECTED", "PROTECTED")
    fleet.wait_for_polls(6)
    health = fleet.attempt("health", "--strict")
    assert (len(fleet.cloud.launched), ("protected", "fleet") in called_for(fleet)) == (5, True)
    assert health.returncode != 0
    assert "client_offline" in health.stdout + health.stderr


def test_a_dead_slurmctld_comes_to_need_a_person_and_an_all_clear_follows(fleet):
    fleet.settings["fleet"]["alert_after"] = 15
    fleet.start()
    fleet.wait_for(lambda: fleet.attempt("health", "--strict").returncode == 0, "a healthy fleet")

    fleet.rig.stop_slurmctld()
    fleet.wait_for(lambda: ("unavailable", "scheduler") in called_for(fleet), "the call")
    fleet.wait_for(lambda: fleet.attempt("health", "--strict").returncode, "`health` to fail")
    verdict = json.loads(fleet.attempt("health", "--json").stdout)
    assert (verdict["can_run_jobs"], bool(verdict["needs_a_person"])) == (False, True)

    fleet.rig.start_slurmctld()
    (cleared,) = fleet.wait_for(lambda: fleet.events("problem_cleared"), "the all-clear")
    assert (cleared["subject"], cleared["needed_a_person"]) == ("scheduler", True)
    fleet.wait_for(lambda: fleet.attempt("health", "--strict").returncode == 0, "a healthy fleet")


def test_a_start_fails_and_says_why_if_the_journal_was_lost_while_the_partition_was_closed(fleet):
    fleet.start()
    fleet.command("stop", "--wait")
    fleet.end()
    for file in fleet.state_dir.glob("journal*"):
        file.unlink()
    fleet.start()

    started = fleet.attempt("start", "--wait")

    assert started.returncode != 0
    assert "State=UP" in started.stdout + started.stderr
    assert "If a playbook is running, wait for its end" in " ".join((started.stdout + started.stderr).split())
    runs = len(fleet.events("playbook_started"))
    fleet.wait_for(lambda: len(fleet.events("playbook_finished")) == runs, "the playbook to end")
    for partition in fleet.rig.run("sinfo", "--noheader", "--all", "--format=%R").split():
        fleet.rig.run("scontrol", "update", f"PartitionName={partition}", "State=UP")
    fleet.wait_for(lambda: fleet.attempt("start", "--wait").returncode == 0, "a start to succeed")


def test_a_flavor_of_no_credits_is_the_cheapest_and_the_others_keep_their_prices(fleet):
    small, large, *_ = fleet.cloud.flavors
    free = small._replace(name="free", cpus=6, price=0)
    fleet.cloud.flavors = [small, free, large, large._replace(name="smaller but dearer", cpus=12, price=9)]
    jobs = [fleet.submit("--cpus-per-task=4", "--exclusive", held=True)]
    fleet.start()
    fleet.wait_until_running(*jobs)

    jobs.append(fleet.submit("--cpus-per-task=12"))
    fleet.wait_until_running(*jobs)

    assert fleet.flavors_launched() == ["free", "large"]
