"""Who stopped or paused the fleet and why, a pause that ends by itself, and old workers."""

import pytest

from controller.model.cluster import Drain
from controller.model.events import Event
from controller.model.note import Note
from controller.model.reasons import NodeReason
from controller.model.requests import RequestKind
from controller.model.status import FleetStatus
from controller.model.units import DAY, HOUR, MINUTE
from tests.support.builders import SMALL

NOTE = Note("ada", "new kernel")


def test_a_stop_keeps_who_asked_and_why_until_the_start(fleet):
    fleet.run_job(MINUTE)
    fleet.stop(note=NOTE)
    job = fleet.submit()
    fleet.until(lambda: fleet.status is FleetStatus.STOPPED)
    fleet.restart_controller()
    fleet.wait(10)

    assert fleet.why(job).detail == "waits for the fleet to be started: it is STOPPED (by ada: new kernel)."
    assert fleet.logged(Event.FLEET_STATUS_CHANGED, status="STOPPING", by="ada", reason="new kernel")
    fleet.start()
    fleet.until(lambda: job.runs)
    assert fleet.status_file.state.note == Note()


def test_whoever_hastens_a_stop_is_named_and_its_reason_stays(fleet):
    fleet.run_job()
    fleet.stop(note=NOTE)
    fleet.wait(10)

    fleet.stop(note=Note("cron"))
    assert fleet.status_file.state.note == NOTE
    fleet.stop(now=True, note=Note("bob"))
    assert fleet.status_file.state.note == Note("bob", "new kernel")


@pytest.mark.parametrize("down_for", [0, 10 * MINUTE])
def test_a_pause_ends_by_itself_on_time_also_across_a_restart(fleet, down_for):
    began = fleet.now
    fleet.have(RequestKind.PAUSE, duration=HOUR, note=NOTE)
    job = fleet.submit()
    fleet.kill_controller()
    fleet.wait(down_for)
    fleet.run_controller()
    fleet.wait(began + HOUR - 10 - fleet.now)

    assert fleet.is_empty
    assert "paused until 20" in fleet.why(job).detail and "(by ada: new kernel)" in fleet.why(job).detail
    fleet.wait(20)
    assert len(fleet.workers) == 1
    assert [(each["paused"], each["by"]) for each in fleet.logged(Event.PAUSE_CHANGED)] == [
        (True, "ada"),
        (False, None),
    ]


def test_a_second_pause_without_an_end_does_not_end_with_the_first(fleet):
    fleet.have(RequestKind.PAUSE, duration=MINUTE, note=NOTE)
    fleet.have(RequestKind.PAUSE, note=Note("bob"))
    job = fleet.submit()
    fleet.wait(HOUR)

    assert fleet.why(job).detail == "gets no new worker: the controller is paused (by bob: new kernel)."


def serving(fleet):
    return [name for name, node in fleet.world.nodes.items() if node.responds and not node.drain]


@pytest.mark.parametrize("limit", [None, 20])
def test_old_idle_workers_are_replaced_a_few_at_a_time(new_fleet, limit):
    fleet = new_fleet(min_workers=20, max_workers=limit, max_worker_age=3 * HOUR)
    fleet.wait(3 * HOUR - MINUTE)
    old, fewest = set(fleet.workers), [20]
    assert len(fleet.bought) == 20

    fleet.until(lambda: fewest.append(len(serving(fleet))) or old.isdisjoint(fleet.workers), within=2 * HOUR)
    fleet.wait(10 * MINUTE)

    assert min(fewest) >= 17
    assert (len(serving(fleet)), len(fleet.bought)) == (20, 40)


def test_old_workers_of_a_busy_fleet_go_between_jobs_and_every_job_runs_once(new_fleet):
    fleet = new_fleet(max_workers=4, max_worker_age=HOUR)
    jobs = [fleet.submit(7 * MINUTE + number, cpus=1) for number in range(300)]
    fleet.wait(10 * MINUTE)
    old = set(fleet.workers)

    fleet.until(lambda: old.isdisjoint(fleet.workers), within=2 * HOUR)

    assert fleet.world.waiting
    fleet.until(lambda: all(job.ended_at for job in jobs), within=DAY)
    assert {job.runs for job in jobs} == {1}


def test_a_long_job_keeps_its_old_worker_but_holds_up_no_empty_one(new_fleet):
    fleet = new_fleet(min_workers=3, max_worker_age=HOUR)
    long = fleet.run_job(5 * HOUR)
    (busy,), old = (node.machine.name for node in long.nodes), set(fleet.workers)

    fleet.wait(100 * MINUTE)

    assert old.intersection(fleet.workers) == {busy}
    assert (fleet.row(busy).reason, fleet.world.nodes[busy].drain) == (NodeReason.TOO_OLD, Drain.OURS)
    fleet.until(lambda: busy not in fleet.workers, within=4 * HOUR)
    assert (long.completed, long.runs) == (True, 1)


def test_old_workers_stay_while_no_new_one_is_to_be_had(new_fleet):
    fleet = new_fleet(min_workers=5, max_worker_age=HOUR)
    fleet.wait(10 * MINUTE)
    fleet.cloud.refused.add(SMALL.name)

    fleet.wait(6 * HOUR)

    assert serving(fleet) == ["w1", "w2", "w3", "w4", "w5"]


def test_an_old_worker_stays_if_no_allowed_flavor_could_replace_it(new_fleet):
    fleet = new_fleet(min_workers=1, max_worker_age=HOUR)
    fleet.wait(10 * MINUTE)
    fleet.edit_and_reload(min_workers=1, max_worker_age=HOUR, denied_flavors=["*"])

    fleet.wait(2 * HOUR)

    assert serving(fleet) == ["w1"]


def test_a_draining_old_worker_is_taken_back_once_the_budget_allows_no_successor(new_fleet):
    fleet = new_fleet(max_workers=1, max_worker_age=HOUR, budget_per_day=1.2 * SMALL.price)
    jobs = [fleet.submit(45 * MINUTE) for _ in range(4)]

    fleet.until(lambda: all(job.ended_at for job in jobs), within=4 * HOUR)

    assert (len(fleet.bought), len(fleet.logged(Event.WORKER_RESUMED))) == (1, 1)


def test_an_old_worker_that_needs_no_successor_holds_up_no_other(new_fleet):
    fleet = new_fleet(max_workers=3, max_worker_age=HOUR)
    for _ in range(200):
        fleet.submit(10 * MINUTE)
    fleet.wait(10 * MINUTE)
    old = set(fleet.workers)
    fleet.edit_and_reload(max_workers=2, max_worker_age=HOUR)

    fleet.until(lambda: old.isdisjoint(fleet.workers), within=2 * HOUR)


def test_old_workers_stay_while_the_budget_is_spent(new_fleet):
    fleet = new_fleet(min_workers=2, max_worker_age=HOUR, budget_per_month=SMALL.price)

    fleet.wait(3 * HOUR)

    assert len(serving(fleet)) == len(fleet.bought) == 2


def test_a_worker_that_an_operator_keeps_is_not_replaced_for_its_age(new_fleet):
    fleet = new_fleet(min_workers=1, max_worker_age=HOUR)
    fleet.wait(5 * MINUTE)
    (worker,) = fleet.workers
    fleet.have(RequestKind.KEEP, worker)

    fleet.wait(2 * HOUR)

    assert serving(fleet) == [worker]


def test_raising_the_age_takes_a_draining_worker_back(new_fleet):
    fleet = new_fleet(max_worker_age=HOUR)
    fleet.run_job(DAY, cpus=1)
    fleet.wait(HOUR)
    assert not serving(fleet)

    fleet.edit_and_reload(max_worker_age=DAY)

    fleet.until(lambda: serving(fleet), within=MINUTE)
