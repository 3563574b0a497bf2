from itertools import pairwise

import pytest

from controller.model.errors import LockedOut, Unavailable, VersionRefused
from controller.model.events import Event
from controller.model.reasons import JobReason
from controller.model.units import MINUTE
from tests.support.builders import LARGE, SMALL


def gaps(calls):
    return [later.at - earlier.at for earlier, later in pairwise(calls)]


@pytest.mark.parametrize("port", ["scheduler", "provider"])
def test_an_outage_is_logged_once_and_ends_unaided(fleet, port):
    fleet.wait(1)
    fleet.calls.fail(port, Unavailable("It is down."))
    job = fleet.submit()
    fleet.wait(5 * MINUTE)
    fleet.calls.fail(port, Unavailable("It talks nonsense."))
    fleet.wait(5 * MINUTE)
    assert fleet.clock() - fleet.heartbeat.at <= 20

    fleet.calls.mend(port)
    fleet.until(lambda: job.runs, within=3 * MINUTE)

    assert [told["subject"] for told in fleet.logged(Event.PROBLEM_FOUND)] == [port]
    assert [told["subject"] for told in fleet.logged(Event.PROBLEM_CLEARED)] == [port]


def test_an_outage_of_the_scheduler_is_over_at_once_if_the_call_that_it_failed_is_not_needed_again(fleet):
    fleet.calls.fail("scheduler.drain", Unavailable("It is down."), times=1, takes_effect=True)
    fleet.submit(MINUTE)

    fleet.until(lambda: fleet.calls["provider.release"])

    assert fleet.logged(Event.ACTION_FAILED)
    assert fleet.plan.problems == ()


def test_a_waiting_job_is_told_of_the_outage(fleet):
    fleet.calls.fail("provider", Unavailable("The portal is down."))
    job = fleet.submit()

    fleet.wait(10)

    assert fleet.why(job).reason is JobReason.NO_VIEW
    assert "The portal is down" in fleet.why(job).detail


@pytest.mark.parametrize("call", ["scheduler.observe", "provider.observe", "provider.launch"])
def test_a_failing_call_backs_off_with_jitter(fleet, call):
    fleet.calls.fail(call, Unavailable("It is down."))
    fleet.submit()

    fleet.until(lambda: len(fleet.calls[call]) == 10, within=30 * MINUTE)

    waits = gaps(fleet.calls[call])
    assert min(waits[-3:]) > 3 * waits[0]
    assert len({round(wait, 1) for wait in waits[-3:]}) == 3


@pytest.mark.parametrize("call", ["provider.observe", "provider.launch", "provider.release"])
def test_retry_after_is_honoured(fleet, call):
    fleet.calls.fail(call, Unavailable("Too many requests.", retry_after=200), times=1)
    fleet.submit(1)

    fleet.until(lambda: len(fleet.calls[call]) >= 2)

    assert 200 <= gaps(fleet.calls[call])[0] < 215


def test_throttling_is_not_taken_for_a_lack_of_capacity(new_fleet):
    fleet = new_fleet(SMALL, LARGE)
    fleet.calls.fail("provider.launch", Unavailable("Too many requests."), times=2)

    fleet.run_job()

    assert fleet.bought == ["small"]


def test_a_job_is_not_told_that_it_gets_a_worker_while_every_launch_fails(fleet):
    fleet.calls.fail("provider.launch", Unavailable("The portal answered 503."))
    job = fleet.submit()

    fleet.wait(5 * MINUTE)

    assert "The portal answered 503" in fleet.why(job).detail


@pytest.mark.parametrize("refusal", [LockedOut, VersionRefused])
@pytest.mark.parametrize("call", ["provider", "provider.launch"])
def test_a_wrong_password_or_version_gives_one_message_with_the_remedy_and_needs_no_restart(fleet, refusal, call):
    fleet.calls.fail(call, refusal("The portal refuses us.", "Mend it."))
    job = fleet.submit()
    fleet.wait(10 * MINUTE)

    fleet.calls.mend(call)
    fleet.until(lambda: job.runs)

    assert [told["remedy"] for told in fleet.logged(Event.PERSON_NEEDED)] == ["Mend it."]


def test_a_view_that_has_grown_old_removes_nothing(new_fleet):
    fleet = new_fleet(idle_timeout=3 * MINUTE)
    fleet.leave_idle(1)

    fleet.calls.delay_replies("provider.observe", 20 * MINUTE)
    fleet.wait(10 * MINUTE)

    assert not fleet.calls["scheduler.drain"]


def test_a_worker_is_not_deleted_while_its_drain_fails(fleet):
    fleet.leave_idle(1)
    fleet.calls.fail("scheduler.drain", Unavailable("Access denied."))

    fleet.wait(3 * MINUTE)
    assert fleet.workers == ["w1"]

    fleet.calls.mend("scheduler.drain")
    fleet.until(lambda: fleet.is_empty)


@pytest.mark.parametrize("call", ["scheduler.forget", "scheduler.admit", "scheduler.history", "provider.release"])
def test_one_kind_of_call_that_keeps_failing_stops_no_other(fleet, call):
    fleet.calls.fail(call, Unavailable("Access denied."))
    fleet.leave_idle(1)
    fleet.until(lambda: fleet.calls["provider.release"])

    fleet.run_job()

    assert fleet.calls[call]
    assert len(fleet.bought) == 2
