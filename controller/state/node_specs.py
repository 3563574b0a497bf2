"""What the node of a new worker will be like.

The policy's word counts first, and then what a node of the flavor has shown. Until there has been one, the best guides
are the nodes of the pool's other flavors, which the same image or playbook has set up, and then the placeholders.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from controller.model.cloud import Flavor
from controller.model.cluster import ClusterView
from controller.model.cores import Topology
from controller.model.resources import GPU_PARTS, NOTHING, Resources
from controller.policy import FlavorRules, Policy
from controller.state.records import NodeTemplate


@dataclass(frozen=True, eq=False, slots=True)
class NodeSpec:
    """What decides whether a job can run on a node, or on the node that a worker will become."""

    size: Resources
    queues: frozenset[str] | None = None
    """The queues that the node serves. None: all of them."""
    features: frozenset[str] = frozenset()
    gpu_type: str = ""
    topology: Topology | None = None
    """None while it is not known, so that a job for any topology may try the node."""
    counts_memory: bool = True
    counts_scratch: bool = True
    queues_in_doubt: bool = False
    """Whether `queues` is a guess, although other flavors' nodes have shown that a worker may not join all."""


def estimated_size(flavor: Flavor, policy: Policy) -> Resources:
    """What jobs are expected to get on a flavor, for all that the provider and the policy say."""
    if formula := policy.usable_memory:
        return flavor.size._replace(mem_mib=max(0, int(flavor.ram_mib * formula.share) - formula.minus_mib))
    return flavor.size


def gpu_types(flavors: Collection[Flavor], of_placeholders: Collection[str]) -> dict[Flavor, str]:
    """Returns the type of each GPU flavor as far as it can be told before a node has shown it, or else "".

    That is the provider's word, or the placeholders' type that its name mentions, or their only type for the only one.
    """
    with_gpus, types = [flavor for flavor in flavors if flavor.size.gpus], set(of_placeholders) - {""}

    def guess(flavor: Flavor) -> str:
        named = [kind for kind in types if re.search(rf"(?<![a-z0-9]){re.escape(kind)}(?![0-9])", flavor.name, re.I)]
        candidates = named or (list(types) if len(with_gpus) == 1 else [])
        return candidates[0] if len(candidates) == 1 else ""

    return {flavor: flavor.gpu_type or guess(flavor) for flavor in with_gpus}


class NodeSpecs:
    """Works out the `NodeSpec` of each flavor of one pool."""

    def __init__(self, flavors: Mapping[Flavor, NodeTemplate | None], cluster: ClusterView, policy: Policy) -> None:
        self._cluster, self._policy = cluster, policy
        self._shown = {flavor: template for flavor, template in flavors.items() if template}
        self._gpu_types = gpu_types(flavors, {each.gpu_type for each in cluster.placeholders})
        self._reserved = self._least_shortfall()
        joined = {queue for template in self._shown.values() for queue in template.queues}
        self._left_out = {queue for each in self._shown.values() if each.queues for queue in each.other_queues}
        self._not_joined = {each.name for each in cluster.queues if not each.expects_workers} & self._left_out - joined

    def of(self, flavor: Flavor, rules: FlavorRules) -> NodeSpec:
        cluster, shown = self._cluster, self._shown.get(flavor)
        size = shown.size if shown else self._guess_size(flavor)
        if not cluster.counts_scratch:
            size = size._replace(tmp_mib=flavor.size.tmp_mib)
        queues = None if rules.partitions is None else frozenset(rules.partitions)
        if queues is None and shown and shown.queues:
            queues = shown.queues | (cluster.queue_names - shown.other_queues)
        queues_in_doubt = queues is None and bool(self._left_out)
        if queues is None and self._not_joined:
            queues = cluster.queue_names - self._not_joined
        return NodeSpec(
            size._replace(generic=Resources.of({**dict(size.generic), **rules.resources}).generic),
            queues,
            cluster.new_node_features.union(rules.features, shown.features if shown else ()),
            rules.gpu_type or (shown.gpu_type if shown else self._gpu_types.get(flavor, "")),
            shown.topology if shown else self._guess_topology(flavor),
            cluster.counts_memory,
            queues_in_doubt=queues_in_doubt,
        )

    def _least_shortfall(self) -> Resources:
        """Returns the CPUs and memory that every node so far has lacked of its estimate, as if reserved."""
        lacked = [estimated_size(flavor, self._policy).minus(shown.size) for flavor, shown in self._shown.items()]
        if not lacked:
            return NOTHING
        return Resources(max(0, min(each.cpus for each in lacked)), max(0, min(each.mem_mib for each in lacked)))

    def _guess_size(self, flavor: Flavor) -> Resources:
        estimate = estimated_size(flavor, self._policy)
        # One odd flavor must not rule out the others, so the shortfall counts only where it leaves half of a flavor.
        size = estimate.minus(self._reserved) if estimate.holds(NOTHING.plus(self._reserved, 2)) else estimate
        nodes = [template.size for template in self._shown.values()]
        placeholders = [each.size for each in self._cluster.placeholders]
        generic = {name: amount for name, amount in _most(nodes or placeholders) if name not in GPU_PARTS}
        with_gpus = [each for each in nodes if each.gpus] or [each for each in placeholders if each.gpus]
        for_one_gpu = (Resources.of({name: n // each.gpus for name, n in each.generic}) for each in with_gpus)
        generic |= {name: amount * size.gpus for name, amount in _most(for_one_gpu) if name in GPU_PARTS}
        return Resources.of(generic | size.amounts())

    def _guess_topology(self, flavor: Flavor) -> Topology | None:
        """Scales the largest node's topology: in sockets where each has one core, as in OpenStack, or else in cores."""
        known = [template.topology for template in self._shown.values() if template.topology]
        if not known:
            return None
        model = max(known, key=lambda each: each.sockets * each.cores)
        threads = model.threads if flavor.size.cpus % model.threads == 0 else 1
        cores = max(1, int(flavor.size.cpus) // threads)
        # Two sockets of one core could be either, but not if a placeholder has as many sockets of more cores.
        sockets_stay = any(
            each.topology.sockets == model.sockets and each.topology.cores > 1
            for each in self._cluster.placeholders
            if each.topology
        )
        sockets = model.sockets if cores % model.sockets == 0 else 1
        if model.cores == 1 < model.sockets and not sockets_stay:
            sockets = cores
        return model._replace(sockets=sockets, cores=cores // sockets, threads=threads)


def _most(sizes: Iterable[Resources]) -> tuple[tuple[str, float], ...]:
    return Resources.largest(sizes).generic
