import pytest

from controller.model.errors import OutcomeUnknown, Unavailable
from controller.model.events import Event
from controller.model.problems import Trouble
from controller.model.reasons import JobReason
from controller.model.status import FleetState, FleetStatus
from controller.model.units import MINUTE
from controller.state.records import State
from tests.support.embedded.world import Defect


@pytest.fixture
def fleet(new_fleet):
    return new_fleet(fleet={"protected_after": 2})


def trip(fleet):
    fleet.cloud.next_defects += [Defect.ERROR] * 2
    jobs = [fleet.submit(), fleet.submit()]
    fleet.until(lambda: fleet.status is FleetStatus.PROTECTED)
    return jobs


def test_nothing_more_is_launched_and_the_log_gives_the_last_errors_and_the_remedy_once(fleet):
    jobs = trip(fleet)

    fleet.wait(10 * MINUTE)

    (told,) = fleet.logged(Event.PERSON_NEEDED)
    assert "w2: The cloud shows it as failed." in told["detail"]
    assert "fleetkeeper start" in told["remedy"]
    assert (len(fleet.bought), fleet.why(jobs[0]).reason) == (2, JobReason.PROTECTED)


def test_running_jobs_go_on_and_idle_and_failed_workers_still_go(fleet):
    running = fleet.run_job(3 * MINUTE)
    jobs = trip(fleet)
    fleet.world.masked |= {job.spec.id for job in jobs}

    fleet.until(lambda: fleet.is_empty)

    assert (running.runs, bool(running.ended_at), fleet.status) == (1, True, FleetStatus.PROTECTED)


def test_the_last_errors_are_still_shown_after_a_slower_worker_has_joined(fleet):
    fleet.cloud.next_defects += [Defect.ERROR] * 2
    for _ in range(3):
        fleet.submit()

    fleet.until(lambda: fleet.world.running)
    fleet.wait(10)

    assert fleet.status is FleetStatus.PROTECTED
    assert "w2: The cloud shows it as failed." in fleet.problem(Trouble.PROTECTED).detail


def test_a_start_clears_it_and_the_counts(fleet):
    jobs = trip(fleet)
    fleet.cloud.next_defects.append(Defect.ERROR)

    fleet.start()
    fleet.until(lambda: all(job.runs for job in jobs))

    assert fleet.statuses.count(FleetStatus.PROTECTED) == 1
    assert fleet.logged(Event.PROBLEM_CLEARED, trouble=Trouble.PROTECTED)


def test_a_stop_works_from_it(fleet):
    trip(fleet)

    fleet.stop()

    fleet.until(lambda: fleet.status is FleetStatus.STOPPED)


def test_the_count_and_the_status_survive_restarts(fleet):
    fleet.cloud.next_defects += [Defect.ERROR] * 2
    fleet.submit()
    fleet.until(lambda: fleet.world.deleted)

    fleet.restart_controller()
    fleet.until(lambda: fleet.status is FleetStatus.PROTECTED)
    fleet.restart_controller()
    fleet.wait(5 * MINUTE)

    assert (fleet.status, len(fleet.bought)) == (FleetStatus.PROTECTED, 2)


def test_only_failures_in_a_row_count(fleet):
    fleet.cloud.next_defects += [Defect.ERROR, None, Defect.ERROR]

    fleet.run_job()
    fleet.run_job()

    assert (fleet.statuses, len(fleet.bought)) == ([FleetStatus.RUNNING], 4)


@pytest.mark.parametrize("cause", ["capacity", "throttling"])
def test_a_refusal_is_no_boot_failure(fleet, cause):
    if cause == "capacity":
        fleet.cloud.refused.add("small")
    else:
        fleet.calls.fail("provider.launch", Unavailable("Too many requests."))
    fleet.submit()

    fleet.until(lambda: len(fleet.calls["provider.launch"]) == 4)

    assert fleet.statuses == [FleetStatus.RUNNING]


def test_zero_turns_it_off(new_fleet):
    fleet = new_fleet(fleet={"protected_after": 0})
    fleet.cloud.next_defects += [Defect.ERROR] * 12

    fleet.run_jobs(12)

    assert fleet.statuses == [FleetStatus.RUNNING]


def test_workers_that_were_booting_when_the_journal_was_lost_still_count(fleet):
    fleet.cloud.next_defects += [Defect.NEVER_BOOTS] * 2
    fleet.submit(nodes=2)
    fleet.until(lambda: fleet.workers)
    fleet.kill_controller()
    fleet.journal.state = State()

    fleet.run_controller()

    fleet.until(lambda: fleet.status is FleetStatus.PROTECTED, within=25 * MINUTE)
    assert len(fleet.bought) == 2


def test_a_launch_from_before_the_last_start_does_not_excuse_the_workers_of_a_later_one(fleet):
    fleet.calls.fail("provider.launch", OutcomeUnknown("The call timed out."), times=1)
    fleet.submit(nodes=2)
    fleet.until(lambda: fleet.calls["provider.launch"])
    fleet.wait(10)
    fleet.status_file.state = FleetState(FleetStatus.START_REQUESTED)
    fleet.wait(10)

    trip(fleet)

    assert len(fleet.bought) == 2
