from dataclasses import replace

import pytest

from controller.model.cloud import WorkerState
from controller.model.cluster import ClusterView, Hold, Queue
from controller.model.reasons import JobReason, NodeReason
from controller.model.resources import Features, Needs, Resources
from controller.state.records import State
from controller.state.update import update_state
from tests.support.builders import (
    GPU,
    HIGHMEM,
    LARGE,
    NOW,
    SMALL,
    flavor,
    job,
    launches,
    needs,
    node,
    plain_plan,
    pool_of,
    row_of,
    rules,
    snapshot,
    sold_out,
    verdict_of,
    with_pool,
    worker,
)

IDLE = {"nodes": [node("w1")], "workers": [worker("w1")], "keep_added": 0, "idle_timeout": 0}


@pytest.mark.parametrize(
    ("asked", "copies", "bought"),
    [
        (needs(1), 1, {"small": 1}),
        (needs(12), 1, {"large": 1}),
        (needs(1, 40), 1, {"large": 1}),
        (needs(1, 200), 1, {"highmem": 1}),
        (needs(1, tmp_gib=50), 1, {"large": 1}),
        (needs(1, tmp_gib=80), 16, {"large": 1}),
        (needs(1, gpus=1), 4, {"gpu": 2}),
        (needs(1, 0), 4, {"small": 1}),
        (needs(1, 0, whole_memory=True), 3, {"small": 3}),
        (needs(1, exclusive=True), 3, {"small": 3}),
        (needs(1, max_per_node=1), 3, {"small": 3}),
        (needs(1, nodes=3), 1, {"small": 3}),
        (needs(2, nodes=3), 2, {"small": 3}),
        (needs(32, 32, tasks=32, mem_scales=True), 1, {"large": 2}),
    ],
)
def test_a_request_buys_what_it_needs_and_no_more(asked, copies, bought):
    assert launches(plain_plan([job(asked, copies=copies)])) == bought


def test_each_part_of_a_heterogeneous_job_gets_its_own_kind_of_worker():
    assert launches(plain_plan([job(needs(4, nodes=2), needs(2, gpus=1))])) == {"small": 2, "gpu": 1}


@pytest.mark.parametrize("hold", list(Hold))
def test_a_job_on_hold_buys_no_worker_and_holds_none(hold):
    plan = plain_plan([job(hold=hold, copies=50, id="7")], **IDLE)

    assert (launches(plan), row_of(plan, "w1").reason) == ({}, NodeReason.UNNEEDED)
    assert verdict_of(plan, "7").reason == hold.value


@pytest.mark.parametrize(
    "hopeless",
    [
        [needs(99)],
        [needs(1, named_nodes=frozenset({"gone"}))],
        [needs(1, constraint=(Features(frozenset({"avx512"})),))],
        [needs(1), needs(99)],
    ],
)
def test_a_job_that_no_worker_helps_buys_none_holds_none_and_blocks_no_other(hopeless):
    plan = plain_plan([job(*hopeless, priority=9), job(needs(16))], max_workers=2, **IDLE)

    assert (launches(plan), row_of(plan, "w1").reason) == ({"large": 1}, NodeReason.UNNEEDED)


@pytest.mark.parametrize(
    "asked",
    [
        needs(queues=frozenset({"long"})),
        needs(constraint=(Features(frozenset({"ssd"})),)),
        needs(constraint=(Features(none_of=frozenset({"old"})),)),
    ],
)
def test_the_settings_say_which_flavor_has_a_partition_or_a_feature(asked):
    flavors = {
        "small": {"partitions": ["short"], "features": ["old"]},
        "lar*": {"partitions": ["long"], "features": ["ssd"]},
    }

    assert launches(plain_plan([job(asked)], flavors=[SMALL, LARGE], policy={"flavors": flavors})) == {"large": 1}


def test_with_no_settings_any_partition_is_served():
    assert launches(plain_plan([job(needs(queues=frozenset({"debug"})))])) == {"small": 1}


def test_a_gpu_type_picks_its_flavor_in_any_letter_case():
    flavors = [flavor("t4", 8, 32, gpus=1, gpu_type="t4"), flavor("a100", 16, 64, gpus=1, gpu_type="A100")]

    assert launches(plain_plan([job(needs(gpus=1, gpu_type="a100"))], flavors=flavors)) == {"a100": 1}


def test_a_job_that_names_a_node_holds_that_node():
    plan = plain_plan([job(needs(nodes=2, named_nodes=frozenset({"w1"})))], **IDLE)

    assert (launches(plan), row_of(plan, "w1").reason) == ({"small": 1}, NodeReason.NEEDED)


def test_a_job_that_excludes_a_node_gets_another():
    plan = plain_plan([job(needs(excluded_nodes=frozenset({"w1"})))], **IDLE)

    assert (launches(plan), row_of(plan, "w1").reason) == ({"small": 1}, NodeReason.UNNEEDED)


@pytest.mark.parametrize(("counts_memory", "reason"), [(True, JobReason.LAUNCHING), (False, JobReason.HAS_ROOM)])
def test_memory_on_a_present_node_counts_only_where_the_scheduler_allocates_it(counts_memory, reason):
    running = job(needs(1, 6), on="w1")
    cluster = ClusterView((running, job(needs(1, 6), id="7")), (node("w1", running=[running]),), (), counts_memory)

    assert verdict_of(plain_plan(cluster=cluster, workers=[worker("w1")]), "7").reason is reason


@pytest.mark.parametrize(("counts_scratch", "reason"), [(True, JobReason.LAUNCHING), (False, JobReason.HAS_ROOM)])
def test_scratch_on_a_present_node_counts_only_where_the_scheduler_knows_of_it(counts_scratch, reason):
    cluster = ClusterView((job(needs(tmp_gib=50), id="7"),), (node("w1"),), counts_scratch=counts_scratch)

    assert verdict_of(plain_plan(cluster=cluster, workers=[worker("w1")]), "7").reason is reason


def test_usable_memory_follows_the_formula_until_a_node_has_shown_it():
    formula = {"usable_memory": {"share": 0.9, "minus_mib": 512}, "flavors": [SMALL, LARGE]}
    jobs = [job(needs(4, 7), copies=2)]

    assert launches(plain_plan(jobs, **formula)) == {"large": 1}
    assert launches(plain_plan(jobs, **formula, **IDLE)) == {"small": 1}


def test_a_small_job_may_use_the_free_room_of_a_gpu_worker_that_is_there():
    plan = plain_plan([job(id="7")], nodes=[node("w1", GPU)], workers=[worker("w1", GPU)])

    assert (launches(plan), verdict_of(plan, "7").reason) == ({}, JobReason.HAS_ROOM)


def test_a_reserved_node_is_neither_room_nor_idle():
    plan = plain_plan([job()], **IDLE | {"nodes": [node("w1", reserved=True)]})

    assert (launches(plan), row_of(plan, "w1").reason) == ({"small": 1}, NodeReason.RESERVED)


def test_a_job_buys_only_after_the_launch_delay_unless_there_are_no_workers():
    young, old = job(needs(16), id="7"), job(needs(16), submitted_at=NOW - 60)

    plan = plain_plan([young, old], launch_delay=60, **IDLE)

    assert (launches(plan), verdict_of(plan, "7").reason) == ({"large": 1}, JobReason.GATHERING)
    assert launches(plain_plan([young], launch_delay=60)) == {"large": 1}


def test_a_job_that_may_spread_takes_smaller_workers_while_the_large_ones_are_sold_out():
    wide = job(needs(16, 16, tasks=16, mem_scales=True))

    assert launches(plain_plan([wide], flavors=[SMALL, sold_out(LARGE)])) == {"small": 4}


def test_a_job_that_may_spread_waits_for_the_last_large_worker_that_was_bought_for_it():
    wide = job(needs(16, 16, tasks=16, mem_scales=True))
    booting = worker("w1", LARGE, WorkerState.BOOTING)

    assert launches(plain_plan([wide], flavors=[SMALL, sold_out(LARGE)], workers=[booting])) == {}


def test_a_range_of_nodes_is_used_if_the_fewest_would_be_too_large():
    assert launches(plain_plan([job(needs(20, nodes=2, tasks=2))])) == {"large": 4}


@pytest.mark.parametrize(("partition", "bought"), [("new", {"small": 1}), ("other", {})])
def test_a_flavor_is_tried_for_a_partition_that_is_newer_than_its_last_node(partition, bought):
    old = (Queue("main"), Queue("other"))
    joined = ClusterView(nodes=(node("w1", queues=frozenset({"main"})),), queues=old)
    state = update_state(
        State(), snapshot(cluster=joined, workers=[worker("w1")], flavors=[SMALL]), None, (), rules(), NOW
    )
    cluster = ClusterView((job(needs(queues=frozenset({partition}))),), queues=(*old, Queue("new")))

    assert (
        launches(
            plain_plan(cluster=cluster, flavors=[SMALL], state=with_pool(node_templates=pool_of(state).node_templates))
        )
        == bought
    )


def with_shards(size, shards):
    return Resources.of(size.amounts() | {"shard": shards})


@pytest.mark.parametrize(("shards", "bought"), [(1, {"shared": 1}), (2, {"shared": 2}), (3, {"shared": 4}), (5, {})])
def test_a_resource_of_any_name_is_counted_like_cpus(shards, bought):
    flavors = [SMALL, replace(LARGE, name="shared", size=with_shards(LARGE.size, 4))]

    plan = plain_plan([job(Needs(with_shards(needs().size, shards)), copies=4, id="7")], flavors=flavors)

    assert launches(plan) == bought
    assert bought or "needs 5 shard on one node; the largest flavor offers 4 shard" in verdict_of(plan, "7").detail


# Behind these, jobs are grouped by classes of memory.
AHEAD = [job(needs(99, gib), priority=1) for gib in range(200)]


def test_far_back_in_a_queue_of_unlike_jobs_each_still_gets_a_flavor_that_it_needs_and_that_holds_it():
    edges = {"small": 8, "large": 64, "highmem": 256}
    around = [job(needs(4, gib + off / 1024), id=f"{name}{off}") for name, gib in edges.items() for off in (-1, 0, 1)]

    plan = plain_plan([*AHEAD, *around], flavors=[SMALL, LARGE, HIGHMEM])

    assert verdict_of(plan, "highmem1").reason is JobReason.TOO_LARGE
    assert "highmem" in verdict_of(plan, "large1").detail
    assert "highmem" not in verdict_of(plan, "large0").detail
    assert verdict_of(plan, "highmem0").reason is JobReason.LAUNCHING


@pytest.mark.parametrize(
    ("cpus", "gib", "asked", "others"),
    [
        (32, 64, {"tasks": 32}, []),
        (32, 2048, {"tasks": 32, "mem_scales": True}, []),
        (1, 4, {"exclusive": True, "mem_scales": True}, []),
        (1, 64, {}, [sold_out(flavor("cheap", 16, 128, price=1))]),
    ],
)
def test_far_back_in_the_queue_a_job_is_not_refused_for_a_slightly_larger_one(cpus, gib, asked, others):
    jobs = [job(needs(cpus, gib, **asked), id="fits"), job(needs(cpus, gib + 1 / 1024, **asked), id="too large")]

    plan = plain_plan([*AHEAD, *jobs], flavors=[LARGE, *others])

    assert [verdict_of(plan, each.id).reason is JobReason.LAUNCHING for each in jobs] == [True, False]


def test_far_back_in_the_queue_one_larger_job_does_not_make_many_take_more_room():
    jobs = [*AHEAD, job(needs(1, 32), copies=200), job(needs(1, 32.5))]

    assert launches(plain_plan(jobs, flavors=[LARGE])) == {"large": 101}


def test_a_job_that_names_an_idle_node_waits_for_the_launch_delay_and_not_for_that_node():
    plan = plain_plan([job(needs(nodes=2, named_nodes=frozenset({"w1"})), id="7")], launch_delay=60, **IDLE)

    assert (verdict_of(plan, "7").reason, row_of(plan, "w1").reason) == (JobReason.GATHERING, NodeReason.NEEDED)


@pytest.mark.parametrize(("counts_memory", "workers"), [(True, 4), (False, 1)])
def test_jobs_share_a_new_workers_memory_where_the_scheduler_does_not_set_it_aside(counts_memory, workers):
    cluster = ClusterView((job(needs(1, 6), copies=4),), counts_memory=counts_memory)
    assert launches(plain_plan(cluster=cluster, flavors=[SMALL])) == {"small": workers}
