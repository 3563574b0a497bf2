"""The pools' flavors as the planner's offerings, and the check that they have prices if the cost is limited."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from adapters._shared.errors import UsageError
from controller.model.cloud import Flavor
from controller.model.cluster import ClusterView
from controller.model.units import some_of
from controller.policy import Policy, SpendingLimits
from controller.state.offerings import Offering, list_offerings
from controller.state.records import PoolState, State

_LIMITS = ("max_cost_per_hour", "budget_per_day", "budget_per_month")


FlavorsByPool = Mapping[str, Sequence[Flavor]]


def offerings_of(flavors: FlavorsByPool, policy: Policy, state: State | None = None) -> list[Offering]:
    """Return the offerings, cheapest first. With `state`, they have the sizes that the controller has learnt."""
    learnt = state.pools if state else {}
    pools = {
        name: replace(learnt.get(name, PoolState()), flavors={flavor.name: flavor for flavor in listed})
        for name, listed in flavors.items()
    }
    return list(list_offerings(State(pools=pools), pools, ClusterView(counts_scratch=False), policy).values())


def allowed_offerings(flavors: FlavorsByPool, policy: Policy) -> list[Offering]:
    return [offering for offering in offerings_of(flavors, policy) if offering.allowed]


def owners_limits(policy: Policy) -> dict[str, SpendingLimits]:
    """Return the entries for users and accounts by their keys, such as `policy.users.alice`."""
    sections = {"users": policy.users, "accounts": policy.accounts}
    return {f"policy.{key}.{name}": limits for key, entries in sections.items() for name, limits in entries.items()}


def cost_limits(policy: Policy) -> list[str]:
    sections = {"policy": policy, **owners_limits(policy)}
    return [f"{name}.{key}" for name, each in sections.items() for key in _LIMITS if getattr(each, key) is not None]


def require_prices(policy: Policy, flavors: FlavorsByPool) -> None:
    limits = cost_limits(policy)
    # Of several pools, a flavor without a price is only reported, so that one pool cannot hold up the others.
    wanted = (
        each for each in offerings_of(flavors, policy) if each.allowed or (each.held_for_price and len(flavors) == 1)
    )
    unpriced = [offering.name for offering in wanted if offering.price is None]
    if limits and unpriced:
        remedy = "Give each a `price` under policy.flavors, deny it, or limit policy.max_workers instead."
        raise UsageError(f"{limits[0]} limits the cost, but there are no prices for {some_of(unpriced)}.", remedy)
