from dataclasses import replace

import pytest

from controller.model.actions import Delete, DrainNodes, Evict
from controller.model.cloud import WorkerState
from controller.model.problems import Problem, Trouble
from controller.model.reasons import JobReason
from controller.model.units import HOUR
from controller.state.records import PendingLaunch
from tests.support.builders import (
    GPU,
    LARGE,
    NOW,
    SMALL,
    job,
    launches,
    needs,
    node,
    plain_plan,
    plan_for,
    snapshot,
    state_of,
    verdict_of,
    with_pool,
    worker,
)

ROOM_FOR_FIVE = [
    {"max_workers": 5},
    {"max_cost_per_hour": 5.9 * SMALL.price},
    {"max_memory_gib": 47},
    {"flavors": {"small": {"max_workers": 5}}},
]


@pytest.mark.parametrize("limit", ROOM_FOR_FIVE)
def test_a_limit_counts_the_workers_on_their_way_and_is_named(limit):
    ordered = PendingLaunch("token", "small", 1, 1, NOW, NOW + HOUR, accepted=True)
    workers = [worker("w1"), worker("w2", state=WorkerState.BOOTING)]
    state = with_pool(state_of(workers), pending_launches=(ordered,))

    plan = plain_plan([job(needs(4), copies=9, id="7")], flavors=[SMALL], workers=workers, state=state, policy=limit)

    assert (launches(plan), verdict_of(plan, "7").reason) == ({"small": 2}, JobReason.LIMIT)
    assert f"policy.{next(iter(limit))}" in verdict_of(plan, "7").detail


@pytest.mark.parametrize("limit", ["max_workers", "max_cost_per_hour", "max_memory_gib", "budget_per_day"])
def test_a_limit_that_is_exceeded_already_ends_no_job(limit):
    running = job(needs(4), on="w1")

    plan = plain_plan([running, job()], nodes=[node("w1", running=[running])], workers=[worker("w1")], **{limit: 0})

    assert not (launches(plan) or plan.actions_of(DrainNodes | Evict | Delete))


def test_the_flavors_counts_come_out_of_one_quota():
    flavors = [replace(SMALL, available=8), replace(LARGE, available=2)]

    plan = plain_plan([job(needs(16), priority=2), job(needs(4), copies=50)], flavors=flavors)

    assert 4 * launches(plan).get("small", 0) + 16 * launches(plan)["large"] == 32


@pytest.mark.parametrize(
    ("policy", "bought"),
    [
        ({"allowed_flavors": ["l*"]}, "large"),
        ({"denied_flavors": ["small"]}, "large"),
        ({"require_scratch": True}, "large"),
        ({"gpu_flavors": "only"}, "gpu"),
        ({"flavors": {"small": {"max_workers": 0}}}, "large"),
        ({"flavors": {"small": {"price": 1000}}}, "large"),
    ],
)
def test_the_policy_narrows_the_choice_of_flavors(policy, bought):
    assert launches(plain_plan([job()], flavors=[SMALL, LARGE, GPU], policy=policy)) == {bought: 1}


@pytest.mark.parametrize("limit", ["max_cost_per_hour", "budget_per_day", "budget_per_month"])
def test_a_limit_on_cost_without_prices_is_an_error_until_the_settings_give_them(limit):
    scene = {"jobs": [job()], "flavors": [replace(SMALL, price=None)], limit: 100}

    plan = plain_plan(**scene)

    assert (launches(plan), [problem.trouble for problem in plan.problems]) == ({}, [Trouble.MISCONFIGURED])
    assert launches(plain_plan(**scene, policy={"flavors": {"small": {"price": 1}}})) == {"small": 1}


def test_a_limit_on_cost_counts_a_worker_of_a_flavor_that_the_cloud_has_stopped_listing():
    workers = [worker("w1", LARGE, WorkerState.BOOTING)]

    plan = plain_plan(
        [job(needs(4), copies=9)],
        flavors=[SMALL],
        workers=workers,
        state=state_of(workers),
        max_cost_per_hour=LARGE.price + SMALL.price,
    )

    assert launches(plan) == {"small": 1}


def test_no_room_is_made_while_the_limit_still_allows_workers_for_the_job():
    idle = {"nodes": [node("w1")], "workers": [worker("w1")], "keep_added": 0}

    plan = plain_plan([job(needs(16), copies=9)], flavors=[SMALL, LARGE], max_workers=4, **idle)

    assert (launches(plan), plan.actions_of(DrainNodes)) == ({"large": 3}, [])


def test_nothing_is_launched_while_no_inventory_can_be_made_and_the_remedy_is_told():
    problem = Problem(Trouble.VERSION_REFUSED, "inventory", "The portal refuses version 1.", "Set it to 2.")
    seen = snapshot([job(id="7")])
    cloud = seen.clouds["default"]
    seen = replace(seen, clouds={"default": replace(cloud, view=replace(cloud.view, inventory_problem=problem))})

    plan = plan_for(seen)

    assert (launches(plan), plan.problems) == ({}, (replace(problem, blocks_jobs=True, pool="default"),))
    assert verdict_of(plan, "7").detail.endswith("could not join. The portal refuses version 1.")
