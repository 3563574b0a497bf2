"""The choice between spot and on-demand, and what follows an interruption."""

from dataclasses import replace

import pytest

from controller.model.cloud import Market
from controller.model.cluster import ON_DEMAND_FEATURE, Hold
from controller.model.events import Event
from controller.model.problems import Trouble
from controller.model.reasons import JobReason, NodeReason
from controller.model.resources import Features
from controller.model.status import FleetStatus
from controller.model.units import DAY, HOUR, MINUTE
from tests.support.builders import PLAIN, SMALL, flavor, job, needs, plan_for, rules, snapshot, verdict_of

EITHER = replace(SMALL, spot_price=0.4 * SMALL.price)


def markets(fleet):
    machines = sorted((*fleet.world.deleted, *fleet.world.machines), key=lambda machine: machine.created_at)
    return ["spot" if machine.spot else "on_demand" for machine in machines]


def interrupt(fleet, running, **how):
    fleet.world.interrupt(running.nodes[0].machine.name, **how)


@pytest.mark.parametrize("forecast", [False, True])
@pytest.mark.parametrize(
    ("asked", "market"),
    [
        ({}, "spot"),
        ({"time_limit_s": 60 * DAY}, "on_demand"),
        ({"time_limit_s": 10 * DAY}, "spot"),
        ({"time_limit_s": 10 * DAY, "nodes": 8}, "on_demand"),
        ({"requeueable": False}, "on_demand"),
    ],
)
def test_spot_is_bought_unless_the_work_at_risk_outweighs_its_price(new_fleet, asked, market, forecast):
    fleet = new_fleet(EITHER, forecast=forecast)

    fleet.run_job(**asked)

    assert set(markets(fleet)) == {market}
    assert {each["market"] for each in fleet.logged(Event.LAUNCH_REQUESTED)} == {market}


def test_the_policys_price_is_the_on_demand_one_and_a_worker_counts_at_the_present_spot_price(new_fleet):
    fleet = new_fleet(EITHER, running=False)
    fleet.rules = rules(**PLAIN, flavors={"small": {"price": 10}})
    fleet.run_controller()
    fleet.run_job()
    assert fleet.plan.cost_per_hour == EITHER.spot_price

    fleet.cloud.spot_prices["small"] = 11
    fleet.wait(15)
    fleet.run_job()

    assert (markets(fleet), fleet.plan.cost_per_hour) == (["spot", "on_demand"], 21)


def test_a_larger_flavor_is_bought_if_it_is_cheaper_on_spot(new_fleet):
    fleet = new_fleet(SMALL, flavor("bargain", 4, 16, price=2 * SMALL.price, spot_price=SMALL.price / 2))

    fleet.run_job()

    assert (fleet.bought, markets(fleet)) == (["bargain"], ["spot"])


def test_a_job_that_was_interrupted_twice_gets_an_on_demand_worker(new_fleet):
    fleet = new_fleet(EITHER, fleet={"protected_after": 1})
    unlucky = fleet.run_job()

    for run in (2, 3):
        interrupt(fleet, unlucky)
        fleet.until(lambda: unlucky.runs == run, within=70)  # noqa: B023
    fleet.wait(MINUTE)

    assert (markets(fleet), fleet.workers, fleet.status) == (["spot", "spot", "on_demand"], ["w3"], FleetStatus.RUNNING)


def test_a_worker_under_notice_is_drained_and_replaced_before_it_goes(new_fleet):
    fleet = new_fleet(EITHER, idle_timeout=0)
    short, long = fleet.submit(MINUTE, cpus=1), fleet.submit(cpus=3)
    fleet.until(lambda: long.runs)

    interrupt(fleet, long, notice=True)
    fleet.wait(11)
    assert (fleet.row("w1").reason, fleet.workers) == (NodeReason.INTERRUPTED, ["w1", "w2"])
    assert fleet.world.nodes["w1"].drain
    fleet.restart_controller()
    fleet.until(lambda: long.runs == 2, within=110)
    fleet.until(lambda: fleet.workers == ["w2"], within=30)

    assert (len(fleet.bought), short.completed, short.runs) == (2, True, 1)
    assert [each["worker"] for each in fleet.logged(Event.WORKER_INTERRUPTED)] == ["w1"]
    assert not fleet.logged(Event.JOB_EVICTED)
    assert not fleet.logged(Event.PROBLEM_FOUND)


def test_frequent_interruptions_send_long_jobs_to_on_demand_until_they_are_forgotten(new_fleet):
    fleet = new_fleet(EITHER)
    for each in fleet.run_jobs(30, 5 * MINUTE):
        interrupt(fleet, each)
    fleet.until(lambda: fleet.is_empty, within=15 * MINUTE)
    fleet.restart_controller()

    def market_for(**asked):
        fleet.run_job(MINUTE, **asked)
        fleet.until(lambda: fleet.is_empty)
        return markets(fleet)[-1]

    assert market_for(user="ada", time_limit_s=2 * DAY) == "on_demand"
    assert market_for(user="bob", time_limit_s=HOUR) == "spot"
    fleet.suspend_controller(60 * DAY)
    assert market_for(user="eve", time_limit_s=2 * DAY) == "spot"


def test_a_flavor_that_is_sold_out_on_spot_is_bought_on_demand_at_once(new_fleet):
    fleet = new_fleet(EITHER)
    fleet.cloud.refused_on_spot.add("small")

    jobs = fleet.run_jobs(3)
    assert (markets(fleet), max(each.started_at for each in jobs) < MINUTE) == (["on_demand"] * 3, True)

    fleet.cloud.refused_on_spot.clear()
    fleet.wait(MINUTE)
    fleet.run_job()
    assert markets(fleet)[-1] == "spot"


def test_a_job_that_asks_for_the_feature_buys_no_spot_worker_even_if_a_placeholder_has_it():
    careful = job(needs(constraint=(Features(frozenset({ON_DEMAND_FEATURE})),)))

    def plan_with(offered):
        seen = snapshot([careful], flavors=[offered])
        view = replace(seen.cluster.view, new_node_features=frozenset({ON_DEMAND_FEATURE}))
        return plan_for(replace(seen, cluster=replace(seen.cluster, view=view)))

    assert [str(action) for action in plan_with(EITHER).actions] == ["launch 1 x small"]
    assert verdict_of(plan_with(replace(SMALL, market=Market.SPOT)), careful.id).reason is JobReason.NO_FLAVOR


@pytest.mark.parametrize(
    ("flavors", "bought"),
    [
        ([EITHER, replace(SMALL, name="own", price=0)], ["launch 1 x own"]),
        ([replace(SMALL, lacks_spot_price=True)], ["launch 1 x small"]),
        ([SMALL], []),
    ],
)
def test_in_a_fleet_with_spot_every_flavor_that_is_bought_on_demand_has_the_feature(flavors, bought):
    careful = job(needs(constraint=(Features(frozenset({ON_DEMAND_FEATURE})),)))

    assert [str(action) for action in plan_for(snapshot([careful], flavors=flavors)).actions] == bought


@pytest.mark.parametrize(("deferred_for", "workers"), [(2 * MINUTE, ["w1"]), (DAY, [])])
def test_a_replacement_stays_while_the_scheduler_defers_the_requeued_job(new_fleet, deferred_for, workers):
    fleet = new_fleet(EITHER, idle_timeout=20)
    fleet.leave_idle(1)

    requeued = job(hold=Hold.DEFERRED, restarts=1, submitted_at=fleet.clock() + deferred_for)
    fleet.scheduler.extra_jobs = (requeued,)
    fleet.wait(4 * MINUTE)

    assert (fleet.workers, verdict_of(fleet.plan, requeued.id).reason) == (workers, JobReason.DEFERRED)
    assert not fleet.problem(Trouble.JOBS_NOT_STARTING)


def test_a_job_is_requeued_as_soon_as_its_reclaimed_worker_is_off_and_silent(new_fleet):
    fleet = new_fleet(EITHER)
    stranded = fleet.run_job()

    fleet.cloud.reclaimed.add("w1")
    fleet.world.power_off("w1")

    fleet.until(lambda: stranded.runs == 2, within=70)
    assert (len(fleet.bought), fleet.logged(Event.WORKER_FAILED)) == (2, [])


def test_a_restart_on_demand_stays_within_the_users_limit(new_fleet):
    fleet = new_fleet(EITHER, users={"ada": {"max_cost_per_hour": SMALL.price}}, idle_timeout=0)
    unlucky, _ = fleet.submit(DAY, user="ada"), fleet.submit(DAY, user="ada")
    fleet.until(lambda: unlucky.runs)

    for _ in range(2):
        interrupt(fleet, unlucky, notice=True)
        fleet.wait(5 * MINUTE)
        assert fleet.plan.cost_per_hour <= SMALL.price


def test_jobs_that_are_cheaper_on_spot_do_not_enlarge_an_on_demand_worker(new_fleet):
    fleet = new_fleet(EITHER, flavor("double", 8, 16, price=1.9 * SMALL.price, spot_price=0.8 * SMALL.price))
    jobs = fleet.submit(requeueable=False), fleet.submit()

    fleet.until(lambda: all(each.runs for each in jobs))

    assert (fleet.bought, markets(fleet)) == (["small", "small"], ["on_demand", "spot"])


def test_an_on_demand_worker_takes_only_jobs_that_need_it_or_should_end_in_time(new_fleet):
    fleet = new_fleet(EITHER, forecast=True)
    fleet.run_job(cpus=1, name="fragile", requeueable=False, time_limit_s=10 * HOUR)

    short = fleet.run_job(5 * MINUTE, cpus=1, name="short", time_limit_s=10 * MINUTE)
    also_fragile = fleet.run_job(cpus=1, name="other", requeueable=False)
    long = fleet.run_job(DAY, cpus=1, name="long", time_limit_s=2 * DAY)

    assert [each.nodes[0].machine.spot for each in (short, also_fragile, long)] == [False, False, True]
