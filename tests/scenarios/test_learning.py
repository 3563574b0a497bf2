import pytest

from controller.model.cluster import FinishedJob
from controller.model.errors import Unavailable
from controller.model.events import Event
from controller.model.reasons import JobReason
from controller.model.units import HOUR, MINUTE
from tests.support.builders import needs
from tests.support.embedded.fleet import BOOT, PLAYBOOK


def account_for(fleet, name, seconds):
    began = fleet.clock() - 2 * HOUR
    fleet.scheduler.accounting.append(FinishedJob("0", name, needs(4).size, began, began, began + seconds))


def test_run_times_are_learnt_by_watching_and_survive_a_restart(fleet):
    jobs = fleet.run_jobs(2, 100, name="align_17")
    fleet.until(lambda: jobs[-1].ended_at)
    fleet.wait(10)

    fleet.restart_controller()
    fleet.wait(10)

    learnt = fleet.journal.state.history.by_name["align"]
    assert (learnt.count, learnt.mean) == (2, pytest.approx(100, abs=5))


def test_the_accounting_is_learnt_at_the_first_start_and_not_again(fleet):
    account_for(fleet, "align", 300)
    fleet.wait(10)

    fleet.restart_controller()
    fleet.wait(10)

    learnt = fleet.journal.state.history.by_name["align"]
    assert (learnt.count, learnt.mean) == (1, 300)


def test_a_job_that_ended_while_we_were_suspended_teaches_nothing(fleet):
    fleet.run_job(100, name="align")

    fleet.suspend_controller(HOUR)
    fleet.wait(20)

    assert not fleet.journal.state.history.by_name


def test_a_job_that_we_cancelled_teaches_nothing(fleet):
    fleet.run_job(name="align", requeueable=False)

    fleet.stop(now=True)
    fleet.until(lambda: fleet.is_empty)

    assert not fleet.journal.state.history.by_name


def test_boot_and_playbook_times_are_learnt(fleet):
    fleet.run_job()

    pool = fleet.journal.state.pools["default"]
    assert (pool.boot_seconds, pool.join_seconds) == pytest.approx((BOOT, PLAYBOOK), abs=11)


def test_short_jobs_share_a_worker_in_turn_rather_than_get_one_each(new_fleet):
    fleet = new_fleet(forecast=True, patience=2 * MINUTE)
    account_for(fleet, "job", 20)
    fleet.wait(1)

    fleet.run_jobs(4, 20)

    assert fleet.bought == ["small"]


def test_a_wrong_forecast_never_starves_a_job(new_fleet):
    fleet = new_fleet(forecast=True, patience=10 * HOUR, max_wait=4 * MINUTE)
    account_for(fleet, "job", 20)
    fleet.run_job(HOUR)

    job = fleet.submit()
    fleet.wait(3 * MINUTE)
    assert fleet.why(job).reason is JobReason.FORECAST

    fleet.until(lambda: len(fleet.workers) == 2, within=MINUTE + 20)


def test_a_job_that_outlives_its_forecast_raises_it_long_before_max_wait(new_fleet):
    fleet = new_fleet(forecast=True, patience=MINUTE, max_wait=10 * HOUR)
    account_for(fleet, "job", 20)
    fleet.run_job(HOUR)

    job = fleet.submit()
    fleet.wait(10)
    assert fleet.why(job).reason is JobReason.FORECAST

    fleet.until(lambda: job.runs)


def test_a_slow_accounting_is_learnt_without_waiting_for_another_change(fleet):
    account_for(fleet, "align", 300)
    fleet.calls.delay_replies("scheduler.history", 20)

    fleet.wait(21)

    assert "align" in fleet.journal.state.history.by_name


def test_an_accounting_that_is_down_at_the_start_is_learnt_later_and_no_job_twice(fleet):
    account_for(fleet, "align", 300)
    fleet.calls.fail("scheduler.history", Unavailable("slurmdbd is down."))
    job = fleet.run_job(20, name="sort")
    fleet.until(lambda: job.ended_at)
    fleet.wait(10)
    account_for(fleet, "sort", 2 * HOUR - 20)

    fleet.calls.mend("scheduler.history")
    fleet.wait(5 * MINUTE)
    fleet.restart_controller()
    fleet.wait(10)

    learnt = fleet.journal.state.history.by_name
    assert {name: times.count for name, times in learnt.items()} == {"align": 1, "sort": 1}
    assert len(fleet.logged(Event.PROBLEM_FOUND, subject="history")) == 1
