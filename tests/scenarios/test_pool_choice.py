"""Which of two pools gets the work, and which gives it up first."""

from dataclasses import replace

import pytest

from controller.model.errors import LockedOut, OutcomeUnknown, Unavailable
from controller.model.events import Event
from controller.model.problems import Trouble
from controller.model.reasons import JobReason, NodeReason
from controller.model.requests import RequestKind
from controller.model.units import HOUR, MINUTE
from tests.support.builders import GPU, HIGHMEM, LARGE, PLAIN, SMALL, rules

MODES = ["speed", "balanced", "economy"]


@pytest.fixture
def new_fleet(new_two_pools):
    return new_two_pools


def priced(price, *flavors):
    return [replace(flavor, price=price) for flavor in flavors]


def pools_of(job):
    return [node.machine.name.rstrip("0123456789") for node in job.nodes]


def with_only_overflow_workers(fleet, jobs, **fields):
    """They are the older ones, and so those that this world's scheduler fills first."""
    fleet.calls.fail("own", Unavailable("The cloud is down."))
    running = fleet.run_jobs(jobs, **fields)
    fleet.calls.mend("own")
    fleet.until(lambda: not fleet.troubles())
    return running


@pytest.mark.parametrize("price", [0, 3])
def test_at_equal_prices_the_earlier_pool_wins_and_then_the_smallest_flavor(fleet, price):
    fleet.own.flavors = priced(price, replace(LARGE, name="a-large"), replace(SMALL, name="z-small"))
    fleet.overflow.flavors = priced(price, replace(SMALL, name="tiny", size=SMALL.size._replace(cpus=1)), LARGE)

    fleet.run_job(cpus=1)

    assert (fleet.workers, fleet.bought) == (["own1"], ["z-small"])


def test_at_equal_prices_a_larger_flavor_of_the_later_pool_waits_until_the_earlier_is_full(fleet):
    fleet.own.flavors, fleet.overflow.flavors = priced(3, SMALL), priced(3, LARGE)

    fleet.run_jobs(2)

    assert fleet.workers == ["own1", "own2"]


def test_the_later_pool_wins_if_it_is_cheaper(fleet):
    fleet.overflow.flavors = priced(0.5, SMALL)

    fleet.run_job()

    assert fleet.workers == ["overflow1"]


def test_a_pattern_with_a_slash_names_the_pool(fleet):
    prices = {"overflow/*": {"price": 0}, "o*": {"price": 9}}
    fleet.rules = rules(**PLAIN, flavors=prices, denied_flavors=["overflow/large"])
    fleet.own.flavors, fleet.overflow.flavors = priced(1, SMALL, LARGE), priced(5, SMALL, LARGE)
    fleet.restart_controller()

    small, large = fleet.run_job(), fleet.run_job(cpus=16)

    assert (pools_of(small), pools_of(large), fleet.plan.cost_per_hour) == (["overflow"], ["own"], 0 + 1)


def test_an_operator_can_name_the_pool_of_a_flavor(new_fleet):
    fleet = new_fleet(min_workers=1, spare_flavor="overflow/small")
    fleet.until(lambda: fleet.world.nodes)

    fleet.have(RequestKind.ADD, flavor="overflow/small", count=1)

    assert fleet.workers == ["overflow1", "overflow2"]


def test_a_flavor_without_a_price_is_reported_and_not_bought(fleet):
    fleet.own.flavors = priced(None, SMALL, LARGE)

    small, large = fleet.run_job(), fleet.submit(cpus=16)
    fleet.wait(5 * MINUTE)

    assert (pools_of(small), fleet.own.machines) == (["overflow"], [])
    assert (
        fleet.problem(Trouble.MISCONFIGURED).detail == "Pool own: Flavors without a price are not bought: small, large."
    )
    assert fleet.why(large).detail == "fits own/large, which has no price (`policy.flavors`)."


def test_a_free_high_memory_flavor_comes_before_a_paid_plain_one(fleet):
    fleet.own.flavors, fleet.overflow.flavors = priced(0, SMALL, HIGHMEM), priced(5, LARGE)

    assert pools_of(fleet.run_job(gib=40)) == ["own"]


def test_a_pool_of_gpus_takes_no_plain_jobs_that_the_other_cannot_hold(fleet):
    fleet.overflow.flavors = [GPU]
    fleet.run_jobs(2)

    job = fleet.submit()
    fleet.wait(20 * MINUTE)

    assert fleet.overflow.machines == []
    assert fleet.why(job).detail.endswith("but the quota of the pool own is used up.")


@pytest.mark.parametrize("call", ["own.observe", "own.launch"])
def test_a_lost_reply_or_two_send_no_job_to_the_dearer_pool(fleet, call):
    fleet.wait(MINUTE)
    fleet.calls.fail(call, Unavailable("Slow down."), times=2)
    fleet.wait(10)

    assert pools_of(fleet.run_job()) == ["own"]


def test_nothing_is_launched_in_a_pool_while_jobs_wait_for_it_to_be_read_again(fleet):
    fleet.wait(MINUTE)
    fleet.calls.fail("own.observe", Unavailable("The cloud is down."))
    fleet.until(fleet.troubles)

    fleet.submit()
    fleet.wait(30)

    assert fleet.bought == []


def test_no_job_waits_for_a_pool_that_is_locked_out(fleet):
    fleet.wait(MINUTE)
    fleet.calls.fail("own", LockedOut("The credential has expired."))
    fleet.submit()

    fleet.until(lambda: fleet.overflow.machines, within=15)


def test_a_job_of_several_nodes_gets_them_from_one_pool(fleet):
    wide = fleet.run_job(nodes=3)
    narrow = fleet.run_job(nodes=2)

    assert (pools_of(wide), pools_of(narrow), len(fleet.bought)) == (["overflow"] * 3, ["own"] * 2, 5)


def test_a_job_of_several_nodes_that_no_one_pool_can_hold_buys_nothing(fleet):
    fleet.overflow.most = 2

    job = fleet.submit(nodes=3)
    fleet.wait(20 * MINUTE)

    assert (fleet.why(job).reason, fleet.bought) == (JobReason.QUOTA, [])


def test_a_job_of_several_nodes_goes_to_the_other_pool_when_the_first_is_sold_out(fleet):
    fleet.own.sold_out = {"small"}

    assert pools_of(fleet.run_job(nodes=2)) == ["overflow"] * 2


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("own_price", [0, 1])
def test_a_trickle_of_jobs_moves_to_the_cheaper_pool_against_the_schedulers_choice(new_fleet, mode, own_price):
    fleet = new_fleet(mode=mode, idle_timeout=5 * MINUTE)
    fleet.own.flavors = priced(own_price, SMALL)
    with_only_overflow_workers(fleet, 1, runtime=10 * MINUTE, cpus=1)

    for _ in range(20):
        last = fleet.submit(10 * MINUTE, cpus=1)
        fleet.wait(4 * MINUTE)

    assert (pools_of(last), fleet.workers) == (["own"], ["own1"])
    assert fleet.logged(Event.WORKER_DRAINING, reason=NodeReason.DEARER_POOL)


def test_a_dearer_worker_stays_open_while_the_cheaper_pool_is_full(fleet):
    fleet.run_jobs(2)

    fleet.run_job(cpus=1)
    fleet.wait(5 * MINUTE)

    assert (fleet.row("overflow1").reason, fleet.calls["scheduler.drain"]) == (NodeReason.BUSY, [])


def test_a_closed_worker_takes_what_the_cheaper_pool_cannot_before_another_is_bought(fleet):
    with_only_overflow_workers(fleet, 1, cpus=1)
    fleet.until(lambda: fleet.world.nodes["overflow1"].drain)

    fleet.run_jobs(2 * 4 + 3, cpus=1)

    assert fleet.workers == ["overflow1", "own1", "own2"]


def test_the_minimum_is_kept_in_the_cheaper_pool_although_the_dearer_has_the_last_job(new_fleet):
    fleet = new_fleet(min_workers=1)
    fleet.run_jobs(2, 10 * MINUTE)
    fleet.run_job(HOUR)

    fleet.wait(2 * HOUR)

    assert len(fleet.workers) == len(fleet.own.machines) == 1


def test_a_pool_whose_limit_is_0_empties_although_work_goes_on(fleet):
    first = fleet.run_job(10 * MINUTE, cpus=1)
    fleet.limits["own"] = {"max_workers": 0}
    fleet.restart_controller()

    for _ in range(10):
        fleet.submit(10 * MINUTE, cpus=1)
        fleet.wait(4 * MINUTE)

    assert (fleet.workers, first.runs, first.completed) == (["overflow1"], 1, True)


def test_a_launch_that_is_cut_short_sends_no_job_to_the_dearer_pool(fleet):
    fleet.own.most, fleet.own.most_per_launch = None, 3

    fleet.run_jobs(10)

    assert (len(fleet.own.machines), fleet.overflow.machines) == (10, [])


def test_a_job_moves_on_after_one_launch_that_got_no_answer_and_brought_nothing(fleet):
    fleet.calls.fail("own.launch", OutcomeUnknown("The call timed out."))
    fleet.calls.delay_replies("own.launch", MINUTE)
    job = fleet.submit()

    fleet.until(lambda: job.runs, within=5 * MINUTE)

    assert len(fleet.calls["own.launch"]) == 1


@pytest.mark.parametrize("has_one_already", [False, True])
def test_idle_workers_of_one_pool_do_not_join_a_job_whose_nodes_the_other_is_booting(new_fleet, has_one_already):
    fleet = new_fleet(idle_timeout=HOUR)
    fleet.leave_idle(2 + has_one_already)
    fleet.wait(MINUTE)
    fleet.overflow.boot_seconds += [30, 90, 150]

    job = fleet.run_job(nodes=3)

    assert (pools_of(job), len(fleet.bought)) == (["overflow"] * 3, 5)
    fleet.until(lambda: not any(node.drain for node in fleet.world.nodes.values()), within=MINUTE)


@pytest.mark.parametrize(
    ("own", "settings", "job"),
    [
        (priced(8, LARGE), {"spare_workers": 1}, {}),
        (priced(4, SMALL), {}, {}),
        (priced(1, SMALL), {"preferred_flavor": "overflow/small"}, {}),
        (priced(1, SMALL), {}, {"nodes": 3}),
    ],
    ids=["cheaper only for its size", "hardly cheaper", "not preferred", "too small for the job"],
)
def test_a_worker_is_not_closed_for_a_pool_that_would_not_get_its_next_job(new_fleet, own, settings, job):
    fleet = new_fleet(**settings)
    fleet.own.flavors = own
    with_only_overflow_workers(fleet, 1, cpus=1, **job)
    before = len(fleet.calls["scheduler.drain"])

    for _ in range(10):
        fleet.submit(3 * MINUTE, cpus=1, **job)
        fleet.wait(2 * MINUTE)

    assert (len(fleet.calls["scheduler.drain"]), fleet.own.machines) == (before, [])
