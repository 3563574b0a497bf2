"""A pool leaves the settings, or gets another name, while it has workers."""

import pytest

from controller.model.events import Event
from controller.model.problems import Trouble
from controller.model.reasons import JobReason
from controller.model.requests import RequestKind
from controller.model.status import FleetStatus
from controller.model.units import HOUR, MINUTE

DROPPED = (Trouble.MISCONFIGURED, "pools.own")


@pytest.fixture
def new_fleet(new_two_pools):
    return new_two_pools


def restart_with(fleet, **pools):
    fleet.in_settings = pools
    fleet.restart_controller()
    fleet.wait(MINUTE)


def test_a_person_is_called_and_the_workers_stay_on_the_bill_while_the_other_pool_works(fleet):
    running = fleet.run_job(2 * HOUR)

    restart_with(fleet, overflow=fleet.overflow)
    fleet.run_job()

    (call,) = fleet.logged(Event.PERSON_NEEDED)
    assert call["detail"] == "The settings no longer have the pool own, so nothing deletes own1."
    assert (fleet.row("own1").pool, fleet.row("own1").running) == ("own", (running.spec.id,))
    assert fleet.plan.cost_per_hour == 1 + 5


def test_its_workers_count_against_the_limit(new_fleet):
    fleet = new_fleet(max_workers=1)
    fleet.run_job()
    restart_with(fleet, overflow=fleet.overflow)

    job = fleet.submit()
    fleet.wait(5 * MINUTE)

    assert fleet.why(job).reason is JobReason.LIMIT


def test_a_launch_that_was_under_way_is_reported_too(fleet):
    fleet.calls.delay_replies("own.launch", HOUR)
    fleet.calls.before_next("own.launch", lambda: fleet.calls.delay_replies("own.observe", HOUR))
    fleet.submit()
    fleet.until(lambda: fleet.own.machines)

    restart_with(fleet, overflow=fleet.overflow)

    assert fleet.problem(Trouble.MISCONFIGURED).detail.endswith("nothing deletes 1 ordered worker.")


def test_a_stop_ends_only_once_the_pool_is_back(fleet):
    fleet.run_job(5 * MINUTE)
    restart_with(fleet, overflow=fleet.overflow)
    fleet.stop()
    fleet.wait(HOUR)
    assert (fleet.status, fleet.troubles()) == (FleetStatus.STOPPING, {DROPPED})

    restart_with(fleet, own=fleet.own, overflow=fleet.overflow)

    fleet.until(lambda: fleet.status is FleetStatus.STOPPED)
    assert (fleet.is_empty, fleet.troubles()) == (True, set())


def test_an_operator_who_has_deleted_the_machines_says_so_with_force(fleet):
    fleet.run_job(5 * MINUTE)
    restart_with(fleet, overflow=fleet.overflow)
    fleet.wait(5 * MINUTE)
    fleet.world.vanish("own1")

    refused = fleet.answer_to(fleet.ask(RequestKind.REMOVE, "own1"))
    assert (refused.ok, fleet.troubles()) == (False, {DROPPED})
    fleet.have(RequestKind.REMOVE, "own1", force=True)

    fleet.until(lambda: not fleet.troubles(), within=MINUTE)
    fleet.until(lambda: list(fleet.journal.state.pools) == ["overflow"])


def test_an_empty_pool_is_dropped_without_a_word(fleet):
    fleet.leave_idle(1)
    fleet.until(lambda: fleet.is_empty)

    restart_with(fleet, overflow=fleet.overflow)

    assert (fleet.logged(Event.PROBLEM_FOUND), list(fleet.journal.state.pools)) == ([], ["overflow"])


def test_a_renamed_pool_keeps_its_workers_and_what_it_has_learnt(fleet):
    job = fleet.run_job(10 * MINUTE)
    learnt = fleet.journal.state.pools["own"].boot_seconds
    fleet.calls.delay_replies("own.observe", 20)

    restart_with(fleet, institute=fleet.own, overflow=fleet.overflow)

    assert (fleet.row("own1").pool, fleet.journal.state.pools["institute"].boot_seconds) == ("institute", learnt)
    fleet.until(lambda: fleet.is_empty, within=15 * MINUTE)
    assert (job.runs, job.completed, fleet.logged(Event.PROBLEM_FOUND)) == (1, True, [])
