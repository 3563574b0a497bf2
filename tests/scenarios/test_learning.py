import pytest

from controller.model.cluster import FinishedJob
from controller.model.errors import Unavailable
from controller.model.events import Event
from controller.model.reasons import JobReason
from controller.model.units import HOUR, MINUTE
from controller.state.history import History, RunTimes
from controller.state.job_kinds import Kind
from controller.state.records import State
from tests.support.builders import needs
from tests.support.embedded.fleet import BOOT, PLAYBOOK


def account_for(fleet, name, seconds, *, user="", ago=2 * HOUR):
    began = fleet.clock() - ago
    fleet.scheduler.accounting.append(FinishedJob("0", name, needs(4).size, began, began, began + seconds, user))


def learnt(fleet):
    return {Kind.from_key(key).name: times for key, times in fleet.journal.state.history.by_kind.items()}


def test_run_times_are_learnt_by_watching_and_survive_a_restart(fleet):
    jobs = fleet.run_jobs(2, 100, name="align_17")
    fleet.until(lambda: jobs[-1].ended_at)
    fleet.wait(10)

    fleet.restart_controller()
    fleet.wait(10)

    times = learnt(fleet)["align"]
    assert (times.count, times.mean) == (2, pytest.approx(100, abs=5))


def test_the_accounting_is_learnt_at_the_first_start_and_not_again(fleet):
    account_for(fleet, "align", 300)
    fleet.wait(10)

    fleet.restart_controller()
    fleet.wait(10)

    times = learnt(fleet)["align"]
    assert (times.count, times.mean) == (1, 300)


def test_a_job_that_ended_while_we_were_suspended_teaches_nothing(fleet):
    fleet.run_job(100, name="align")

    fleet.suspend_controller(HOUR)
    fleet.wait(20)

    assert fleet.journal.state.history == History()


def test_a_job_that_we_cancelled_teaches_nothing(fleet):
    fleet.run_job(name="align", requeueable=False)

    fleet.stop(now=True)
    fleet.until(lambda: fleet.is_empty)

    assert fleet.journal.state.history == History()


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

    assert "align" in learnt(fleet)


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

    assert {name: times.count for name, times in learnt(fleet).items()} == {"align": 1, "sort": 1}
    assert len(fleet.logged(Event.PROBLEM_FOUND, subject="history")) == 1


def test_a_job_that_failed_teaches_nothing(fleet):
    failed, completed = fleet.run_job(name="align"), fleet.run_job(100, name="sort")

    fleet.world.abort(failed)
    fleet.until(lambda: completed.ended_at)
    fleet.wait(10)

    assert learnt(fleet).keys() == {"sort"}


def wait_of_four_long_jobs(fleet):
    jobs = [fleet.submit(HOUR, name="wrap", user="bob") for _ in range(4)]
    fleet.until(lambda: all(job.runs for job in jobs), within=HOUR)
    return max(job.started_at - job.spec.submit_s for job in jobs)


def test_one_users_short_jobs_do_not_delay_anothers_long_ones_of_the_same_name(new_fleet):
    alone, shared = (new_fleet(forecast=True, patience=2 * MINUTE) for _ in range(2))
    for fleet in alone, shared:
        account_for(fleet, "wrap", HOUR, user="bob")
    for _ in range(30):
        account_for(shared, "wrap", 2, user="ann", ago=10 * MINUTE)
    alone.wait(10)
    shared.wait(10)

    assert wait_of_four_long_jobs(shared) == wait_of_four_long_jobs(alone) < BOOT + PLAYBOOK + 30


def test_what_release_1_0_learnt_serves_until_the_user_has_runs_of_their_own(new_fleet):
    fleets = [new_fleet(forecast=True, patience=2 * MINUTE, running=False) for _ in range(2)]
    account_for(fleets[1], "job", HOUR, user="ann")
    for fleet in fleets:
        fleet.journal.state = State(history=History(by_name={"job": RunTimes(50, 20, 0)}))
        fleet.run_controller()
        fleet.wait(10)
        fleet.run_jobs(4, 20, user="ann")

    assert [len(fleet.bought) for fleet in fleets] == [1, 4]
