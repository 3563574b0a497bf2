"""With a scheduler that, like dq, starts a job only when the controller dispatches it."""

from controller.model.requests import RequestKind
from controller.model.units import MINUTE
from tests.support.builders import MALFORMED_JOB


def test_a_job_that_was_submitted_in_a_pause_starts_on_the_idle_worker_afterwards(new_fleet):
    fleet = new_fleet(min_workers=1, dispatches=True)
    fleet.wait(10 * MINUTE)
    fleet.have(RequestKind.PAUSE)
    job = fleet.submit()
    fleet.wait(2 * MINUTE)
    assert not job.runs

    fleet.have(RequestKind.UNPAUSE)

    fleet.until(lambda: job.runs, within=20)
    assert fleet.bought == ["small"]


def test_jobs_are_dispatched_while_scale_up_crashes(new_fleet):
    fleet = new_fleet(min_workers=1, dispatches=True)
    fleet.wait(10 * MINUTE)
    fleet.expects_crashes, fleet.scheduler.extra_jobs = True, (MALFORMED_JOB,)

    job = fleet.submit()

    fleet.until(lambda: job.runs, within=20)
