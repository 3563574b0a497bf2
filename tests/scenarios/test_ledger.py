"""The ledger and the budgets' totals, against what the embedded world knows was spent."""

import random
from dataclasses import replace

import pytest

from controller.model.cloud import Worker, WorkerState
from controller.model.errors import Unavailable
from controller.model.units import DAY, HOUR, MINUTE
from controller.state.bill import NO_JOB, Split
from controller.state.charges import Use
from controller.state.records import State
from tests.support.builders import LARGE, SMALL
from tests.support.embedded.fleet import BOOT, PLAYBOOK
from tests.support.embedded.ledger import true_costs

POLL = 10


def cost_of(seconds, flavor=SMALL):
    return flavor.price * seconds / HOUR


@pytest.fixture
def new_books(new_fleet):
    def build(*flavors, **settings):
        fleet = new_fleet(*flavors, running=False, **settings)
        fleet.keep_books()
        fleet.run_controller()
        return fleet

    return build


@pytest.fixture
def fleet(new_books):
    return new_books()


def check_books(fleet, *, within, split="user"):
    """A job that can never run brings on a pass."""
    fleet.wait(POLL)
    fleet.submit(cpus=1000)
    fleet.until(lambda: fleet.ledger.state.at > fleet.clock() - 2)
    booked, truth = fleet.ledger.costs_by(split), true_costs(fleet.world, lambda run: getattr(run, split))
    assert dict.fromkeys(truth, 0) | booked == pytest.approx(truth, abs=within)
    spending = fleet.journal.state.spending
    assert spending.this_month == pytest.approx(sum(booked.values()))
    totals = {name: spent.this_month for name, spent in getattr(spending, f"{split}s").items()}
    assert totals == pytest.approx({name: cost for name, cost in booked.items() if name != NO_JOB})


def away(fleet, seconds):
    fleet.kill_controller()
    fleet.wait(seconds)
    fleet.run_controller()
    fleet.wait(POLL)


def test_a_workers_life_goes_to_its_boot_its_job_and_its_idle_time(new_books):
    fleet = new_books(idle_timeout=4 * MINUTE)
    fleet.run_job(10 * MINUTE, user="ada")
    fleet.until(lambda: fleet.is_empty, within=HOUR)

    bill = fleet.ledger.bill()

    uses = [bill.cost_of(use) for use in (Use.BOOT, Use.JOB, Use.IDLE)]
    assert uses == pytest.approx(
        [cost_of(s) for s in (BOOT + PLAYBOOK, 10 * MINUTE, 4 * MINUTE)], abs=cost_of(POLL + 1)
    )
    assert bill.total.cost == pytest.approx(sum(true_costs(fleet.world).values()), abs=cost_of(1))
    assert bill.total.estimated == pytest.approx(0, abs=cost_of(1))


def test_jobs_on_a_node_that_is_not_ours_cost_nothing(new_books):
    fleet = new_books(ignore_workers=["w1"])
    fleet.world.join(machine := fleet.cloud.create(SMALL))
    fleet.wait(BOOT)

    job = fleet.run_job(5 * MINUTE, user="ada")
    assert job.nodes[0].machine is machine
    away(fleet, HOUR)

    assert fleet.ledger.bill().total.cost == 0


def test_jobs_that_are_shorter_than_a_poll_are_billed_by_sampling(new_books):
    fleet, chance = new_books(max_workers=1), random.Random(1)
    for _ in range(800):
        fleet.submit(chance.randint(1, 4), cpus=2, user=chance.choice(["ada", "ada", "bob"]))
    fleet.until(lambda: not fleet.world.unfinished, within=2 * HOUR)

    booked, truth = fleet.ledger.costs_by("user"), true_costs(fleet.world)

    assert (booked["ada"], booked["bob"]) == pytest.approx((truth["ada"], truth["bob"]), rel=0.1)


@pytest.mark.parametrize("split", ["user", "account"])
def test_time_without_a_controller_goes_to_the_jobs_that_ran_then_as_an_estimate(new_books, split):
    fleet = new_books(LARGE)
    fleet.run_job(DAY, cpus=4, user="ada", account="lab")
    fleet.run_job(20 * MINUTE, cpus=8, user="bob", account="lab")
    fleet.kill_controller()
    fleet.submit(30 * MINUTE, cpus=12, user="cyd", account="class")

    away(fleet, 2 * HOUR)

    check_books(fleet, within=cost_of(2 * POLL, LARGE), split=split)
    assert fleet.ledger.bill().total.estimated == pytest.approx(cost_of(2 * HOUR, LARGE), abs=cost_of(MINUTE, LARGE))
    assert fleet.ledger.bill().cost_of(Use.UNKNOWN) == pytest.approx(0, abs=1e-9)


def test_an_outage_of_the_scheduler_counts_for_the_fleet_at_once_and_for_the_users_after_it(fleet):
    fleet.run_job(10 * MINUTE, user="ada")
    fleet.submit(10 * MINUTE, user="bob")
    fleet.calls.fail("scheduler", Unavailable("It is down."))

    fleet.wait(HOUR)
    assert fleet.ledger.bill().total.cost == pytest.approx(cost_of(fleet.now), abs=cost_of(MINUTE))
    fleet.calls.mend("scheduler")
    fleet.wait(2 * MINUTE)

    check_books(fleet, within=cost_of(2 * POLL))


def test_a_gap_waits_for_an_accounting_that_is_down_also_across_a_restart(fleet):
    fleet.run_job(10 * MINUTE, user="ada")
    fleet.calls.fail("scheduler.history", Unavailable("slurmdbd is down."))
    away(fleet, HOUR)
    fleet.wait(HOUR)
    away(fleet, MINUTE)
    assert fleet.ledger.costs_by("user").get("ada", 0) < cost_of(MINUTE)

    fleet.calls.mend("scheduler.history")
    fleet.wait(MINUTE)

    check_books(fleet, within=cost_of(2 * POLL))


def test_without_accounting_the_views_around_an_outage_tell_what_ran(new_books):
    fleet = new_books(LARGE)
    fleet.scheduler.accounting = []
    fleet.run_job(DAY, cpus=8, user="ada")
    fleet.run_job(5 * MINUTE, cpus=8, user="bob")

    fleet.calls.fail("scheduler", Unavailable("It is down."))
    fleet.wait(9 * MINUTE)
    fleet.calls.mend("scheduler")
    fleet.wait(2 * MINUTE)

    check_books(fleet, within=cost_of(MINUTE, LARGE))


def test_each_run_of_a_job_that_was_requeued_in_a_gap_is_charged(fleet):
    job = fleet.run_job(10 * MINUTE, user="ada")
    fleet.kill_controller()
    fleet.wait(8 * MINUTE)
    fleet.world.evict(job)
    fleet.world.changed()

    away(fleet, HOUR)

    assert fleet.ledger.costs_by("user")["ada"] == pytest.approx(cost_of(18 * MINUTE), abs=cost_of(2 * POLL))


def test_a_worker_that_we_deleted_just_before_a_crash_costs_nothing_in_the_gap(fleet):
    fleet.calls.delay_replies("provider.release", 30)
    fleet.leave_idle(1)
    fleet.until(lambda: fleet.world.deleted)

    away(fleet, DAY / 2)

    assert fleet.ledger.bill().total.cost == pytest.approx(sum(true_costs(fleet.world).values()), abs=cost_of(POLL))


def test_a_worker_that_the_cloud_ended_in_a_gap_costs_nothing_since(fleet):
    fleet.run_job(10 * MINUTE, user="ada")
    fleet.kill_controller()
    fleet.wait(HOUR)
    fleet.world.take_back(fleet.world.machines[0])

    away(fleet, 2 * HOUR)

    check_books(fleet, within=cost_of(2 * POLL))


def test_a_worker_that_went_at_an_unknown_time_is_charged_for_the_whole_gap_as_an_estimate(fleet):
    fleet.run_job(MINUTE)
    fleet.kill_controller()
    fleet.wait(HOUR)
    fleet.world.vanish("w1")

    away(fleet, HOUR)
    fleet.wait(HOUR)

    total = fleet.ledger.bill().total
    assert (total.cost, total.estimated) == pytest.approx((cost_of(2 * HOUR),) * 2, abs=cost_of(2 * MINUTE))


@pytest.mark.parametrize("cloud_tells_its_start", [True, False])
def test_a_worker_that_came_in_a_gap_is_charged_from_its_start_or_else_its_first_job(fleet, cloud_tells_its_start):
    if not cloud_tells_its_start:
        as_listed = fleet.cloud._as_listed
        fleet.cloud._as_listed = lambda machine: replace(as_listed(machine), started_at=None)
    fleet.wait(MINUTE)
    fleet.kill_controller()
    fleet.wait(HOUR)
    fleet.world.join(fleet.cloud.create(SMALL))
    fleet.wait(10 * MINUTE)
    fleet.submit(20 * MINUTE, user="ada")

    away(fleet, HOUR)

    without_a_job = 50 * MINUTE if cloud_tells_its_start else 40 * MINUTE
    expected = {"ada": cost_of(20 * MINUTE), NO_JOB: cost_of(without_a_job)}
    assert fleet.ledger.costs_by("user") == pytest.approx(expected, abs=cost_of(2 * POLL))


def test_a_listing_that_omits_an_idle_worker_once_takes_nothing_off_the_bill(new_books):
    fleet = new_books(idle_timeout=HOUR)
    fleet.run_job(MINUTE, user="ada")
    for _ in range(10):
        fleet.wait(MINUTE)
        fleet.cloud.omits_once = {"w1"}
    fleet.wait(MINUTE)

    check_books(fleet, within=cost_of(POLL))


def test_a_new_price_counts_from_when_it_is_listed(fleet):
    fleet.run_job(DAY, user="ada")
    fleet.wait(HOUR)
    changed_at, fleet.cloud.listed_as["small"] = fleet.now, replace(SMALL, price=3 * SMALL.price)
    fleet.wait(HOUR)

    expected = cost_of(changed_at + 3 * (fleet.now - changed_at))
    assert fleet.ledger.bill().total.cost == pytest.approx(expected, abs=cost_of(4 * MINUTE))


@pytest.mark.parametrize(("days", "of_this_month"), [(2, 2), (28, 1)])
def test_a_gap_across_midnight_or_a_months_end_counts_only_its_own_part(fleet, days, of_this_month):
    """The world begins on the 5th of a month with 31 days."""
    fleet.run_job(40 * DAY, user="ada")
    fleet.kill_controller()
    fleet.suspend_controller(days * DAY + 2 * HOUR - fleet.now)

    away(fleet, 0)

    spending = fleet.journal.state.spending
    for spent in (spending, spending.users["ada"]):
        expected = cost_of(2 * HOUR), cost_of(of_this_month * DAY + 2 * HOUR)
        assert (spent.today, spent.this_month) == pytest.approx(expected, abs=cost_of(2 * MINUTE))
    assert fleet.ledger.bill().total.cost == pytest.approx(cost_of(fleet.now), abs=cost_of(MINUTE))


def test_a_spent_budget_still_holds_after_the_journal_is_lost(new_books):
    fleet = new_books(budget_per_day=cost_of(10 * MINUTE))
    fleet.run_job(15 * MINUTE, user="ada", account="lab")
    fleet.until(lambda: fleet.is_empty, within=HOUR)

    fleet.kill_controller()
    fleet.journal.state = State()
    fleet.submit(user="bob")
    fleet.run_controller()
    fleet.wait(5 * MINUTE)

    assert fleet.bought == ["small"]
    check_books(fleet, within=cost_of(2 * POLL))
    check_books(fleet, within=cost_of(2 * POLL), split="account")


def test_a_dry_run_books_nothing(fleet):
    fleet.run_job()
    fleet.kill_controller()
    booked = fleet.ledger.bill()

    fleet.run_controller(dry_run=True)
    fleet.wait(10 * MINUTE)

    assert fleet.ledger.bill() == booked


@pytest.mark.parametrize("seed", range(8))
def test_crashes_lose_nothing_and_count_nothing_twice_whichever_store_is_ahead(new_books, seed):
    fleet, chance = new_books(SMALL, LARGE, idle_timeout=3 * MINUTE), random.Random(seed)
    for _ in range(12):
        for _ in range(chance.randint(0, 3)):
            size = {"cpus": chance.choice([1, 2, 4, 12]), "gib": chance.choice([1, 6])}
            fleet.submit(chance.randint(MINUTE, 15 * MINUTE), user=chance.choice(["ada", "bob", "cyd"]), **size)
        fleet.wait(chance.randint(1, 4 * MINUTE))
        copy, fault = fleet.journal.state, chance.choice(["none", "ledger lags", "journal lags", "journal is lost"])
        fleet.ledger.is_written = fault != "ledger lags"
        fleet.wait(chance.randint(1, 5))
        fleet.kill_controller()
        fleet.journal.state = {"journal lags": copy, "journal is lost": State()}.get(fault, fleet.journal.state)
        fleet.ledger.is_written = True
        away(fleet, chance.randint(0, 10 * MINUTE))
    fleet.until(lambda: fleet.is_empty and not fleet.world.unfinished, within=2 * HOUR)

    bill, truth = fleet.ledger.bill(), sum(true_costs(fleet.world).values())
    assert bill.total.cost == pytest.approx(truth, rel=0.002)
    check_books(fleet, within=truth / 100)
    for split in Split:
        assert sum(fleet.ledger.costs_by(split).values()) == pytest.approx(bill.total.cost)


def test_a_cloud_whose_clock_is_behind_ours_does_not_make_a_worker_older_than_its_order(new_fleet):
    fleet = new_fleet(running=False)
    fleet.keep_books()
    fleet.clock_error = HOUR
    fleet.run_controller()
    fleet.wait(5 * MINUTE)

    fleet.leave_idle(1)
    fleet.until(lambda: fleet.is_empty)

    assert fleet.ledger.bill().total.cost == pytest.approx(sum(true_costs(fleet.world).values()), abs=cost_of(POLL))


def test_a_worker_that_is_taken_for_a_deleted_one_of_its_name_is_not_charged_for_the_time_between(fleet):
    fleet.leave_idle(1)
    for port in ("scheduler.forget", "playbook"):
        fleet.calls.fail(port, Unavailable("It refuses, so the deleted worker's node stays."))
    fleet.wait(30 * MINUTE)

    fleet.cloud.twins = [Worker("w1", SMALL.name, WorkerState.UNKNOWN)]
    fleet.wait(MINUTE)

    assert fleet.ledger.bill().total.cost < sum(true_costs(fleet.world).values()) + cost_of(4 * MINUTE)


def test_a_job_on_a_worker_that_joins_during_an_outage_of_its_cloud_is_charged(fleet):
    fleet.playbook = None
    fleet.restart_controller()
    fleet.submit(DAY, user="ada")
    fleet.until(lambda: fleet.workers)
    fleet.wait(15)
    fleet.calls.fail("provider.observe", Unavailable("The cloud is down."))
    fleet.wait(BOOT)
    fleet.world.join(fleet.world.machine("w1"))
    fleet.world.changed()

    fleet.wait(HOUR)

    assert fleet.ledger.costs_by("user")["ada"] == pytest.approx(cost_of(HOUR), abs=cost_of(MINUTE + POLL))


def test_a_worker_is_charged_until_its_ignored_delete_is_repeated_while_another_pool_is_down(new_two_pools):
    fleet = new_two_pools()
    fleet.keep_books()
    fleet.restart_controller()
    fleet.calls.fail("overflow.observe", Unavailable("The cloud is down."))
    fleet.wait(2 * MINUTE)
    fleet.own.undeletable.add("own1")
    fleet.leave_idle(1)
    fleet.until(lambda: fleet.calls["own.release"])
    fleet.wait(1)
    fleet.own.undeletable.clear()

    away(fleet, HOUR)

    assert fleet.ledger.bill().total.cost == pytest.approx(sum(true_costs(fleet.world).values()), rel=0.02)
