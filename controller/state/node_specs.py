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
    gpu_type: str | None = ""
    """None where a job for any type may try the node."""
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


def gpu_types(flavors: Collection[Flavor], of_placeholders: Collection[str]) -> dict[Flavor, str | None]:
    """Returns the type of each GPU flavor as far as it can be told before a node has shown it, or else "".

    That is the provider's word, or the placeholders' type whose model, such as `t4` in `tesla_t4`, its name mentions.
    The only GPU flavor has the placeholders' only type. If they name none, its type is None: any job may try it.
    """
    with_gpus, types = [flavor for flavor in flavors if flavor.size.gpus], set(of_placeholders) - {""}

    def mentions(name: str, kind: str) -> bool:
        model = next(iter(re.findall("[a-z]*[0-9][a-z0-9]*", kind.lower())), kind.lower())
        return bool(re.search(rf"(?<![a-z0-9]){re.escape(model)}(?![0-9])", name.lower()))

    def guess(flavor: Flavor) -> str | None:
        if len(with_gpus) == 1 and len(types) <= 1:
            return min(types, default=None)
        named = [kind for kind in types if mentions(flavor.name, kind)]
        return named[0] if len(named) == 1 else ""

    return {flavor: flavor.gpu_type or guess(flavor) for flavor in with_gpus}


class NodeSpecs:
    """Works out the `NodeSpec` of each flavor of one pool."""

    def __init__(self, flavors: Mapping[Flavor, NodeTemplate | None], cluster: ClusterView, policy: Policy) -> None:
        self._cluster, self._policy = cluster, policy
        self._shown = {flavor: template for flavor, template in flavors.items() if template}
        self._gpu_types = gpu_types(flavors, {each.gpu_type for each in cluster.placeholders})
        self._reserved = self._least_reserved()

    def of(self, flavor: Flavor, rules: FlavorRules) -> NodeSpec:
        cluster, shown = self._cluster, self._shown.get(flavor)
        size = shown.size if shown else self._guess_size(flavor)
        generic = ({} if shown and shown.topology else self._guess_generic(flavor)) | dict(size.generic)
        if not cluster.counts_scratch:
            size = size._replace(tmp_mib=flavor.size.tmp_mib)
        queues = None if rules.partitions is None else frozenset(rules.partitions)
        if queues is None and shown and shown.queues:
            queues = shown.queues | (cluster.queue_names - shown.other_queues)
        queues_in_doubt = queues is None and any(each.queues and each.other_queues for each in self._shown.values())
        return NodeSpec(
            size._replace(generic=Resources.of({**generic, **rules.resources}).generic),
            self._guess_queues(flavor) if queues_in_doubt else queues,
            cluster.new_node_features.union(rules.features, shown.features if shown else ()),
            rules.gpu_type or (shown.gpu_type if shown else self._gpu_types.get(flavor, "")),
            shown.topology if shown else self._guess_topology(flavor),
            cluster.counts_memory,
            queues_in_doubt=queues_in_doubt,
        )

    def _least_reserved(self) -> Resources:
        """Returns what the scheduler has kept for the system on every node so far, and the estimates have left out."""
        amounts = [
            amount
            for flavor, shown in self._shown.items()
            for amount in (shown.for_system, estimated_size(flavor, self._policy).minus(shown.size))
        ] or [NOTHING]
        return Resources(max(0, min(each.cpus for each in amounts)), max(0, min(each.mem_mib for each in amounts)))

    def _guess_size(self, flavor: Flavor) -> Resources:
        estimate = estimated_size(flavor, self._policy)
        # What a large node keeps must not rule out a small flavor, so it counts only where it leaves half of that.
        return estimate.minus(self._reserved) if estimate.holds(NOTHING.plus(self._reserved, 2)) else estimate

    def _guess_generic(self, flavor: Flavor) -> dict[str, float]:
        nodes = [template.size for template in self._shown.values() if template.topology]
        placeholders = [each.size for each in self._cluster.placeholders]
        amounts = _most(nodes or placeholders)
        if all(flavor.size.cpus > each.cpus for each in nodes):
            # A larger flavor may have more of the same, up to what the placeholders accept.
            amounts |= {name: max(most, amounts[name]) for name, most in _most(placeholders).items() if name in amounts}
        with_gpus = [each for each in nodes if each.gpus] or [each for each in placeholders if each.gpus]
        for_one_gpu = _most(Resources.of({name: n // each.gpus for name, n in each.generic}) for each in with_gpus)
        return amounts | {name: for_one_gpu.get(name, 0) * flavor.size.gpus for name in GPU_PARTS}

    def _guess_queues(self, flavor: Flavor) -> frozenset[str] | None:
        """Leaves out a queue without a placeholder if no flavor is in it, and one no plainer has stayed out."""
        alike = (shown for other, shown in self._shown.items() if shown.queues and flavor.special <= other.special)
        left_out = {queue for shown in alike for queue in shown.other_queues}
        left_out -= {queue for shown in self._shown.values() for queue in shown.queues}
        left_out &= {queue.name for queue in self._cluster.queues if not queue.expects_workers}
        return self._cluster.queue_names - left_out if left_out else None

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


def _most(sizes: Iterable[Resources]) -> dict[str, float]:
    return dict(Resources.largest(sizes).generic)
