"""What is expected of a flavor of which no node has joined yet."""

from dataclasses import replace

import pytest

from controller.model.cluster import ClusterView, Placeholder, Queue
from controller.model.cores import Topology
from controller.model.resources import Resources
from controller.policy import FlavorRules, Policy
from controller.state.node_specs import NodeSpecs, gpu_types
from controller.state.records import NodeTemplate
from tests.support.builders import GPU, LARGE, SMALL, flavor

EMPTY, NO_RULES = ClusterView(), FlavorRules()


def expected(of, small=None, cluster=EMPTY, rules=NO_RULES):
    return NodeSpecs({SMALL: small, of: None}, cluster, Policy()).of(of, rules)


@pytest.mark.parametrize(
    ("seen", "scaled"),
    [(Topology(4, 1, 1), (16, 1, 1)), (Topology(1, 2, 2), (1, 8, 2)), (Topology(2, 2, 1), (2, 8, 1))],
)
def test_a_flavor_has_the_topology_of_the_one_that_has_joined(seen, scaled):
    assert expected(LARGE, NodeTemplate(SMALL.size, topology=seen)).topology == Topology(*scaled)


def test_a_flavor_lacks_what_the_scheduler_has_kept_on_another_unless_the_estimate_left_that_out():
    kept = Resources(1, 3000)
    less, as_estimated = (NodeTemplate(SMALL.size.minus(kept, times), for_system=kept) for times in (1, 0))
    assert expected(LARGE, less).size == LARGE.size.minus(kept)
    assert expected(LARGE, as_estimated).size == LARGE.size


def test_a_flavor_that_has_come_out_small_says_nothing_of_the_others():
    assert expected(LARGE, NodeTemplate(Resources(2, 4000))).size == LARGE.size


def test_generic_resources_are_the_policys_or_the_other_nodes_or_the_placeholders():
    cluster = ClusterView(placeholders=frozenset({Placeholder(Resources(64, 1, 8, 0, (("fpga", 4), ("shard", 32))))}))
    with_nvme = NodeTemplate(SMALL.size._replace(generic=(("nvme", 2),)), topology=Topology())

    assert expected(LARGE, None, cluster).size.generic == (("fpga", 4),)
    assert expected(GPU, with_nvme, cluster).size.generic == (("nvme", 2), ("shard", 8))
    assert expected(LARGE, with_nvme, cluster, FlavorRules(resources={"nvme": 0, "fpga": 1})).size.generic == (
        ("fpga", 1),
    )


def test_a_larger_flavor_may_have_more_of_a_generic_resource():
    cluster = ClusterView(placeholders=frozenset({Placeholder(Resources(64, 1, generic=(("scratch", 1000),)))}))
    small = NodeTemplate(SMALL.size._replace(generic=(("scratch", 100),)), topology=Topology())
    assert expected(LARGE, small, cluster).size.generic == (("scratch", 1000),)


def test_a_node_that_an_earlier_release_has_seen_does_not_hide_its_shards():
    cluster = ClusterView(placeholders=frozenset({Placeholder(Resources(64, 1, 8, 0, (("shard", 32),)))}))
    specs = NodeSpecs({GPU: NodeTemplate(GPU.size)}, cluster, Policy())
    assert specs.of(GPU, NO_RULES).size.generic == (("shard", 8),)


def test_a_partition_that_one_worker_did_not_join_is_left_to_other_flavors_only_if_it_has_a_placeholder():
    cluster = ClusterView(queues=(Queue("main"), Queue("big"), Queue("house", expects_workers=False)))
    small = NodeTemplate(SMALL.size, frozenset({"main"}), other_queues=frozenset({"big", "house"}))
    assert expected(LARGE, small, cluster).queues == {"main", "big"}
    assert expected(GPU, small, cluster).queues is None


@pytest.mark.parametrize(
    ("names", "placeholders", "types"),
    [
        (["de.NBI GPU T4 medium", "de.NBI GPU V100 medium"], ["a100"], ["", ""]),
        (["de.NBI GPU T4 medium", "g.a100x2"], ["a100", "t4", "a10"], ["t4", "a100"]),
        (["gpu"], ["a100", ""], ["a100"]),
        (["gpu"], ["a100", "t4"], [""]),
        (["gpu"], [], [None]),
        (["g.t4.medium", "g.v100"], ["tesla_t4"], ["tesla_t4", ""]),
    ],
)
def test_a_type_of_gpu_is_known_from_a_name_or_as_the_only_one(names, placeholders, types):
    flavors = [flavor(name, 4, 8, gpus=1) for name in names]
    assert list(gpu_types([SMALL, *flavors], placeholders).values()) == types


def test_the_providers_type_of_gpu_counts_first():
    assert list(gpu_types([replace(GPU, gpu_type="t4")], ["a100"]).values()) == ["t4"]
