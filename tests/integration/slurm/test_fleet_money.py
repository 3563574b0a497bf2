"""Budgets, limits and weights, with the whole controller on real Slurm."""

import signal
from collections import Counter

from adapters.slurm.holds import MARK
from tests.support.fleet import fleet_on_rig
from tests.support.portal.cloud import Flavor


def queue(fleet, *columns, states="all"):
    """These columns of each job and each single task."""
    shown = ",".join(f"{column}:|" for column in columns)
    rows = fleet.rig.run("squeue", "--noheader", "--array", f"--states={states}", f"--Format={shown}")
    return [tuple(row.split("|")[:-1]) for row in rows.splitlines()]


def test_a_budget_stops_an_array_of_short_tasks_and_ends_no_job():
    budget = 80
    with fleet_on_rig() as fleet:
        # Two workers spend the budget in 40 s.
        fleet.cloud.flavors = [Flavor("small", 4, 8, 3600)]
        fleet.settings["policy"] |= {"max_workers": 2, "budget_per_month": budget, "budget_action": "drain"}
        fleet.rig.submit("--mem=100", "--array=1-1000", "--output=/dev/null", script="sleep 1")

        fleet.start()

        fleet.wait_for(lambda: fleet.cloud.launched, "a launch")
        fleet.wait_until_empty()
        fleet.wait_for_polls(4)
        tasks = Counter(queue(fleet, "State", "RestartCnt"))
        print(f"The cloud bills {fleet.cloud.bill():.1f} for a budget of {budget}.")
        assert 0.95 * budget <= fleet.cloud.bill() <= 1.3 * budget
        assert (set(tasks), tasks.total()) == ({("COMPLETED", "0"), ("PENDING", "0")}, 1000)
        assert (len(fleet.cloud.launched), fleet.cloud.workers) == (2, {})


def test_a_limited_account_delays_no_other_and_only_our_holds_go_with_the_limit_after_a_crash():
    with fleet_on_rig() as fleet:
        policy = fleet.settings["policy"]
        policy |= {"max_workers": 2, "allowed_flavors": ["small"], "accounts": {"course": {"max_cost_per_hour": 1}}}
        array = fleet.submit("--account=course", "--array=1-12", held=True)
        own_hold = fleet.submit("--account=course", "--hold")
        fleet.start()
        fleet.wait_for(lambda: len(fleet.starts()) == 4, "the tasks that one worker holds")

        # Without a hold, the array's earlier tasks would take the one further worker.
        other = fleet.submit("--account=lab", "--cpus-per-task=4", held=True)
        fleet.wait_until_running(other)
        assert Counter(queue(fleet, "Account", states="RUNNING")) == {("course",): 4, ("lab",): 1}
        assert queue(fleet, "Reason", "admin_comment").count(("JobHeldAdmin", MARK)) == 8
        assert "policy.accounts.course.max_cost_per_hour" in fleet.command("why", array)

        fleet.end(signal.SIGKILL)
        for file in list(fleet.state_dir.glob("journal.sqlite*")):
            file.unlink()
        del policy["accounts"]
        fleet.start()
        fleet.wait_for(lambda: (MARK,) not in queue(fleet, "admin_comment", states="PENDING"), "our marks to go")
        fleet.release_jobs()
        fleet.wait_for(lambda: fleet.rig.jobs() == {own_hold: "PENDING"}, "all other jobs to end")
        assert len(fleet.starts()) == 13
        assert queue(fleet, "Reason", states="PENDING") == [("JobHeldUser",)]


def test_the_cheaper_node_is_lighter_again_after_a_restart_of_slurmctld():
    with fleet_on_rig(dynamic=False) as fleet:
        fleet.settings["policy"]["prefer_cheap_nodes"] = True
        jobs = [fleet.submit("--cpus-per-task=4", need, held=True) for need in ("--tmp=50G", "--tmp=0")]

        def weights():
            rows = fleet.rig.run("sinfo", "--Node", "--noheader", "--format=%N %w").splitlines()
            shown = dict(map(str.split, rows))
            return {worker.flavor.name: int(shown[worker.name]) for worker in fleet.cloud.listed()}

        def updates():
            return sum(event["kind"] == "set_weights" for event in fleet.events("action_done"))

        fleet.start()
        fleet.wait_until_running(*jobs)
        fleet.wait_for(lambda: 1 == weights()["small"] < weights()["scratch"], "the weights")
        fleet.wait_for_polls(4)
        before, updates_before = weights(), updates()

        fleet.rig.restart_slurmctld()

        fleet.wait_for(lambda: updates() > updates_before and weights() == before, "the weights to be set again")
