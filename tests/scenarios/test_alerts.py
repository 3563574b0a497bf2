"""Any trouble that lasts comes to need a person, and an all-clear follows."""

import pytest

from controller.model.cloud import WorkerState
from controller.model.cluster import Drain
from controller.model.errors import Unavailable
from controller.model.events import Event
from controller.model.problems import Trouble
from controller.model.requests import RequestKind
from controller.model.units import HOUR, MINUTE
from controller.state.records import State

DOWN = Unavailable("It does not answer.")


def calls(fleet, **having):
    return fleet.logged(Event.PERSON_NEEDED, **having)


def all_clears(fleet, **having):
    return fleet.logged(Event.PROBLEM_CLEARED, needed_a_person=True, **having)


@pytest.mark.parametrize("port", ["scheduler", "provider"])
@pytest.mark.parametrize(("settings", "after"), [({}, 10 * MINUTE), ({"alert_after": 3 * MINUTE}, 3 * MINUTE)])
def test_an_outage_needs_a_person_once_it_has_lasted(new_fleet, port, settings, after):
    fleet = new_fleet(fleet=settings)
    fleet.wait(10)

    fleet.calls.fail(port, DOWN)
    fleet.wait(after - 30)
    assert not calls(fleet)
    fleet.wait(HOUR)
    assert (len(calls(fleet, subject=port)), all_clears(fleet)) == (1, [])

    fleet.calls.mend(port)
    fleet.until(lambda: all_clears(fleet, subject=port))


def test_a_short_outage_calls_nobody_and_needs_no_all_clear(fleet):
    fleet.calls.fail("scheduler", DOWN)
    fleet.wait(2 * MINUTE)
    fleet.calls.mend("scheduler")
    fleet.wait(HOUR)

    assert fleet.logged(Event.PROBLEM_CLEARED)
    assert (calls(fleet), all_clears(fleet)) == ([], [])


def test_an_outage_that_keeps_coming_back_needs_a_person_too(fleet):
    for _ in range(8):
        fleet.calls.fail("scheduler", DOWN)
        fleet.wait(5 * MINUTE)
        fleet.calls.mend("scheduler")
        fleet.wait(MINUTE)

    assert calls(fleet, subject="scheduler")


def test_restarts_neither_put_off_the_call_nor_lose_the_all_clear(fleet):
    fleet.calls.fail("scheduler", DOWN)
    for _ in range(4):
        fleet.wait(4 * MINUTE)
        fleet.restart_controller()
    assert calls(fleet, subject="scheduler")

    fleet.kill_controller()
    fleet.calls.mend("scheduler")
    fleet.run_controller()

    fleet.until(lambda: all_clears(fleet, subject="scheduler"))


def test_a_playbook_that_keeps_failing_needs_a_person_also_without_protected(new_fleet):
    fleet = new_fleet(fleet={"protected_after": 0})
    fleet.playbook.error = "A role is missing."
    job = fleet.submit()

    fleet.until(lambda: calls(fleet, trouble=Trouble.PLAYBOOK_FAILING), within=15 * MINUTE)

    fleet.playbook.error = ""
    fleet.until(lambda: job.runs and all_clears(fleet, trouble=Trouble.PLAYBOOK_FAILING))


@pytest.mark.parametrize("fate", ["drained", "offline", "undeletable"])
def test_a_paid_worker_that_cannot_serve_needs_a_person(new_fleet, fate):
    fleet = new_fleet(idle_timeout=MINUTE)
    fleet.leave_idle(1)

    match fate:
        case "drained":
            fleet.world.set_node("w1", drain=Drain.ADMIN)
        case "offline":
            fleet.world.machine("w1").state = WorkerState.UNKNOWN
        case "undeletable":
            fleet.cloud.undeletable.add("w1")
    fleet.until(lambda: calls(fleet, trouble=Trouble.IDLE_COST, subject="w1"), within=15 * MINUTE)

    fleet.world.vanish("w1")
    fleet.until(lambda: all_clears(fleet, subject="w1"))


def test_an_outage_that_hides_a_problem_gives_no_all_clear(new_fleet):
    fleet = new_fleet(idle_timeout=MINUTE)
    fleet.leave_idle(1)
    fleet.world.set_node("w1", drain=Drain.ADMIN)
    fleet.until(lambda: calls(fleet, subject="w1"), within=15 * MINUTE)

    fleet.calls.fail("provider", DOWN)
    fleet.wait(5 * MINUTE)
    fleet.calls.mend("provider")
    fleet.wait(5 * MINUTE)

    assert (len(calls(fleet, subject="w1")), all_clears(fleet)) == (1, [])


def test_a_queue_that_stays_closed_after_the_journal_is_lost_in_a_stop_is_named(fleet):
    fleet.stop()
    fleet.until(lambda: not fleet.world.queue_open)
    fleet.kill_controller()
    fleet.journal.state = State()
    fleet.run_controller()

    fleet.start()
    fleet.wait(MINUTE)

    problem = fleet.problem(Trouble.QUEUES_CLOSED)
    assert (problem.blocks_jobs, "scontrol" in problem.remedy) == (True, True)
    fleet.until(lambda: calls(fleet, trouble=Trouble.QUEUES_CLOSED))
    fleet.world.set_queue(is_open=True)
    fleet.until(lambda: all_clears(fleet, trouble=Trouble.QUEUES_CLOSED))


@pytest.mark.parametrize("cause", ["quota", "refused", "dispatch"])
def test_jobs_that_can_get_no_start_need_a_person_and_the_fleet_is_not_called_well(new_fleet, cause):
    fleet = new_fleet(quota_cpus=2 if cause == "quota" else None, dispatches=True)
    fleet.cloud.refused |= {"small"} if cause == "refused" else set()
    fleet.calls.fail("scheduler.dispatch", DOWN)
    fleet.submit()

    fleet.until(lambda: calls(fleet), within=15 * MINUTE)

    assert any(problem.blocks_jobs and problem.needs_a_person for problem in fleet.plan.problems)


def test_jobs_that_wait_behind_a_full_quota_of_working_machines_need_nobody(new_fleet):
    fleet = new_fleet(quota_cpus=4)
    fleet.run_job()
    fleet.submit()

    fleet.wait(HOUR / 2)

    assert not calls(fleet)


def test_a_job_that_does_not_start_on_the_workers_that_it_gets_needs_a_person(fleet):
    fleet.world.masked.add(fleet.submit().spec.id)

    fleet.until(lambda: calls(fleet, trouble=Trouble.JOBS_NOT_STARTING), within=HOUR / 2)


def test_the_remedy_for_a_silent_worker_of_unknown_status_frees_its_job(fleet):
    job = fleet.run_job()
    fleet.world.machine("w1").state = WorkerState.UNKNOWN
    fleet.world.set_node("w1", responds=False)
    fleet.until(lambda: calls(fleet, subject="w1"), within=15 * MINUTE)
    assert "workers remove --force w1" in calls(fleet, subject="w1")[0]["remedy"]

    fleet.have(RequestKind.REMOVE, "w1", force=True)

    fleet.until(lambda: job.runs == 2)
