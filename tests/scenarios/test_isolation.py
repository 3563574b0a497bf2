"""One failure holds up only its own subject."""

from controller.model.events import Event
from controller.model.problems import Trouble
from controller.model.status import FleetStatus
from controller.model.units import HOUR, MINUTE
from tests.support.builders import MALFORMED_JOB


def test_a_worker_that_cannot_be_deleted_delays_no_other_delete(new_fleet):
    fleet = new_fleet(idle_timeout=10)
    fleet.cloud.locked.add("w1")
    fleet.leave_idle(1)
    fleet.wait(HOUR)

    job = fleet.run_job(MINUTE)
    fleet.until(lambda: job.ended_at)

    fleet.until(lambda: fleet.workers == ["w1"], within=30)
    fleet.cloud.locked.clear()
    fleet.until(lambda: fleet.is_empty)


def test_a_call_that_one_worker_spoils_is_split_until_the_others_have_gone(fleet):
    fleet.cloud.locked.add("w5")

    fleet.leave_idle(8)

    fleet.until(lambda: fleet.workers == ["w5"], within=5 * MINUTE)


def without_scale_up(new_fleet):
    """A busy and an idle worker, and an exception in every pass from now on."""
    fleet = new_fleet(idle_timeout=2 * MINUTE)
    fleet.run_job(10 * MINUTE)
    fleet.leave_idle(1)
    fleet.expects_crashes, fleet.scheduler.extra_jobs = True, (MALFORMED_JOB,)
    fleet.until(lambda: fleet.logged(Event.TASK_CRASHED, task="scale-up"))
    return fleet


def test_idle_workers_go_while_scale_up_crashes_and_a_person_is_called_once(new_fleet):
    fleet = without_scale_up(new_fleet)

    fleet.until(lambda: fleet.workers == ["w1"], within=3 * MINUTE)

    assert len(fleet.logged(Event.TASK_CRASHED, task="scale-up")) == 1
    assert len(fleet.logged(Event.PERSON_NEEDED, trouble=Trouble.BUG, subject="scale-up")) == 1
    fleet.scheduler.extra_jobs = ()
    fleet.until(lambda: fleet.logged(Event.PROBLEM_CLEARED, trouble=Trouble.BUG, subject="scale-up"))


def test_a_stop_ends_while_scale_up_crashes(new_fleet):
    fleet = without_scale_up(new_fleet)

    fleet.stop()

    fleet.until(lambda: fleet.status is FleetStatus.STOPPED, within=15 * MINUTE)
    assert fleet.is_empty
