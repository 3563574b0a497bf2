"""The provider's flavors, as the policy and the scheduler's own nodes correct them."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from controller.model.cloud import Flavor
from controller.model.cluster import ClusterView
from controller.model.resources import Resources
from controller.model.units import GIB
from controller.policy import FlavorRules, Policy
from controller.state.records import State

_NO_RULES = FlavorRules()


@dataclass(frozen=True, eq=False, slots=True)
class NodeSpec:
    """What decides whether a job can run on a node, or on the node that a worker will become."""

    size: Resources
    queues: frozenset[str] | None = None
    """None: all of them."""
    features: frozenset[str] = frozenset()
    gpu_type: str | None = ""
    """None: not known yet, so any type may be tried."""
    counts_memory: bool = True
    counts_scratch: bool = True


@dataclass(frozen=True, eq=False, slots=True)
class Offering:
    flavor: Flavor
    spec: NodeSpec
    price: float | None
    weight: float
    allowed: bool
    max_workers: int | None
    preferred: bool

    @property
    def name(self) -> str:
        return self.flavor.name

    @property
    def special(self) -> bool:
        """Only for jobs that need it."""
        return self.flavor.special and not self.preferred


def catalogue(state: State, cluster: ClusterView, policy: Policy) -> dict[str, Offering]:
    """By name, cheapest first."""
    weight = weights(state, policy)
    offerings = [
        Offering(
            flavor,
            _spec(flavor, state, cluster, policy),
            price_of(name, state, policy),
            weight[name],
            _is_allowed(flavor, policy),
            _rules_for(name, policy).max_workers,
            name == policy.preferred_flavor,
        )
        for name, flavor in state.flavors.items()
    ]
    return {
        offering.name: offering for offering in sorted(offerings, key=lambda offering: (offering.weight, offering.name))
    }


def weights(state: State, policy: Policy) -> dict[str, float]:
    """The prices, or if an allowed flavor lacks one, stand-ins that rank all flavors by size."""
    flavors = state.flavors
    prices = {name: price_of(name, state, policy) for name in flavors}
    priced = all(price or not _is_allowed(flavors[name], policy) for name, price in prices.items())
    return {name: (priced and price) or _size_rank(flavors[name]) for name, price in prices.items()}


def price_of(flavor: str, state: State, policy: Policy) -> float | None:
    price = _rules_for(flavor, policy).price
    return state.flavors[flavor].price if price is None and flavor in state.flavors else price


def estimated_size(flavor: Flavor, policy: Policy) -> Resources:
    """What jobs are expected to get on a flavor until the scheduler has shown a node of it."""
    if formula := policy.usable_memory:
        return flavor.size._replace(mem_mib=max(0, int(flavor.ram_mib * formula.share) - formula.minus_mib))
    return flavor.size


def _rules_for(flavor: str, policy: Policy) -> FlavorRules:
    for pattern, rules in policy.flavors.items():
        if _matches(flavor, pattern):
            return rules
    return _NO_RULES


def _matches(flavor: str, pattern: str) -> bool:
    return flavor == pattern or fnmatchcase(flavor, pattern)


def _is_allowed(flavor: Flavor, policy: Policy) -> bool:
    return (
        (not policy.allowed_flavors or any(_matches(flavor.name, pattern) for pattern in policy.allowed_flavors))
        and not any(_matches(flavor.name, pattern) for pattern in policy.denied_flavors)
        and policy.gpu_flavors != ("deny" if flavor.size.gpus else "only")
        and (flavor.size.tmp_mib > 0 or not policy.require_scratch)
    )


def _size_rank(flavor: Flavor) -> float:
    return max(1, flavor.size.cpus + flavor.ram_mib / GIB / 4 + 30 * flavor.size.gpus)


def _spec(flavor: Flavor, state: State, cluster: ClusterView, policy: Policy) -> NodeSpec:
    rules, shown = _rules_for(flavor.name, policy), state.shapes.get(flavor.name)
    size = estimated_size(flavor, policy)
    if shown:
        size = shown.size if cluster.counts_scratch else shown.size._replace(tmp_mib=size.tmp_mib)
    queues = None if rules.partitions is None else frozenset(rules.partitions)
    if queues is None and shown and shown.queues:
        queues = shown.queues | (cluster.queue_names - shown.other_queues)
    features = cluster.new_node_features | set(rules.features)
    if shown:
        features |= shown.features
    gpu_type = rules.gpu_type or (shown.gpu_type if shown else flavor.gpu_type or None)
    return NodeSpec(size, queues, features, gpu_type)
