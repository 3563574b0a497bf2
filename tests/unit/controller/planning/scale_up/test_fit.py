"""What a job gets of a node. The figures on two sockets of two cores with two threads are real Slurm's."""

import pytest

from controller.model.cores import CoreNeeds, Topology
from controller.model.resources import Resources
from controller.planning.scale_up.fit import allocated_on, spread_to_fit, taken_on
from controller.state.node_specs import NodeSpec
from tests.support.builders import needs

THREADED = NodeSpec(Resources(8, 16000), topology=Topology(2, 2, 2))
PLAIN = NodeSpec(Resources(8, 16000), topology=Topology(8, 1, 1))
SHARDED = NodeSpec(Resources(64, 64000, 4, 0, (("shard", 16),)))


def shards(number):
    return needs()._replace(size=Resources(1, 1, generic=(("shard", number),)))


@pytest.mark.parametrize(
    ("asked", "got"),
    [
        pytest.param(needs(1, 1), (2, 1), id="-c 1"),
        pytest.param(needs(1, 1, mem_scales=True), (2, 2), id="-c 1 --mem-per-cpu"),
        pytest.param(needs(3, 3, mem_scales=True, cores=CoreNeeds(threads=1)), (6, 3), id="-c 3 nomultithread"),
        pytest.param(needs(6, 1, cores=CoreNeeds(threads=1)), None, id="-c 6 nomultithread"),
        pytest.param(needs(3, 3, mem_scales=True, cores=CoreNeeds(tasks_per_core=1)), (6, 6), id="-n 3 one per core"),
        pytest.param(needs(6, 1, cores=CoreNeeds(cpus_per_task=3, tasks_per_core=1)), (8, 1), id="-n 2 -c 3 per core"),
        pytest.param(needs(4, 1, cores=CoreNeeds(cpus_per_task=2, tasks_per_core=1)), (4, 1), id="-n 2 -c 2 per core"),
        pytest.param(needs(2, 1, cores=CoreNeeds(tasks_per_socket=1)), (2, 1), id="-n 2 one per socket"),
        pytest.param(needs(4, 1, cores=CoreNeeds(tasks_per_socket=1)), None, id="-n 4 one per socket"),
        pytest.param(needs(1, 1, cores=CoreNeeds(sockets=2, cores=2)), (2, 1), id="-B 2:2"),
        pytest.param(needs(1, 1, cores=CoreNeeds(cores=3)), None, id="--cores-per-socket=3"),
        pytest.param(needs(1, 3, exclusive=True, mem_scales=True), None, id="--exclusive --mem-per-cpu=3G"),
    ],
)
def test_a_job_gets_whole_cores(asked, got):
    assert allocated_on(THREADED, asked) == (got and Resources(got[0], got[1] * 1024))


def test_an_exclusive_job_has_memory_only_for_the_threads_that_it_may_use():
    assert allocated_on(THREADED, needs(1, 3, exclusive=True, mem_scales=True, cores=CoreNeeds(threads=1)))


def test_a_job_for_two_threads_fits_no_node_with_one_but_may_try_an_unknown_one():
    asked = needs(cores=CoreNeeds(threads=2))
    assert (bool(taken_on(PLAIN, asked)), bool(taken_on(NodeSpec(PLAIN.size), asked))) == (False, True)


def test_a_job_gets_whole_sockets_where_those_are_handed_out():
    assert allocated_on(NodeSpec(Resources(8, 16000), topology=Topology(2, 4, 1, True)), needs(5)).cpus == 8


@pytest.mark.parametrize(("cpus", "copies"), [(1, 6), (2, 3), (4, 1), (7, 0)])
def test_the_jobs_of_a_partition_share_its_cpus_on_each_node(cpus, copies):
    taken = taken_on(PLAIN, needs(cpus, cores=CoreNeeds(max_cpus=6)))
    assert (PLAIN.size.times_held(taken, at_most=99) if taken else 0) == copies


@pytest.mark.parametrize(("number", "copies"), [(1, 16), (3, 4), (4, 4), (5, 0)])
def test_the_shards_of_a_job_are_of_one_gpu(number, copies):
    taken = taken_on(SHARDED, shards(number))
    assert (SHARDED.size.times_held(taken, at_most=99) if taken else 0) == copies


def test_a_whole_gpu_takes_its_shards():
    assert taken_on(SHARDED, needs(gpus=3)).amounts()["shard"] == 12


@pytest.mark.parametrize(
    ("asked", "spread"),
    [
        pytest.param(needs(10, nodes=2, tasks=10, max_nodes=3), (3, 7), id="-N 2-3 -n 20"),
        pytest.param(needs(10, nodes=2, tasks=10, max_nodes=4), (3, 7), id="-N 2-4 -n 20"),
        pytest.param(needs(11, nodes=3, tasks=11, total_tasks=31, max_nodes=4), (4, 8), id="-N 3-4 -n 31"),
        pytest.param(needs(20, tasks=20, max_nodes=2), None, id="-N 1-2 -n 20"),
    ],
)
def test_a_range_of_nodes_gets_the_fewest_that_hold_its_tasks(asked, spread):
    found = spread_to_fit(asked, [PLAIN])
    assert (found and (found.nodes, found.size.cpus)) == spread


def test_a_job_that_is_split_needs_its_gres_on_each_node():
    found = spread_to_fit(needs(100, gpus=2, tasks=100, gpus_per_node=True), [SHARDED])
    assert (found.nodes, found.size.gpus) == (2, 2)
