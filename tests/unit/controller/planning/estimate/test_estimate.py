import math
import random
from dataclasses import replace

import pytest

from controller.model.cluster import ON_DEMAND_FEATURE, Drain, FinishedJob, Hold
from controller.model.reasons import JobReason
from controller.model.resources import Features
from controller.model.units import DAY, HOUR
from controller.planning.estimate.basis import Likeness
from controller.planning.estimate.gathering import basis_of
from controller.planning.estimate.ranges import estimate
from controller.planning.inputs import PlanInput
from controller.policy import HistoryRules
from controller.state.history import History, RunTimes, learn_run_times
from controller.state.job_kinds import Kind, size_key
from controller.state.records import State
from controller.state.update import update_state
from tests.support.builders import FLAVORS, GPU, LARGE, NOW, SMALL, job, needs, node, rules, snapshot, worker

WHOLE = needs(4, 8)


def runs(seconds, name="align", size=WHOLE.size, user=""):
    finished = [FinishedJob("0", name, size, 0, 0, each, user) for each in seconds]
    return learn_run_times(History(), finished, HistoryRules())


HOURLY = runs([HOUR] * 200)


def align(*parts, **fields):
    return job(*parts or [WHOLE], name="align", **fields)


def basis(
    asked, learnt=HOURLY, *, beside=(), flavors=FLAVORS, nodes=(), workers=(), reason=JobReason.LAUNCHING, **policy
):
    seen, settings = snapshot([*beside, asked], flavors=flavors, nodes=nodes, workers=workers), rules(**policy)
    state = update_state(State(history=learnt), seen, None, (), settings, NOW)
    return basis_of(asked, reason, PlanInput.of(seen, state, settings, NOW))


def cost(*args, **fields):
    return estimate(basis(*args, **fields)).cost


def is_around(range, value, within=1.25):
    return value / within < range.low <= value <= range.high < value * within


def test_many_equal_runs_give_a_narrow_range_and_few_a_wide_one():
    few = cost(align(), runs([HOUR] * 3))

    assert is_around(cost(align()), SMALL.price)
    assert few.low < SMALL.price / 2 and few.high > SMALL.price * 2


def test_the_range_holds_most_later_runs_of_a_kind_with_a_long_tail():
    draw = random.Random(1).lognormvariate
    low, high = cost(align(), runs([draw(7, 1) for _ in range(300)]))

    assert 0.8 < sum(low <= SMALL.price * draw(7, 1) / HOUR <= high for _ in range(1000)) / 1000 < 0.92


def test_like_jobs_that_have_outrun_the_history_raise_the_range():
    running = [align(on="elsewhere", started_at=NOW - 10 * HOUR) for _ in range(50)]

    assert cost(align(), runs([60] * 20), beside=running).high > 10 * SMALL.price


def test_no_run_is_expected_to_outlast_the_time_limit():
    assert cost(align(time_limit=HOUR / 2)).high == pytest.approx(SMALL.price / 2)


def test_without_like_runs_only_the_time_limit_bounds_the_cost():
    assert cost(align(time_limit=DAY, copies=10), History()) == (0, 10 * 24 * SMALL.price)
    assert cost(align(), History()) == (0, math.inf)


@pytest.mark.parametrize(
    ("history", "likeness"),
    [
        (runs([HOUR] * 5), Likeness.KIND),
        (runs([HOUR] * 5, size=needs(2).size), Likeness.NAME),
        (runs([HOUR] * 5, name="sort"), Likeness.SIZE),
        (runs([HOUR] * 5, user="bob"), Likeness.NONE),
    ],
)
def test_the_most_alike_runs_of_the_same_user_count(history, likeness):
    assert basis(align(), history).like_runs.likeness is likeness


def test_runs_of_another_kind_give_a_wider_range():
    assert cost(align(), runs([HOUR] * 200, name="sort")).low < cost(align()).low / 10


def test_jobs_are_matched_by_size_alone_where_the_policy_says_so():
    finished = [FinishedJob("0", "sort", WHOLE.size, 0, 0, HOUR)] * 200
    history = learn_run_times(History(), finished, HistoryRules(match_by="size"))

    assert is_around(cost(align(), history, history={"match_by": "size"}), SMALL.price)


@pytest.mark.parametrize(
    "history",
    [
        History(by_name={"align": RunTimes(500, HOUR, 0)}),
        History(by_kind={Kind("", size_key(WHOLE.size), "align").key: RunTimes(500, HOUR, 0)}),
    ],
)
def test_a_mean_from_an_earlier_release_does_not_pass_for_many_equal_runs(history):
    assert basis(align(), history).like_runs.likeness is Likeness.MEAN_ONLY
    low, high = cost(align(), history)
    assert low < SMALL.price / 3 and 3 * SMALL.price < high < 10 * SMALL.price


def test_the_range_of_an_array_is_narrower_than_the_sum_of_its_tasks_ranges():
    history = runs([600, 1200, 2400, 4800] * 50)
    one, array = cost(align(), history), cost(align(copies=100), history)

    assert 100 * one.low < array.low < 100 * SMALL.price * 2250 / HOUR < array.high < 100 * one.high


def test_an_array_pays_for_the_few_long_runs_that_one_task_is_unlikely_to_meet():
    history = runs(([10] * 9 + [HOUR]) * 30)

    assert cost(align(), history).high < 0.01 * SMALL.price
    assert cost(align(copies=1000), history).high >= 0.9 * 100 * SMALL.price


def test_small_tasks_pay_for_a_share_if_there_are_enough_to_fill_a_worker():
    history = runs([HOUR] * 200, size=needs(1).size)

    assert cost(align(needs(1)), history).high >= SMALL.price
    assert is_around(cost(align(needs(1), copies=400), history), 100 * SMALL.price, within=1.4)


def test_the_last_worker_of_an_array_is_paid_for_in_full():
    assert cost(align(needs(2), copies=3, time_limit=HOUR), History(), flavors=[SMALL]) == (0, 2 * SMALL.price)


@pytest.mark.parametrize(
    ("asked", "own", "may_be_free"),
    [
        (WHOLE, node("own1"), True),
        (needs(8), node("own1"), False),
        (WHOLE, node("own1", drain=Drain.ADMIN), False),
        (WHOLE._replace(excluded_nodes=frozenset({"own1"})), node("own1"), False),
        (WHOLE._replace(named_nodes=frozenset({"w1"})), node("own1"), False),
    ],
)
def test_a_job_that_one_of_the_sites_own_nodes_could_hold_may_cost_nothing(asked, own, may_be_free):
    expected = estimate(basis(align(asked), nodes=[own, node("w1")], workers=[worker("w1")]))

    assert (expected.cost.low == 0, expected.per_hour.low == 0) == (may_be_free, may_be_free)
    assert expected.cost.high >= SMALL.price


@pytest.mark.parametrize("policy", [{"max_workers": 0}, {"users": {"ada": {"max_cost_per_hour": 1}}}])
def test_no_limit_keeps_a_job_off_the_sites_own_nodes(policy):
    assert estimate(basis(align(user="ada"), nodes=[node("own1")], **policy)).seconds


def test_every_node_of_every_part_is_paid_for():
    parts = WHOLE._replace(nodes=3), needs(8, 32, gpus=2)

    assert is_around(cost(align(*parts)), 3 * SMALL.price + GPU.price)


def test_a_named_node_costs_what_its_own_flavor_does():
    asked = align(WHOLE._replace(named_nodes=frozenset({"w1"})))

    (part,) = basis(asked, nodes=[node("w1", LARGE)], workers=[worker("w1", LARGE)]).parts

    assert (part.flavor, part.share) == ("large", 0.25)
    assert basis(asked, nodes=[node("w1", LARGE)]) is None


def test_a_flavor_that_is_sold_out_or_not_preferred_does_not_set_the_price():
    assert basis(align(), flavors=[replace(SMALL, available=0), LARGE]).parts[0].flavor == "large"
    assert basis(align(), preferred_flavor="large").parts[0].flavor == "large"


@pytest.mark.parametrize(
    ("asked", "on_spot"),
    [
        (align(), True),
        (align(restarts=2), False),
        (align(requeueable=False), False),
        (align(WHOLE._replace(constraint=(Features(frozenset({ON_DEMAND_FEATURE})),))), False),
    ],
)
def test_the_range_reaches_down_to_the_spot_price_for_a_job_that_may_use_it(asked, on_spot):
    low, high = cost(asked, flavors=[replace(SMALL, spot_price=SMALL.price / 4)])

    assert (low <= SMALL.price / 4) is on_spot
    assert high >= 0.95 * SMALL.price


def test_without_a_price_there_is_an_end_but_no_cost():
    expected = estimate(basis(align(), flavors=[replace(SMALL, price=None)]))

    assert (expected.cost, expected.per_hour) == (None, None)
    assert is_around(expected.seconds, HOUR + 210)


def test_a_free_flavor_costs_nothing_however_long_the_job_runs():
    assert cost(align(), History(), flavors=[replace(SMALL, price=0)]) == (0, 0)


def test_an_array_under_a_limit_ends_after_its_last_wave():
    expected = estimate(basis(align(copies=100), flavors=[SMALL], max_workers=10))

    assert is_around(expected.seconds, 10 * HOUR, within=1.3)


def test_only_jobs_that_come_first_are_ahead_and_a_held_job_comes_last():
    others = [align(priority=9), align(priority=5), align(priority=1), align(priority=9, hold=Hold.HELD)]

    def ahead(asked):
        return basis(asked, beside=others, flavors=[SMALL], max_workers=1).bottlenecks[0].jobs_ahead

    assert (ahead(align(priority=5)), ahead(align(hold=Hold.HELD))) == (2, 3)


def test_the_limit_of_an_account_counts_only_its_own_jobs():
    others = [align(account="lab", copies=3), align(account="other", copies=50)]

    (limit,) = basis(align(account="lab"), beside=others, accounts={"l*": {"max_cost_per_hour": 12}}).bottlenecks

    assert (limit.room, limit.jobs_ahead) == (2, 3)
    assert "policy.accounts.l*.max_cost_per_hour" in limit.detail


@pytest.mark.parametrize(
    ("workers", "reason", "room"),
    [(0.6, JobReason.HELD, 0), (0.6, JobReason.HAS_ROOM, 1), (1.9, JobReason.HELD, 4), (2, JobReason.HELD, 8)],
)
def test_an_hourly_limit_buys_only_whole_workers_but_may_pay_for_a_share_of_one_that_runs(workers, reason, room):
    users = {"ada": {"max_cost_per_hour": workers * SMALL.price}}

    (limit,) = basis(align(needs(1), user="ada", copies=9), flavors=[SMALL], reason=reason, users=users).bottlenecks

    assert limit.room == room


def test_a_job_that_a_limit_never_lets_start_has_a_cost_but_no_end():
    expected = estimate(basis(align(), max_workers=0))

    assert expected.seconds is None and is_around(expected.cost, SMALL.price)


@pytest.mark.parametrize("policy", [{"budget_per_day": 100}, {"users": {"*": {"budget_per_month": 100}}}])
def test_there_is_no_latest_end_if_a_budget_may_run_out_first(policy):
    def latest(copies):
        return estimate(basis(align(user="ada", copies=copies), runs([HOUR] * 200, user="ada"), **policy)).seconds.high

    assert latest(10) < 2 * HOUR and latest(20) == math.inf
