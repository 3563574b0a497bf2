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


def test_a_flavor_lacks_what_the_one_that_has_joined_has_lacked_but_gains_nothing():
    less, more = (NodeTemplate(SMALL.size.plus(Resources(1, 3000), sign)) for sign in (-1, 1))
    assert expected(LARGE, less).size == LARGE.size.minus(Resources(1, 3000))
    assert expected(LARGE, more).size == LARGE.size


def test_generic_resources_are_the_policys_or_the_other_nodes_or_the_placeholders():
    cluster = ClusterView(placeholders=frozenset({Placeholder(Resources(64, 1, 8, 0, (("fpga", 4), ("shard", 32))))}))
    with_nvme = NodeTemplate(SMALL.size._replace(generic=(("nvme", 2),)))

    assert expected(LARGE, None, cluster).size.generic == (("fpga", 4),)
    assert expected(GPU, with_nvme, cluster).size.generic == (("nvme", 2), ("shard", 8))
    assert expected(LARGE, with_nvme, cluster, FlavorRules(resources={"nvme": 0, "fpga": 1})).size.generic == (
        ("fpga", 1),
    )


def test_a_partition_that_one_worker_did_not_join_is_left_to_other_flavors_only_if_it_has_a_placeholder():
    cluster = ClusterView(queues=(Queue("main"), Queue("big"), Queue("house", expects_workers=False)))
    small = NodeTemplate(SMALL.size, frozenset({"main"}), other_queues=frozenset({"big", "house"}))
    assert expected(LARGE, small, cluster).queues == {"main", "big"}


@pytest.mark.parametrize(
    ("names", "placeholders", "types"),
    [
        (["de.NBI GPU T4 medium", "de.NBI GPU V100 medium"], ["a100"], ["", ""]),
        (["de.NBI GPU T4 medium", "g.a100x2"], ["a100", "t4", "a10"], ["t4", "a100"]),
        (["gpu"], ["a100", ""], ["a100"]),
        (["gpu"], ["a100", "t4"], [""]),
    ],
)
def test_a_type_of_gpu_is_known_from_a_name_or_as_the_only_one(names, placeholders, types):
    flavors = [flavor(name, 4, 8, gpus=1) for name in names]
    assert list(gpu_types([SMALL, *flavors], placeholders).values()) == types


def test_the_providers_type_of_gpu_counts_first():
    assert list(gpu_types([replace(GPU, gpu_type="t4")], ["a100"]).values()) == ["t4"]
