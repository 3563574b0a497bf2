from itertools import pairwise

import pytest

from adapters.simulation.world import Machine
from controller.model.cloud import WorkerState
from controller.model.cluster import Drain
from controller.model.errors import Unavailable
from controller.model.events import Event
from controller.model.problems import Trouble
from controller.model.reasons import JobReason, NodeReason
from controller.model.requests import RequestKind
from controller.model.status import FleetStatus
from controller.model.units import DAY, HOUR, MINUTE
from tests.support.builders import SMALL
from tests.support.embedded.world import REPLACED_AT_BOOT, Defect


@pytest.mark.parametrize("defect", REPLACED_AT_BOOT)
def test_a_worker_that_does_not_come_up_is_replaced(new_fleet, defect):
    fleet = new_fleet(boot_timeout=2 * MINUTE)
    fleet.cloud.next_defects.append(defect)

    fleet.run_job()

    assert fleet.workers == list(fleet.world.nodes) == ["w2"]
    assert len(fleet.logged(Event.WORKER_FAILED, worker="w1")) == 1


def test_an_empty_worker_that_stops_responding_is_replaced_after_its_timeout(new_fleet):
    fleet = new_fleet(min_workers=1, unresponsive_timeout=3 * MINUTE)
    fleet.leave_idle(1)

    fleet.world.set_node("w1", responds=False)
    fleet.wait(2 * MINUTE)
    assert "w1" in fleet.workers
    fleet.wait(2 * MINUTE)

    assert fleet.workers == list(fleet.world.nodes) == ["w2"]


@pytest.mark.parametrize("doubt", ["silent", "unlisted", "unknown status", "unknown status and silent"])
def test_only_confirmed_death_ends_a_job(new_fleet, doubt):
    fleet = new_fleet(unresponsive_timeout=MINUTE)
    job = fleet.run_job()

    if "unknown status" in doubt:
        fleet.world.machine("w1").state = WorkerState.UNKNOWN
    if "silent" in doubt:
        fleet.world.set_node("w1", responds=False)
    if doubt == "unlisted":
        fleet.world.machines.clear()
    fleet.wait(10 * MINUTE)

    assert (bool(job.nodes), job.runs, fleet.calls["provider.release"]) == (True, 1, [])
    assert fleet.row("w1").reason is NodeReason.SUSPECT


def test_an_unknown_status_deletes_no_idle_worker_but_its_cost_is_reported(fleet):
    fleet.leave_idle(1)

    fleet.world.machine("w1").state = WorkerState.UNKNOWN
    fleet.wait(10 * MINUTE)

    assert fleet.workers == ["w1"]
    assert fleet.problem(Trouble.IDLE_COST)


def test_a_worker_that_drops_out_of_a_few_listings_is_not_replaced(fleet):
    job = fleet.submit()
    fleet.wait(15)

    machine = fleet.world.machines.pop()
    fleet.wait(40)
    fleet.world.machines.append(machine)
    fleet.until(lambda: job.runs)

    assert len(fleet.calls["provider.launch"]) == 1


@pytest.mark.parametrize("death", ["power_off", "vanish"])
def test_a_dead_workers_jobs_are_requeued_or_named_and_its_node_goes(fleet, death):
    batch, interactive = fleet.submit(cpus=2), fleet.run_job(cpus=2, requeueable=False)

    getattr(fleet.world, death)("w1")
    fleet.until(lambda: batch.runs == 2)

    assert fleet.workers == list(fleet.world.nodes) == ["w2"]
    assert fleet.logged(Event.JOB_EVICTED, job=interactive.spec.id, requeued=False)


def test_the_name_of_a_node_that_failed_under_a_job_stays_valid_for_a_day(fleet):
    fleet.run_job(requeueable=False)
    fleet.world.power_off("w1")
    fleet.until(lambda: fleet.is_empty)

    fleet.suspend_controller(DAY - HOUR)
    fleet.wait(MINUTE)
    assert fleet.scheduler.kept_names == {"w1"}

    fleet.suspend_controller(HOUR)
    fleet.until(lambda: not fleet.scheduler.kept_names)


def test_the_name_of_a_node_is_kept_also_when_the_scheduler_requeued_its_job_itself(fleet):
    job = fleet.run_job()

    fleet.world.power_off("w1")
    fleet.wait(30)
    fleet.world.evict(job)
    fleet.until(lambda: "w1" not in fleet.world.nodes)

    assert fleet.scheduler.kept_names == {"w1"}


def test_the_name_of_a_node_that_went_in_peace_is_not_kept(fleet):
    fleet.leave_idle(1)

    fleet.until(lambda: fleet.is_empty)

    assert not fleet.scheduler.kept_names


def test_a_worker_that_someone_else_launched_is_joined_and_used(fleet):
    fleet.cloud.create(SMALL)

    fleet.run_job()

    assert not fleet.calls["provider.launch"]


def test_a_node_that_never_was_ours_is_left_alone_even_if_it_is_silent(fleet):
    fleet.world.join(Machine("static", SMALL, 0))
    fleet.world.set_node("static", responds=False)

    fleet.wait(10 * MINUTE)
    fleet.stop(now=True)
    fleet.until(lambda: fleet.status is FleetStatus.STOPPED)

    assert (fleet.world.nodes["static"].drain, fleet.row("static").reason) == (None, NodeReason.NOT_OURS)


def test_when_many_workers_look_broken_they_go_slowly_and_the_log_says_so(new_fleet):
    fleet = new_fleet(idle_timeout=HOUR, unresponsive_timeout=MINUTE)
    fleet.leave_idle(8)

    for name in fleet.workers:
        fleet.world.set_node(name, responds=False)
    fleet.until(lambda: len(fleet.world.deleted) >= 3)

    assert all(b.deleted_at - a.deleted_at >= 30 for a, b in pairwise(fleet.world.deleted))
    assert len(fleet.logged(Event.PROBLEM_FOUND, trouble=Trouble.MANY_BROKEN)) == 1


def test_workers_that_come_back_after_looking_broken_stay(new_fleet):
    fleet = new_fleet(idle_timeout=HOUR, unresponsive_timeout=2 * MINUTE)
    fleet.leave_idle(4)

    for responds in (False, True, False, True):
        for name in fleet.workers:
            fleet.world.set_node(name, responds=responds)
        fleet.wait(90)

    assert (len(fleet.workers), fleet.plan.problems) == (4, ())


@pytest.mark.parametrize("delay", ["pause", "scheduler", "provider", "playbook"])
def test_a_worker_is_not_blamed_for_our_own_delay(new_fleet, delay):
    fleet = new_fleet(boot_timeout=90)
    job = fleet.submit()
    fleet.wait(15)

    if delay == "pause":
        fleet.have(RequestKind.PAUSE)
        fleet.wait(5 * MINUTE)
        fleet.have(RequestKind.UNPAUSE)
    elif delay == "playbook":
        fleet.playbook.seconds = 5 * MINUTE
    else:
        fleet.calls.fail(delay, Unavailable("It is down."), times=7)
    fleet.until(lambda: job.runs)

    assert fleet.bought == ["small"]


def test_a_worker_that_the_scheduler_drained_is_replaced_once_it_is_empty(new_fleet):
    fleet = new_fleet(min_workers=1)
    job = fleet.run_job(3 * MINUTE)

    fleet.world.set_node("w1", drain=Drain.SCHEDULER)
    fleet.until(lambda: fleet.workers == list(fleet.world.nodes) == ["w2"])

    assert (job.runs, bool(job.ended_at)) == (1, True)


def test_an_idle_worker_that_an_administrator_drained_stays_and_is_reported_with_its_cost(fleet):
    fleet.leave_idle(1)

    fleet.world.set_node("w1", drain=Drain.ADMIN)
    fleet.run_job()
    fleet.wait(5 * MINUTE)

    (told,) = fleet.logged(Event.PROBLEM_FOUND, trouble=Trouble.IDLE_COST, subject="w1")
    assert f"{SMALL.price:g} credits an hour" in told["detail"]
    assert fleet.workers == ["w1", "w2"]


def test_a_failed_worker_is_kept_for_debugging_while_its_replacement_works(new_fleet):
    fleet = new_fleet(keep_failed=8 * MINUTE)
    fleet.cloud.next_defects.append(Defect.ERROR)

    fleet.run_job()
    assert fleet.row("w1").reason is NodeReason.DEBUGGING
    fleet.until(lambda: fleet.workers == ["w2"])

    assert 8 * MINUTE < fleet.now < 10 * MINUTE


def test_a_dead_worker_that_is_kept_for_debugging_does_not_keep_its_job(new_fleet):
    fleet = new_fleet(keep_failed=HOUR)
    job = fleet.run_job()

    fleet.world.power_off("w1")
    fleet.until(lambda: job.runs == 2)

    assert fleet.workers == ["w1", "w2"]


def test_a_job_that_does_not_start_on_an_idle_worker_is_told_so_and_buys_ever_more_seldom(fleet):
    job = fleet.submit()
    fleet.world.masked.add(job.spec.id)

    fleet.until(lambda: fleet.bought and fleet.is_empty)
    assert fleet.why(job).reason is JobReason.NOT_STARTING
    fleet.until(lambda: len(fleet.bought) == 3, within=2 * HOUR)

    first, second = (b.at - a.at for a, b in pairwise(fleet.calls["provider.launch"]))
    assert 5 * MINUTE < first < second - MINUTE


def test_a_job_that_does_not_start_blocks_no_other_and_runs_once_its_cause_has_gone(new_fleet):
    fleet = new_fleet(max_workers=1)
    masked = fleet.submit(user="ada")
    fleet.world.masked.add(masked.spec.id)
    fleet.until(lambda: fleet.bought and fleet.is_empty)

    fleet.run_job(1, user="bob")
    fleet.until(lambda: fleet.is_empty)
    fleet.world.masked.clear()

    fleet.until(lambda: masked.runs, within=30 * MINUTE)


def troubles_of(fleet):
    return [(problem.trouble, problem.subject) for problem in fleet.plan.problems]


def test_a_worker_that_an_administrator_drained_and_powered_off_stays_and_is_reported(fleet):
    fleet.leave_idle(1)
    fleet.world.set_node("w1", drain=Drain.ADMIN)
    fleet.wait(MINUTE)

    fleet.world.power_off("w1")
    fleet.wait(HOUR)

    assert (fleet.workers, troubles_of(fleet)) == (["w1"], [(Trouble.IDLE_COST, "w1")])


def test_a_silent_worker_of_unknown_status_is_reported(fleet):
    fleet.leave_idle(1)
    fleet.world.machine("w1").state = WorkerState.UNKNOWN
    fleet.world.set_node("w1", responds=False)

    fleet.wait(10 * MINUTE)

    assert troubles_of(fleet) == [(Trouble.IDLE_COST, "w1")]


def test_a_worker_whose_deletes_the_cloud_ignores_is_reported(fleet):
    fleet.cloud.undeletable.add("w1")
    fleet.leave_idle(1)

    fleet.wait(2 * HOUR)

    assert troubles_of(fleet) == [(Trouble.IDLE_COST, "w1")]


def test_a_moment_of_unknown_status_gives_a_stuck_worker_little_more_time(new_fleet):
    fleet = new_fleet(boot_timeout=10 * MINUTE)
    fleet.cloud.next_defects.append(Defect.NEVER_BOOTS)
    fleet.submit()
    fleet.wait(8 * MINUTE)

    for fleet.world.machine("w1").state in (WorkerState.UNKNOWN, WorkerState.BOOTING):
        fleet.wait(15)

    fleet.until(lambda: fleet.world.deleted, within=3 * MINUTE)
