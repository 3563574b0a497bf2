"""A budget that drains is a cap, and any budget warns before it is spent."""

import pytest

from controller.model.cluster import Drain
from controller.model.events import Event
from controller.model.problems import Trouble
from controller.model.reasons import JobReason, NodeReason
from controller.model.requests import RequestKind
from controller.model.units import DAY, HOUR, MINUTE
from tests.support.builders import SMALL, flavor

TEN_WORKER_MINUTES = SMALL.price * 10 * MINUTE / HOUR


def bill(fleet):
    machines = (*fleet.world.deleted, *fleet.world.machines)
    return sum(each.flavor.price * ((each.deleted_at or fleet.now) - each.created_at) for each in machines) / HOUR


@pytest.mark.parametrize(("budget", "renewed_after"), [("budget_per_day", DAY), ("budget_per_month", 27 * DAY)])
def test_a_budget_that_drains_stops_a_batch_ends_no_job_and_lets_it_resume(new_fleet, budget, renewed_after):
    fleet = new_fleet(**{budget: 2 * TEN_WORKER_MINUTES}, budget_action="drain", max_workers=2, min_workers=1)
    jobs = [fleet.submit(25, cpus=1) for _ in range(300)]

    fleet.until(lambda: fleet.problem(Trouble.BUDGET_SPENT), within=11 * MINUTE)
    fleet.wait(1)
    started = sum(job.runs for job in jobs)
    fleet.until(lambda: fleet.is_empty)

    assert sum(job.runs for job in jobs) == sum(job.completed for job in jobs) == started < len(jobs)
    assert 1 <= bill(fleet) / (2 * TEN_WORKER_MINUTES) <= 1.06
    assert fleet.plan.budgets[0].overshoot == pytest.approx(bill(fleet) - 2 * TEN_WORKER_MINUTES, abs=0.01)
    assert fleet.logged(Event.WORKER_DRAINING, reason=NodeReason.BUDGET)
    assert (fleet.why(jobs[-1]).reason, budget in fleet.why(jobs[-1]).detail) == (JobReason.BUDGET, True)

    fleet.suspend_controller(renewed_after - fleet.now - 2 * MINUTE)
    fleet.wait(MINUTE + 50)
    assert not fleet.workers
    fleet.until(lambda: all(job.completed for job in jobs), within=11 * MINUTE)


def test_a_budget_that_only_stops_launches_says_that_it_is_no_cap(new_fleet):
    fleet = new_fleet(budget_per_day=TEN_WORKER_MINUTES, max_workers=1)
    jobs = [fleet.submit(MINUTE) for _ in range(15)]

    fleet.until(lambda: all(job.completed for job in jobs), within=20 * MINUTE)

    assert fleet.logged(Event.BUDGET_IS_NO_CAP)
    assert "no cap" in fleet.problem(Trouble.BUDGET_SPENT).detail


def test_each_warning_is_given_once_in_a_period_also_across_restarts(new_fleet):
    fleet = new_fleet(budget_per_day=TEN_WORKER_MINUTES, budget_action="drain")
    fleet.run_job(12 * MINUTE)
    for _ in range(12):
        fleet.wait(MINUTE)
        fleet.restart_controller()

    warnings = fleet.logged(Event.BUDGET_WARNING, period="day", unit="credits")
    assert [each["percent"] for each in warnings] == [50, 80, 100]
    assert warnings[0]["runs_out_at"] in ("2026-01-05T00:09:59Z", "2026-01-05T00:10:00Z")
    assert not fleet.logged(Event.BUDGET_IS_NO_CAP)

    fleet.suspend_controller(DAY)
    fleet.run_job(6 * MINUTE)
    fleet.wait(6 * MINUTE)
    assert fleet.logged(Event.BUDGET_WARNING)[3]["percent"] == 50


def test_a_worker_that_is_still_booting_when_the_budget_is_spent_gets_no_job(new_fleet):
    fleet = new_fleet(budget_per_day=SMALL.price * 20 / HOUR, budget_action="drain")
    job = fleet.submit()

    fleet.wait(5 * MINUTE)

    assert (fleet.bought, fleet.workers, job.runs) == (["small"], [], 0)


def test_a_worker_that_a_person_keeps_or_drained_stays_beyond_the_budget_but_gets_no_job(new_fleet):
    fleet = new_fleet(budget_per_day=TEN_WORKER_MINUTES, budget_action="drain")
    fleet.leave_idle(2)
    fleet.have(RequestKind.KEEP, "w1")
    fleet.world.set_node("w2", drain=Drain.ADMIN)
    fleet.wait(6 * MINUTE)

    job = fleet.submit()
    fleet.wait(15 * MINUTE)

    assert (fleet.workers, job.runs) == (["w1", "w2"], 0)
    assert fleet.logged(Event.PERSON_NEEDED, trouble=Trouble.IDLE_COST, subject="w1")


def test_a_spent_budget_leaves_free_workers_at_work(new_fleet):
    paid = flavor("paid", 8, 16, price=SMALL.price)
    fleet = new_fleet(flavor("free", 4, 8, price=0), paid, budget_per_day=TEN_WORKER_MINUTES, budget_action="drain")
    fleet.run_job(12 * MINUTE, cpus=8)
    fleet.until(lambda: fleet.is_empty, within=15 * MINUTE)

    large, small = fleet.submit(cpus=8), [fleet.submit(MINUTE) for _ in range(2)]
    fleet.until(lambda: all(job.completed for job in small))

    assert (fleet.bought, fleet.why(large).reason) == (["paid", "free", "free"], JobReason.BUDGET)


def test_a_flavor_whose_price_is_missing_is_not_bought_under_a_budget_and_the_others_are(new_fleet):
    fleet = new_fleet(SMALL, flavor("unpriced", 16, 64, price=None), budget_per_day=100)
    large = fleet.submit(cpus=16)

    fleet.run_job()

    assert (fleet.bought, "has no price" in fleet.why(large).detail) == (["small"], True)
    assert fleet.logged(Event.PERSON_NEEDED, trouble=Trouble.MISCONFIGURED, subject="prices")
