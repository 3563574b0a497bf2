"""What holds for every plan with two pools: the random cases of `test_planner.py`, with their flavors dealt out."""

from dataclasses import replace
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from controller.model.actions import Launch
from controller.model.cloud import CloudView, Quota
from controller.model.cluster import ClusterView
from controller.model.pools import PoolSpec
from controller.model.reasons import JobReason
from controller.model.snapshot import Reading, Snapshot
from tests.support.builders import GPU, LARGE, NOW, flavor, job, needs, plan_and_claim, plan_for, rules
from tests.unit.controller.planning.test_planner import SERVED, any_case, quickly, with_malleable_jobs

pytestmark = pytest.mark.parametrize("mode", ["speed", "balanced", "economy"])
seeds = st.integers(0, 2**32)


def seen_in(clouds, jobs, nodes=()):
    readings = {name: Reading(view, NOW, 0) for name, view in clouds.items()}
    return Snapshot(
        Reading(ClusterView(tuple(jobs), tuple(nodes)), NOW, 0), readings, dict.fromkeys(clouds, PoolSpec())
    )


def in_two_pools(seed, *, limited=True):
    """Returns the case and its snapshot. A flavor is in one pool or both, and its workers in the first that has it."""
    pick = Random(seed).choice
    case = pick([lambda case: case, with_malleable_jobs])(any_case(pick, limited))
    homes = {each.name: pick(["a", "b", "ab"]) for each in case.flavors}
    clouds = {}
    for pool, factor, cpus in (("a", pick([0, 0.3, 1]), case.quota_cpus), ("b", 1, None)):
        flavors = tuple(replace(each, price=each.price * factor) for each in case.flavors if pool in homes[each.name])
        workers = tuple(each for each in case.workers if homes[each.flavor][0] == pool)
        clouds[pool] = CloudView(workers, flavors, quota=Quota(cpus=cpus))
    return case, seen_in(clouds, case.jobs, case.nodes)


def launched(planned):
    return {f"{launch.pool}/{launch.flavor}": launch.count for launch in planned.actions_of(Launch)}


@quickly
@given(seeds)
def test_once_its_launches_are_under_way_the_same_queue_launches_nothing_more(mode, seed):
    case, seen = in_two_pools(seed)

    _, state = plan_and_claim(seen, rules(mode, **case.policy))

    assert launched(plan_for(seen, rules(mode, **case.policy), state=state)) == {}


@quickly
@given(seeds)
def test_the_quota_binds_its_own_pool_and_the_policys_limit_both(mode, seed):
    case, seen = in_two_pools(seed)
    cpus = {each.name: each.size.cpus for each in case.flavors}

    bought = plan_for(seen, rules(mode, **case.policy)).actions_of(Launch)

    if case.quota_cpus is not None:
        assert sum(cpus[each.flavor] * each.count for each in bought if each.pool == "a") <= case.quota_cpus
    if bought and "max_workers" in case.policy:
        assert len(case.workers) + sum(each.count for each in bought) <= case.policy["max_workers"]


@quickly
@given(seeds)
def test_a_lone_job_buys_in_one_pool_and_gets_room_if_one_pool_can_run_it(mode, seed):
    case, seen = in_two_pools(seed, limited=False)
    alone = case.jobs[0]._replace(copies=1, hold=None)
    clouds = {name: replace(cloud.view, workers=()) for name, cloud in seen.clouds.items()}

    planned = plan_for(seen_in(clouds, [alone]), rules(mode, **case.policy))

    assert len({launch.pool for launch in planned.actions_of(Launch)}) <= 1
    can_run = any(all(any(case.suits(of, part) for of in c.flavors) for part in alone.needs) for c in clouds.values())
    assert planned.jobs[0].reason in SERVED or not can_run


@pytest.mark.parametrize(("free_cpus", "bought"), [(64, {"own/eight": 4}), (24, {"overflow/wide": 1})])
def test_tasks_are_split_over_the_cheap_pools_small_workers_before_one_dear_one_is_bought(mode, free_cpus, bought):
    own = CloudView(flavors=(flavor("eight", 8, 16, price=1),), quota=Quota(cpus=free_cpus))
    overflow = CloudView(flavors=(flavor("wide", 32, 64),))
    tasks = job(needs(32, tasks=32, total_tasks=32, max_nodes=None))

    assert launched(plan_for(seen_in({"own": own, "overflow": overflow}, [tasks]), rules(mode))) == bought


def test_a_job_whose_parts_fit_only_different_pools_is_told_so(mode):
    clouds = {"own": CloudView(flavors=(LARGE,)), "overflow": CloudView(flavors=(GPU,))}

    planned = plan_for(seen_in(clouds, [job(needs(16), needs(gpus=1))]), rules(mode))

    assert (launched(planned), planned.jobs[0].reason) == ({}, JobReason.NO_FLAVOR)
