"""The provider's flavors, as the policy and the scheduler's own nodes correct them."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from controller.model.cloud import Flavor
from controller.model.cluster import ClusterView
from controller.model.memory import Memory
from controller.model.resources import Resources
from controller.policy import FlavorRules, Policy
from controller.units import GIB

_NO_RULES = FlavorRules()


@dataclass(frozen=True, eq=False, slots=True)
class Machine:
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
class Offer:
    flavor: Flavor
    machine: Machine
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


def catalogue(memory: Memory, cluster: ClusterView, policy: Policy) -> dict[str, Offer]:
    """By name, cheapest first."""
    weight = weights(memory, policy)
    offers = [
        Offer(
            flavor,
            _machine(flavor, memory, cluster, policy),
            price_of(name, memory, policy),
            weight[name],
            _is_allowed(flavor, policy),
            _rules_for(name, policy).max_workers,
            name == policy.preferred_flavor,
        )
        for name, flavor in memory.flavors.items()
    ]
    return {offer.name: offer for offer in sorted(offers, key=lambda offer: (offer.weight, offer.name))}


def weights(memory: Memory, policy: Policy) -> dict[str, float]:
    """The prices, or if an allowed flavor lacks one, stand-ins that rank all flavors by size."""
    flavors = memory.flavors
    prices = {name: price_of(name, memory, policy) for name in flavors}
    priced = all(price or not _is_allowed(flavors[name], policy) for name, price in prices.items())
    return {name: (priced and price) or _size_rank(flavors[name]) for name, price in prices.items()}


def price_of(flavor: str, memory: Memory, policy: Policy) -> float | None:
    price = _rules_for(flavor, policy).price
    return memory.flavors[flavor].price if price is None and flavor in memory.flavors else price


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


def _machine(flavor: Flavor, memory: Memory, cluster: ClusterView, policy: Policy) -> Machine:
    rules, shown = _rules_for(flavor.name, policy), memory.shapes.get(flavor.name)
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
    return Machine(size, queues, features, gpu_type)
