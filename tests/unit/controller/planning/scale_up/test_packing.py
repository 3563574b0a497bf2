from dataclasses import replace

import pytest

from controller.model.actions import ResumeNodes
from controller.model.cloud import WorkerState
from controller.model.cluster import Drain
from controller.model.reasons import JobReason
from tests.support.builders import (
    FLAVORS,
    GPU,
    HIGHMEM,
    LARGE,
    SMALL,
    flavor,
    job,
    launches,
    needs,
    node,
    plain_plan,
    plan_and_claim,
    plan_for,
    rules,
    snapshot,
    sold_out,
    verdict_of,
    worker,
)


def test_several_jobs_share_a_worker():
    assert launches(plain_plan([job(needs(cpus)) for cpus in (3, 3, 2, 2, 1, 1)], flavors=[SMALL])) == {"small": 3}


def test_the_cheapest_mix_is_bought():
    flavors = [flavor("small", 4, 16, price=6), flavor("large", 16, 64, price=16)]

    assert launches(plain_plan([job(needs(4), copies=9)], flavors=flavors)) == {"large": 2, "small": 1}


def test_small_jobs_fill_the_room_that_a_large_one_leaves():
    assert launches(plain_plan([job(needs(2), copies=2), job(needs(12))])) == {"large": 1}


def test_without_prices_flavors_rank_by_size_and_the_cost_is_unknown():
    flavors = [replace(each, price=None) for each in reversed(FLAVORS)]

    plan = plain_plan([job(needs(4), copies=2)], flavors=flavors, nodes=[node("w1")], workers=[worker("w1")])

    assert (launches(plan), plan.cost_per_hour) == ({"small": 1}, None)


@pytest.mark.parametrize("special", [GPU, HIGHMEM])
def test_a_special_flavor_is_not_bought_for_a_plain_job_however_cheap_or_available(special):
    bargain = replace(special, price=0.1)

    assert launches(plain_plan([job()], flavors=[SMALL, bargain])) == {"small": 1}
    assert launches(plain_plan([job()], flavors=[sold_out(SMALL), bargain])) == {}


def test_free_room_comes_first_then_a_draining_worker_then_one_on_its_way_then_a_new_one():
    jobs = [job(needs(4), id=str(n)) for n in range(4)]
    workers = [worker("booting", state=WorkerState.BOOTING), worker("draining"), worker("idle")]

    plan = plain_plan(jobs, flavors=[SMALL], workers=workers, nodes=[node("draining", drain=Drain.OURS), node("idle")])

    assert [verdict_of(plan, each.id).reason for each in jobs] == [
        JobReason.HAS_ROOM,
        JobReason.RESUMING,
        JobReason.WORKER_COMING,
        JobReason.LAUNCHING,
    ]
    assert plan.actions_of(ResumeNodes) == [ResumeNodes(("draining",))]


@pytest.mark.parametrize(("first", "bought"), [(needs(16), "large"), (needs(gpus=1), "gpu")])
def test_when_not_all_fit_priority_decides(first, bought):
    jobs = [job(needs(16, 200), priority=1), job(first, priority=2)]

    assert launches(plain_plan(jobs, max_workers=1)) == {bought: 1}


def test_under_a_limit_on_workers_a_long_queue_gets_the_large_ones():
    assert launches(plain_plan([job(needs(4), copies=100)], max_workers=2)) == {"large": 2}


@pytest.mark.parametrize("gang", [[needs(4, nodes=3)], [needs(4, nodes=2), needs(2)]])
def test_a_job_of_several_nodes_gets_all_its_workers_or_none_and_then_blocks_no_other(gang):
    flavors = [replace(SMALL, available=2)]

    plan = plain_plan([job(*gang, id="gang", priority=9), job(needs(4))], flavors=flavors)

    assert (launches(plan), verdict_of(plan, "gang").reason) == ({"small": 1}, JobReason.QUOTA)


def test_a_job_of_several_nodes_buys_only_those_that_it_lacks():
    workers = [worker("w1"), worker("w2", state=WorkerState.BOOTING)]

    assert launches(plain_plan([job(needs(4, nodes=3))], workers=workers, nodes=[node("w1")])) == {"small": 1}


def test_two_jobs_of_several_nodes_do_not_both_count_on_one_worker():
    jobs = [job(needs(2, 8, nodes=2), priority=2), job(needs(4, nodes=3))]

    plan = plain_plan(jobs, flavors=[SMALL], workers=[worker("w1", state=WorkerState.BOOTING)])

    assert launches(plan) == {"small": 4}


def test_a_job_of_several_nodes_may_take_them_from_several_flavors():
    flavors = [replace(SMALL, available=2), LARGE]

    assert launches(plain_plan([job(needs(4, nodes=3))], flavors=flavors)) == {"small": 2, "large": 1}


def test_the_preferred_flavor_is_bought_while_it_can_be_had():
    assert launches(plain_plan([job()], preferred_flavor="large")) == {"large": 1}
    assert launches(plain_plan([job()], preferred_flavor="large", flavors=[SMALL, sold_out(LARGE)])) == {"small": 1}


@pytest.mark.parametrize("preferred", [HIGHMEM, GPU])
def test_a_special_flavor_can_be_the_preferred_one(preferred):
    assert launches(plain_plan([job()], preferred_flavor=preferred.name)) == {preferred.name: 1}
    gone = [SMALL, sold_out(preferred)]
    assert launches(plain_plan([job()], preferred_flavor=preferred.name, flavors=gone)) == {"small": 1}


def test_a_gpu_job_falls_back_from_the_preferred_gpu_flavor():
    flavors = [SMALL, sold_out(GPU), flavor("dearer", 16, 64, gpus=4)]

    assert launches(plain_plan([job(needs(gpus=1))], preferred_flavor="gpu", flavors=flavors)) == {"dearer": 1}


@pytest.mark.parametrize(("limit", "bought"), [({}, {"large": 4}), ({"max_cost_per_hour": 20}, {"small": 2})])
def test_jobs_of_several_nodes_share_large_workers_if_that_is_cheaper(limit, bought):
    flavors = [SMALL, replace(LARGE, price=12)]

    assert launches(plain_plan([job(needs(4, nodes=2), copies=8)], flavors=flavors, **limit)) == bought


def test_workers_that_were_ordered_for_cancelled_gangs_serve_other_jobs():
    gangs = [job(needs(4, nodes=2)) for _ in range(3)]
    first, state = plan_and_claim(snapshot(gangs, flavors=[SMALL]), rules())

    second = plan_for(snapshot([gangs[-1], job(needs(4), copies=4)], flavors=[SMALL]), state=state)

    assert (launches(first), launches(second)) == ({"small": 6}, {})


@pytest.mark.parametrize("priority", [-5, 5])
def test_a_gang_that_the_limits_refuse_keeps_no_idle_node_from_another_job(priority):
    jobs = [job(needs(4, nodes=50)), job(needs(4), id="7", priority=priority)]

    plan = plain_plan(jobs, nodes=[node("w1")], workers=[worker("w1")], max_workers=5)

    assert (launches(plan), verdict_of(plan, "7").reason) == ({}, JobReason.HAS_ROOM)


def test_a_gang_too_wide_for_one_plan_gets_its_workers_from_two():
    seen = snapshot([job(needs(4, nodes=1200))], flavors=[SMALL])

    first, state = plan_and_claim(seen, rules())

    assert (launches(first), launches(plan_for(seen, state=state))) == ({"small": 1000}, {"small": 200})


@pytest.mark.parametrize("limit", [{}, {"max_workers": 2}])
def test_jobs_keep_the_workers_that_were_bought_for_them_where_a_new_packing_would_not_fit(limit):
    flavors = [flavor("wide", 8, 8), flavor("roomy", 7, 28)]
    jobs = [job(needs(2, 27), id="1"), job(needs(5, 1), id="2"), job(needs(4, 4), id="3", copies=2)]
    seen, with_rules = snapshot(jobs, flavors=flavors), rules(**limit)
    first, state = plan_and_claim(seen, with_rules)
    booting = [worker(of.name, of, WorkerState.BOOTING) for of in flavors]

    second = plan_for(seen, with_rules, state=state)
    without_purposes = plan_for(snapshot(jobs, workers=booting, flavors=flavors), with_rules)

    assert launches(first) == {"wide": 1, "roomy": 1}
    assert {verdict.reason for verdict in second.jobs} == {JobReason.WORKER_COMING}
    assert verdict_of(without_purposes, "3").reason is not JobReason.WORKER_COMING


def test_a_plain_gang_leaves_a_gpu_worker_on_its_way_to_the_job_that_needs_it():
    jobs = [job(needs(4, nodes=2), priority=1), job(needs(8, gpus=2))]

    plan = plain_plan(jobs, flavors=[SMALL, GPU], workers=[worker("w1", GPU, WorkerState.BOOTING)])

    assert launches(plan) == {"small": 2}


def test_under_a_limit_a_single_does_not_take_the_room_that_an_earlier_gang_will_get():
    first, refused, second = needs(2, nodes=2), needs(gpus=1), needs(2, 2, nodes=2)
    queue = [job(first), job(refused), job(second), job(needs(2), copies=2)]

    plan = plain_plan(queue, flavors=[SMALL, GPU], max_cost_per_hour=GPU.price - 1)

    assert launches(plan) == {"small": 3}
