"""That each event has exactly its declared fields is checked in every scenario. Here, each of them is seen."""

import pytest

from controller.model.cluster import Hold
from controller.model.errors import Misconfigured, OutcomeUnknown
from controller.model.events import Event
from controller.model.reasons import JobReason, NodeReason
from controller.model.requests import RequestKind
from controller.model.status import FleetStatus
from controller.model.units import HOUR, MINUTE
from tests.support.builders import SMALL
from tests.support.embedded.world import Defect

# Adapters log these, or only one set-up does.
ELSEWHERE = {
    Event.JOURNAL_SET_ASIDE,
    Event.LEDGER_SET_ASIDE,
    Event.NOTIFICATION_FAILED,
    Event.SETTING_DIFFERS,
    Event.SETTING_IS_DOUBTFUL,
    Event.SETTING_CHANGED,
    Event.RESTART_NEEDED,
    Event.LIBRARY_MESSAGE,
    Event.QUERY_FAILED,
    Event.JOB_DISPATCHED,
    Event.WARM_POOL_CHANGED,
    Event.PLANNED,
}


def story_of(fleet, worker):
    return [event for event, fields in fleet.log if worker in (fields.get("worker"), *fields.get("workers", ()))]


def test_filtering_by_one_worker_tells_its_whole_life(fleet):
    fleet.submit()
    fleet.run_job(MINUTE)

    fleet.until(lambda: list(fleet.world.nodes) == ["w1"])

    assert [event for event in story_of(fleet, "w2") if event is not Event.ACTION_DONE] == [
        Event.WORKER_LISTED,
        Event.WORKER_BOOTED,
        Event.PLAYBOOK_STARTED,
        Event.WORKER_READY,
        Event.WORKER_DRAINING,
        Event.WORKER_DELETING,
        Event.WORKER_GONE,
    ]
    assert fleet.logged(Event.WORKER_DELETING, worker="w2", reason=NodeReason.UNNEEDED)


def test_a_workers_last_line_has_its_lifetime_and_cost(fleet):
    fleet.run_job(5 * MINUTE)

    fleet.until(lambda: fleet.is_empty)

    (gone,), (machine,) = fleet.logged(Event.WORKER_GONE), fleet.world.deleted
    assert gone["seconds"] == pytest.approx(machine.deleted_at - machine.created_at, abs=10)
    assert gone["cost"] == pytest.approx(SMALL.price * gone["seconds"] / HOUR, rel=0.01)


def test_a_failed_workers_story_says_why_it_went(fleet):
    fleet.cloud.next_defects.append(Defect.UNREACHABLE)

    fleet.run_job()

    (deleting,) = fleet.logged(Event.WORKER_DELETING, worker="w1", reason=NodeReason.FAILED)
    assert "No route to host" in deleting["detail"]
    assert story_of(fleet, "w1").count(Event.WORKER_GONE) == 1


def test_a_drain_is_logged_with_the_reason_for_it_although_a_job_landed_first(fleet):
    fleet.leave_idle(1)
    fleet.calls.before_next("scheduler.drain", fleet.submit)

    fleet.until(lambda: fleet.logged(Event.WORKER_DRAINING))

    assert fleet.logged(Event.WORKER_DRAINING)[0]["reason"] == NodeReason.UNNEEDED


def test_a_restart_tells_nothing_twice(fleet):
    fleet.run_job()
    told = story_of(fleet, "w1")

    fleet.restart_controller()
    fleet.wait(MINUTE)

    assert story_of(fleet, "w1") == told


def test_a_launch_names_the_jobs_that_it_is_for_and_its_cost(fleet):
    fleet.run_job()

    fleet.run_jobs(2)

    launch = fleet.logged(Event.LAUNCH_REQUESTED)[-1]
    assert launch == {
        "pool": "default",
        "flavor": "small",
        "market": "on_demand",
        "count": 2,
        "jobs": ["2", "3"],
        "cost_per_hour": 2 * SMALL.price,
    }


@pytest.mark.parametrize("forecast", [False, True])
def test_a_steady_cluster_logs_only_its_summary(new_fleet, forecast):
    fleet = new_fleet(max_workers=2, forecast=forecast)
    fleet.run_jobs(2, 2 * HOUR)
    _, _, held = fleet.submit(), fleet.submit(cpus=99), fleet.submit()
    fleet.world.holds[held.spec.id] = Hold.HELD
    fleet.wait(10 * MINUTE)
    assert {told["reason"] for told in fleet.logged(Event.JOBS_WAITING)} >= {JobReason.HELD, JobReason.TOO_LARGE}

    fleet.log.clear()
    fleet.wait(30 * MINUTE)

    assert [event for event, _ in fleet.log] == [Event.SUMMARY] * 3
    assert fleet.logged(
        Event.SUMMARY, workers={"ready": 2}, running_jobs=2, waiting_jobs=3, cost_per_hour=2 * SMALL.price
    )


def test_an_eventful_day_logs_every_event_of_the_controller(new_fleet):
    fleet = new_fleet(fleet={"protected_after": 1}, budget_per_day=0.6, users={"ada": {"budget_per_day": 0}})
    fleet.expects_crashes = True
    fleet.submit(user="ada")
    fleet.world.set_job(fleet.submit(user="bob", cpus=99), marked=True)
    fleet.calls.fail("scheduler.observe", KeyError("a bug"), times=1)
    fleet.calls.fail("provider.launch", OutcomeUnknown("The reply was lost."), times=1)
    fleet.run_job()
    fleet.have(RequestKind.DRAIN, "w1")
    fleet.have(RequestKind.RESUME, "w1")
    fleet.have(RequestKind.PAUSE, duration=5)
    fleet.edited = Misconfigured("The file is invalid.")
    fleet.answer_to(fleet.ask(RequestKind.RELOAD))
    fleet.world.interrupt("w1", notice=True)
    fleet.cloud.next_defects.append(Defect.UNREACHABLE)
    fleet.until(lambda: fleet.status is FleetStatus.PROTECTED)
    fleet.stop(now=True)
    fleet.until(lambda: fleet.status is FleetStatus.STOPPED)
    fleet.send_sigterm()
    fleet.until(lambda: not fleet.controller_runs)

    assert {event for event, _ in fleet.log} == set(Event) - ELSEWHERE
