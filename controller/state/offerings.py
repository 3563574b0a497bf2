"""What can be bought: each pool's flavors, as the policy and the scheduler's own nodes correct them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import groupby
from operator import itemgetter

from controller.model.cloud import Flavor, Market
from controller.model.cluster import ClusterView
from controller.model.pools import OfferingId
from controller.model.units import GIB
from controller.policy import FlavorRules, Policy
from controller.state.node_specs import NodeSpec, NodeSpecs
from controller.state.records import NodeTemplate, State
from controller.state.worker_record import WorkerRecord

_NO_RULES = FlavorRules()
# A free flavor weighs this share of the cheapest for its size, so that among free ones the smallest that fits wins.
ALMOST_FREE = 1e-6


@dataclass(frozen=True, eq=False, slots=True)
class Offering:
    pool: str
    flavor: Flavor
    market: Market
    price: float | None
    weight: float
    """The cost that plans minimise; see `weights`."""
    spec: NodeSpec
    allowed: bool
    max_workers: int | None
    preferred: bool

    @property
    def id(self) -> OfferingId:
        return OfferingId(self.pool, self.flavor.name)

    @property
    def name(self) -> str:
        return self.flavor.name

    @property
    def special(self) -> bool:
        """Whether the offering is bought only for jobs that need its GPUs or its memory."""
        return self.flavor.special and not self.preferred


@dataclass(frozen=True, slots=True)
class _Sources:
    """All that the offerings depend on. It seldom changes from one pass to the next."""

    flavors: tuple[tuple[str, Flavor, NodeTemplate | None], ...]
    """Each flavor, with its pool and with what its nodes have shown."""
    cluster: ClusterView
    policy: Policy = field(hash=False)


def list_offerings(state: State, cluster: ClusterView, policy: Policy) -> dict[OfferingId, Offering]:
    """Returns the offerings of all pools, cheapest first. At equal weights, the earlier pool comes first."""
    flavors = tuple(
        (pool_name, flavor, pool.node_templates.get(name))
        for pool_name, pool in state.pools.items()
        for name, flavor in sorted(pool.flavors.items())
    )
    return dict(_offerings(_Sources(flavors, replace(cluster, jobs=(), nodes=()), policy)))


@lru_cache(maxsize=1)
def _offerings(sources: _Sources) -> dict[OfferingId, Offering]:
    policy = sources.policy
    weight = _weights({OfferingId(pool, flavor.name): flavor for pool, flavor, _ in sources.flavors}, policy)
    specs = {
        pool: NodeSpecs({flavor: shown for _, flavor, shown in flavors}, sources.cluster, policy)
        for pool, flavors in groupby(sources.flavors, key=itemgetter(0))
    }
    offerings = [
        Offering(
            pool,
            flavor,
            flavor.market,
            _price(flavor.name, flavor.price, policy),
            weight[OfferingId(pool, flavor.name)],
            specs[pool].of(flavor, _rules_for(flavor.name, policy)),
            _is_allowed(flavor, policy),
            _rules_for(flavor.name, policy).max_workers,
            flavor.name == policy.preferred_flavor,
        )
        for pool, flavor, _ in sources.flavors
    ]
    return {offering.id: offering for offering in sorted(offerings, key=lambda offering: offering.weight)}


def weights(state: State, policy: Policy) -> dict[OfferingId, float]:
    """Returns the offerings' prices, all above zero. One that has no price counts as dear as any for its size."""
    flavors = {OfferingId(name, f.name): f for name, pool in state.pools.items() for f in pool.flavors.values()}
    return _weights(flavors, policy)


def _weights(flavors: Mapping[OfferingId, Flavor], policy: Policy) -> dict[OfferingId, float]:
    prices = {id: _price(flavor.name, flavor.price, policy) for id, flavor in flavors.items()}
    rates = [price / _size_rank(flavors[id]) for id, price in prices.items() if price]
    rate_of = {None: max(rates, default=1), 0: min(rates, default=1) * ALMOST_FREE}
    return {
        id: price or rate_of[None if price is None else 0] * _size_rank(flavors[id]) for id, price in prices.items()
    }


def price_paid(record: WorkerRecord, state: State, policy: Policy) -> float | None:
    """Returns what an hour of this worker costs: by the policy, else by its own listing, else by its flavor's."""
    flavor = state.pools[record.pool].flavors.get(record.flavor)
    return _price(record.flavor, flavor.price if flavor and record.price is None else record.price, policy)


def _price(flavor: str, listed: float | None, policy: Policy) -> float | None:
    price = _rules_for(flavor, policy).price
    return listed if price is None else price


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
