from datetime import UTC, datetime

import pytest

from controller.model.cloud import WorkerState
from controller.model.reasons import NodeReason
from tests.support.builders import (
    GPU,
    LARGE,
    SMALL,
    job,
    launches,
    needs,
    node,
    plain_plan,
    plan_and_claim,
    plan_for,
    row_of,
    rules,
    snapshot,
    worker,
)

AT_ONCE = {"keep_added": 0, "idle_timeout": 0}


@pytest.mark.parametrize(
    ("policy", "bought"),
    [
        ({"min_workers": 3}, {"small": 3}),
        ({"spare_workers": 2}, {"small": 3}),
        ({"min_workers": 2, "spare_workers": 1}, {"small": 2}),
        ({"spare_workers": 1, "spare_flavor": "large"}, {"small": 1, "large": 1}),
        ({"min_workers": 5, "max_workers": 2}, {"small": 2}),
    ],
)
def test_a_worker_for_a_job_counts_toward_the_minimum_but_is_no_spare(policy, bought):
    assert launches(plain_plan([job(needs(4))], **policy)) == bought


def test_a_spare_on_its_way_is_not_bought_again_because_a_job_could_use_it():
    jobs, with_rules = [job(needs(12)), job(needs(2))], rules(spare_workers=1)
    first, state = plan_and_claim(snapshot(jobs), with_rules)
    booting = [worker(of.name, of, WorkerState.BOOTING) for of in (SMALL, LARGE)]

    assert launches(first) == {"small": 1, "large": 1}
    assert launches(plan_for(snapshot(jobs, workers=booting), with_rules, state=state)) == {}


@pytest.mark.parametrize(("key", "reason"), [("min_workers", NodeReason.MINIMUM), ("spare_workers", NodeReason.SPARE)])
def test_of_idle_workers_the_cheapest_is_kept(key, reason):
    nodes, workers = [node("w1", LARGE), node("w2")], [worker("w1", LARGE), worker("w2")]

    plan = plain_plan(nodes=nodes, workers=workers, **AT_ONCE, **{key: 1})

    assert [row.reason for row in plan.nodes] == [NodeReason.UNNEEDED, reason]


@pytest.mark.parametrize("key", ["min_workers", "spare_workers"])
def test_an_idle_gpu_worker_is_not_kept_for_good_in_place_of_a_cheap_spare(key):
    plan = plain_plan(nodes=[node("w1", GPU)], workers=[worker("w1", GPU)], spare_flavor="small", **AT_ONCE, **{key: 1})

    assert launches(plan) == {"small": 1} or row_of(plan, "w1").reason is NodeReason.UNNEEDED


@pytest.mark.parametrize(
    ("day_and_hour", "workers"),
    [((5, 6), 1), ((5, 7), 3), ((5, 16), 3), ((5, 17), 1), ((6, 7), 1), ((9, 21), 0), ((10, 4), 0), ((10, 21), 1)],
)
def test_the_schedule_goes_by_local_day_and_hour(day_and_hour, workers):
    schedule = [
        {"days": ["Monday"], "hours": "08:00-18:00", "spare_workers": 3},
        {"days": ["fri"], "hours": "22:00-06:00", "min_workers": 0},
    ]
    now = datetime(2026, 1, *day_and_hour, tzinfo=UTC).timestamp()

    plan = plain_plan(now=now, min_workers=1, schedule=schedule, timezone="Europe/Berlin")

    assert launches(plan).get("small", 0) == workers


@pytest.mark.parametrize(("hours", "due"), [("09:12-18:00", 12), ("22:00-09:07", 7), ("09:05-10:00", 30)])
def test_a_pass_is_due_when_a_period_begins_or_ends_and_whenever_the_clocks_may_change(hours, due):
    now = datetime(2026, 1, 5, 8, 5, 20, tzinfo=UTC)

    plan = plain_plan(now=now.timestamp(), schedule=[{"hours": hours, "min_workers": 0}], timezone="Europe/Berlin")

    assert plan.next_deadline == now.replace(minute=due, second=0).timestamp()
