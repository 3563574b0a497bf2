"""What can be bought: each pool's flavors, as the policy and the scheduler's own nodes correct them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import groupby, starmap
from operator import itemgetter
from typing import NamedTuple

from controller.model.cloud import Flavor, Market
from controller.model.cluster import ON_DEMAND_FEATURE, ClusterView
from controller.model.pools import OfferingId
from controller.model.units import GIB
from controller.policy import FlavorRules, Policy
from controller.state.node_specs import NodeSpec, NodeSpecs
from controller.state.records import NodeTemplate, State
from controller.state.worker_record import WorkerRecord

_NO_RULES = FlavorRules()
# A free flavor weighs this share of the cheapest for its size, so that among free ones the smallest that fits wins.
ALMOST_FREE = 1e-6


class SpotTerms(NamedTuple):
    price: float
    spec: NodeSpec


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
    held_for_price: bool = False
    """Whether only its missing price keeps the offering from being `allowed`, among pools or under a limit on cost."""
    spot: SpotTerms | None = None
    """The flavor on spot, where the choice of market is ours. `price`, `weight` and `spec` are then on-demand's."""

    @property
    def id(self) -> OfferingId:
        return OfferingId(self.pool, self.flavor.name)

    @property
    def name(self) -> str:
        return self.flavor.name

    @property
    def weight_for_size(self) -> float:
        """Rounded, so that flavors whose prices go with their size come out equal."""
        return float(f"{self.weight / _size_rank(self.flavor):.9g}")

    @property
    def special(self) -> bool:
        """Whether the offering is bought only for jobs that need its GPUs or its memory."""
        return self.flavor.special and not self.preferred


Offerings = dict[OfferingId, Offering]


@dataclass(frozen=True, slots=True)
class _Sources:
    """All that the offerings depend on. It seldom changes from one pass to the next."""

    pools: tuple[str, ...]
    flavors: tuple[tuple[str, Flavor, NodeTemplate | None], ...]
    """Each flavor, with its pool and with what its nodes have shown."""
    cluster: ClusterView
    policy: Policy = field(hash=False)


def list_offerings(state: State, pools: Collection[str], cluster: ClusterView, policy: Policy) -> Offerings:
    """Returns the offerings of the pools, cheapest first. At equal prices, the earlier pool's, and then the smaller."""
    flavors = tuple(
        (pool, flavor, state.pools[pool].node_templates.get(name))
        for pool in pools
        for name, flavor in sorted(state.pools[pool].flavors.items())
    )
    return dict(_offerings(_Sources(tuple(pools), flavors, replace(cluster, jobs=(), nodes=()), policy)))


@lru_cache(maxsize=1)
def _offerings(sources: _Sources) -> Offerings:
    policy, flavors = sources.policy, {OfferingId(pool, flavor.name): flavor for pool, flavor, _ in sources.flavors}
    weight = _weights(flavors, policy)
    specs = {
        pool: NodeSpecs({flavor: shown for _, flavor, shown in of_pool}, sources.cluster, policy)
        for pool, of_pool in groupby(sources.flavors, key=itemgetter(0))
    }

    # Size can stand in for a missing price, but not to tell which of two pools is the cheaper, nor toward a limit.
    has_prices = any(_price(id, flavor.price, policy) is not None for id, flavor in flavors.items())
    needs_prices = len(sources.pools) > 1 or (policy.limits_cost and has_prices)
    has_spot = any(flavor.may_be_spot for flavor in flavors.values())

    def offering(id: OfferingId, flavor: Flavor) -> Offering:
        rules, price = _rules_for(id, policy), _price(id, flavor.price, policy)
        wanted = not denied_by(id, flavor, policy)
        lacks_price = wanted and price is None and needs_prices
        spec = specs[id.pool].of(flavor, rules)
        spec, spot = _in_its_markets(flavor, spec) if has_spot else (spec, None)
        return Offering(
            id.pool,
            flavor,
            flavor.market,
            price,
            weight[id],
            spec,
            allowed=wanted and not lacks_price,
            max_workers=rules.max_workers,
            preferred=id.is_named(policy.preferred_flavor),
            held_for_price=lacks_price,
            spot=spot,
        )

    def order(each: Offering) -> tuple[float, int, float]:
        return 0 if each.price == 0 else each.weight, sources.pools.index(each.pool), _size_rank(each.flavor)

    return {each.id: each for each in sorted(starmap(offering, flavors.items()), key=order)}


def _in_its_markets(flavor: Flavor, spec: NodeSpec) -> tuple[NodeSpec, SpotTerms | None]:
    """In a fleet with spot, the market alone decides on `ON_DEMAND_FEATURE`, whatever any node has shown."""
    on_spot = replace(spec, features=spec.features - {ON_DEMAND_FEATURE})
    if flavor.market is Market.SPOT:
        return on_spot, None
    on_demand = replace(spec, features=spec.features | {ON_DEMAND_FEATURE})
    return on_demand, None if flavor.spot_price is None else SpotTerms(flavor.spot_price, on_spot)


def weights(state: State, policy: Policy) -> dict[OfferingId, float]:
    """Returns the offerings' prices, all above zero. One that has no price counts as dear as any for its size."""
    flavors = {OfferingId(name, f.name): f for name, pool in state.pools.items() for f in pool.flavors.values()}
    return _weights(flavors, policy)


def _weights(flavors: Mapping[OfferingId, Flavor], policy: Policy) -> dict[OfferingId, float]:
    prices = {id: _price(id, flavor.price, policy) for id, flavor in flavors.items()}
    rates = [price / _size_rank(flavors[id]) for id, price in prices.items() if price]
    rate_of = {None: max(rates, default=1), 0: min(rates, default=1) * ALMOST_FREE}
    return {
        id: price or rate_of[None if price is None else 0] * _size_rank(flavors[id]) for id, price in prices.items()
    }


def price_paid(record: WorkerRecord, state: State, policy: Policy) -> float | None:
    """Returns what an hour of this worker costs: by the policy, else by its own listing, else by its flavor's.

    Where the choice of market is ours, the policy's price is the on-demand one.
    """
    flavor = state.pools[record.pool].flavors.get(record.flavor)
    if record.spot and record.price is not None and flavor and flavor.market is Market.ON_DEMAND:
        return record.price
    return _price(record.offering, flavor.price if flavor and record.price is None else record.price, policy)


def _price(id: OfferingId, listed: float | None, policy: Policy) -> float | None:
    price = _rules_for(id, policy).price
    return listed if price is None else price


def _rules_for(id: OfferingId, policy: Policy) -> FlavorRules:
    for pattern, rules in policy.flavors.items():
        if id.matches(pattern):
            return rules
    return _NO_RULES


def denied_by(id: OfferingId, flavor: Flavor, policy: Policy) -> str:
    """Returns the key of the setting that rules the flavor out, or "" if none does."""
    denies = {
        "allowed_flavors": policy.allowed_flavors and not any(map(id.matches, policy.allowed_flavors)),
        "denied_flavors": any(map(id.matches, policy.denied_flavors)),
        "gpu_flavors": policy.gpu_flavors == ("deny" if flavor.size.gpus else "only"),
        "require_scratch": policy.require_scratch and not flavor.size.tmp_mib,
    }
    return next((f"policy.{key}" for key, applies in denies.items() if applies), "")


def _size_rank(flavor: Flavor) -> float:
    return max(1, flavor.size.cpus + flavor.ram_mib / GIB / 4 + 30 * flavor.size.gpus)
