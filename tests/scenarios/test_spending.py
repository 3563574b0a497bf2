"""What is kept, taken back and limited as time passes."""

import pytest

from controller.model.events import Event
from controller.model.problems import Trouble
from controller.model.reasons import JobReason, NodeReason
from controller.model.units import DAY, HOUR, MINUTE
from tests.support.builders import LARGE, SMALL, flavor


def test_an_idle_worker_goes_after_its_timeout_and_a_job_restarts_that_clock(new_fleet):
    fleet = new_fleet(idle_timeout=2 * MINUTE)
    fleet.leave_idle(1)
    fleet.wait(90)

    job = fleet.run_job(20)
    fleet.until(lambda: fleet.is_empty)

    (machine,) = fleet.world.deleted
    assert 2 * MINUTE <= machine.deleted_at - job.ended_at <= 2 * MINUTE + 10


def test_a_worker_that_we_are_draining_is_taken_back_before_a_new_one_is_bought(fleet):
    fleet.leave_idle(1)
    fleet.calls.delay_replies("scheduler.drain", 10)
    fleet.until(lambda: fleet.world.nodes["w1"].drain)

    fleet.run_job()

    assert fleet.bought == ["small"]
    assert fleet.logged(Event.WORKER_RESUMED, worker="w1", reason=NodeReason.NEEDED)


def test_a_start_rate_below_one_spaces_the_launches(new_fleet):
    fleet = new_fleet(max_launches_per_minute=0.25)
    for _ in range(3):
        fleet.submit()

    fleet.until(lambda: len(fleet.workers) == 3)

    created = [machine.created_at for machine in fleet.world.machines]
    assert created == pytest.approx([0, 4 * MINUTE, 8 * MINUTE], abs=2)


def test_the_start_rate_holds_in_every_minute_also_across_a_restart(new_fleet):
    fleet = new_fleet(max_launches_per_minute=2)
    for _ in range(5):
        fleet.submit()
    fleet.wait(10)

    fleet.restart_controller()
    fleet.until(lambda: len(fleet.workers) == 5, within=2 * MINUTE + 10)

    created = [machine.created_at for machine in fleet.world.machines]
    assert all(third - first >= MINUTE for first, third in zip(created, created[2:], strict=False))


@pytest.mark.parametrize(("budget", "renewed_after"), [("budget_per_day", DAY), ("budget_per_month", 27 * DAY)])
def test_a_spent_budget_stops_launches_ends_no_job_and_comes_back(new_fleet, budget, renewed_after):
    fleet = new_fleet(**{budget: SMALL.price * 5 * MINUTE / HOUR})
    running = fleet.run_job(8 * MINUTE)
    fleet.wait(5 * MINUTE)
    waiting = fleet.submit(nodes=2)
    fleet.restart_controller()

    fleet.until(lambda: fleet.is_empty)
    assert (running.runs, len(fleet.bought), fleet.why(waiting).reason) == (1, 1, JobReason.BUDGET)
    assert fleet.logged(Event.PERSON_NEEDED, trouble=Trouble.BUDGET_SPENT)

    fleet.suspend_controller(renewed_after - HOUR)
    fleet.wait(2 * MINUTE)
    assert not fleet.workers
    fleet.suspend_controller(HOUR)
    fleet.until(lambda: waiting.runs)


def test_workers_are_charged_to_the_budget_while_the_controller_is_down(new_fleet):
    fleet = new_fleet(budget_per_day=100)
    fleet.run_job(DAY)

    fleet.kill_controller()
    fleet.wait(2 * HOUR)
    fleet.run_controller()
    fleet.wait(1)

    assert fleet.plan.budget_left == pytest.approx(100 - SMALL.price * fleet.now / HOUR, abs=0.1)


def test_the_minimum_is_bought_once_and_kept(new_fleet):
    fleet = new_fleet(min_workers=2)

    fleet.run_jobs(3, MINUTE)
    fleet.wait(5 * MINUTE)

    assert (len(fleet.workers), len(fleet.bought)) == (2, 3)
    assert {fleet.row(name).reason for name in fleet.workers} == {NodeReason.MINIMUM}


@pytest.mark.parametrize("drain_spares", [False, True])
def test_a_spare_serves_a_job_at_once_and_is_replaced(new_fleet, drain_spares):
    fleet = new_fleet(spare_workers=1, drain_spares=drain_spares)
    fleet.wait(3 * MINUTE)

    job = fleet.submit()
    fleet.until(lambda: job.runs, within=10)
    fleet.wait(4 * MINUTE)

    assert [fleet.row(name).reason for name in fleet.workers] == [NodeReason.BUSY, NodeReason.SPARE]
    assert len(fleet.bought) == 2


def test_a_scheduled_minimum_comes_and_goes_with_its_hours(new_fleet):
    fleet = new_fleet(schedule=[{"days": ["mon"], "hours": "01:03-01:08", "min_workers": 1}], timezone="Europe/Berlin")

    fleet.until(lambda: fleet.world.deleted)

    (machine,) = fleet.world.deleted
    assert (machine.created_at, machine.deleted_at) == pytest.approx((3 * MINUTE, 8 * MINUTE), abs=10)


def bill(fleet):
    """It is brought up to date in a pass, which a new job brings on."""
    fleet.submit(cpus=100)
    fleet.wait(10)
    return fleet.journal.state.spending


@pytest.mark.parametrize("error", [3 * DAY, -DAY])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_clock_that_is_wrong_for_a_minute_leaves_the_bill_true(fleet, error, restarts):
    fleet.run_job()

    for fleet.clock_error in (error, 0):
        if restarts:
            fleet.restart_controller()
        fleet.wait(MINUTE)
    fleet.wait(28 * MINUTE)

    spending, spent = bill(fleet), SMALL.price * fleet.now / HOUR
    assert (spending.today, spending.this_month) == pytest.approx((spent, spent), abs=0.15)


def test_a_clock_that_is_put_right_for_good_begins_the_new_day_after_an_hour(fleet):
    fleet.run_job(3 * HOUR)
    fleet.wait(20 * MINUTE)
    day = fleet.journal.state.spending.day

    fleet.clock_error = 2 * DAY
    fleet.wait(HOUR + 5 * MINUTE)

    spending = bill(fleet)
    assert spending.day > day
    assert spending.this_month == pytest.approx(SMALL.price * fleet.now / HOUR, abs=0.15)


def test_a_free_flavor_is_the_cheapest_and_the_other_prices_still_count(new_fleet):
    free, dear, cheap = (
        flavor("free", 8, 16, price=0),
        flavor("dear", 12, 24, price=9),
        flavor("cheap", 16, 32, price=2),
    )
    fleet = new_fleet(SMALL, free, dear, cheap)

    fleet.run_job(cpus=4)
    fleet.run_job(cpus=12)

    assert fleet.bought == ["free", "cheap"]


def test_a_drained_spare_and_a_warm_worker_do_not_swap_roles(new_fleet):
    fleet = new_fleet(spare_workers=1, drain_spares=True, idle_timeout=5 * MINUTE)
    fleet.leave_idle(2)
    drains = len(fleet.calls["scheduler.drain"])

    fleet.wait(3 * MINUTE)

    assert len(fleet.workers) > 1
    assert len(fleet.calls["scheduler.drain"]) - drains <= 1


def test_a_spare_that_is_ordered_before_a_dearer_worker_is_not_ordered_again(new_fleet):
    fleet = new_fleet(SMALL, LARGE, spare_workers=1, running=False)
    fleet.submit(cpus=1, gib=40)
    for _ in range(3):
        fleet.submit(cpus=4)

    fleet.run_controller()
    fleet.until(lambda: "large" in fleet.bought)

    assert sorted(fleet.bought) == ["large", "small"]


def test_a_worker_that_is_first_listed_after_a_downtime_is_charged_from_its_order(new_fleet):
    fleet = new_fleet(budget_per_day=100)
    fleet.cloud.listing_lag = MINUTE
    fleet.submit(DAY)
    fleet.until(lambda: fleet.workers)

    fleet.kill_controller()
    fleet.wait(10 * MINUTE)
    fleet.run_controller()
    fleet.wait(1)

    assert fleet.plan.budget_left == pytest.approx(100 - SMALL.price * fleet.now / HOUR, abs=0.1)


def test_users_and_accounts_share_a_workers_price_by_their_dominant_resource(new_fleet):
    fleet = new_fleet(LARGE)
    fleet.run_job(DAY, cpus=LARGE.size.cpus / 2, gib=1, user="ada")
    fleet.run_job(DAY, cpus=LARGE.size.cpus / 4, gib=1, user="bob")
    fleet.wait(HOUR)

    users = bill(fleet).users

    assert (users["ada"].per_hour, users["bob"].per_hour) == pytest.approx((LARGE.price * 2 / 3, LARGE.price / 3))
    assert users["bob"].today == pytest.approx(LARGE.price / 3, rel=0.01)
