"""How many more workers the quota and the policy allow, counting those on their way."""

import copy
import math
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

from controller.model.phase import Phase
from controller.model.reasons import JobReason
from controller.model.units import GIB, format_duration
from controller.planning.inputs import PlanInput
from controller.state.offerings import Offering

# This bounds a pass where nothing else does. The next pass goes on.
MAX_IN_ONE_PLAN = 1000
# After more rests than these in a row, a job of several nodes lets its early workers go.
BRIEF_RESTS = 5


class Refusal(NamedTuple):
    reason: JobReason
    detail: str
    """A clause that follows `but`, with the remedy."""
    by_count: bool = False
    """It is workers that are scarce, whatever their size."""
    passing: bool = False
    """It should lift within minutes."""


class _Limit(NamedTuple):
    left: float
    cost: Callable[[Offering], float]
    refusal: Refusal


class Headroom:
    def __init__(self, inputs: PlanInput, gone: Counter[str] | None = None) -> None:
        """As if the workers in `gone` were. What that would give back of the quota, the cloud does not tell."""
        self._inputs = inputs
        self._fleet = fleet_by_flavor(inputs) - (gone or Counter())
        self._spent = Counter[Offering]()
        self._lasting_only = False
        self._known_bounds: dict[Offering, list[tuple[int, Refusal]]] = {}

    def room_for(self, offering: Offering) -> int:
        return max(
            0, min(room for room, refusal in self._bounds(offering) if not (self._lasting_only and refusal.passing))
        )

    def refusal(self, offering: Offering, count: int = 1) -> Refusal | None:
        refusals = [refusal for room, refusal in self._bounds(offering) if room < count]
        return refusals[0]._replace(by_count=any(refusal.by_count for refusal in refusals)) if refusals else None

    def is_to_be_had(self, offering: Offering) -> bool:
        """Whether the fleet has the flavor, or nothing that is particular to it stands in the way."""
        _, by_flavor, _ = self._limits
        return self._fleet[offering.name] > 0 or all(limit.left >= 1 for limit in by_flavor[offering])

    def spend(self, offering: Offering, count: int) -> None:
        self._spent[offering] += count
        self._known_bounds = {}

    def after(self, bought: Counter[Offering]) -> "Headroom":
        left = self.copy()
        for offering, count in bought.items():
            left.spend(offering, count)
        return left

    def copy(self, *, lasting_only: bool = False) -> "Headroom":
        twin = copy.copy(self)
        twin._spent, twin._lasting_only = self._spent.copy(), lasting_only
        return twin

    def _bounds(self, offering: Offering) -> list[tuple[int, Refusal]]:
        if offering not in self._known_bounds:
            ours, by_flavor, quota = self._limits
            self._known_bounds[offering] = [
                (math.floor((left - sum(cost(other) * n for other, n in self._spent.items())) / each + 1e-9), refusal)
                for left, cost, refusal in (*ours, *by_flavor[offering], *quota)
                if (each := cost(offering))
            ]
        return self._known_bounds[offering]

    @cached_property
    def _limits(self) -> tuple[list[_Limit], dict[Offering, list[_Limit]], list[_Limit]]:
        """Most passes buy nothing, and so never ask."""
        inputs, fleet, ordered = self._inputs, self._fleet, Counter[str]()
        for intent in inputs.state.intents:
            ordered[intent.flavor] += intent.count
        ours = [*_barriers(inputs), *_policy_limits(inputs, fleet)]
        ours.append(_Limit(MAX_IN_ONE_PLAN, _one, _limit("one plan launches no more than this one does")))
        by_flavor = {o: list(_flavor_limits(inputs, o, fleet, ordered)) for o in inputs.offerings.values()}
        return ours, by_flavor, list(_shared_quota(inputs, ordered))


def fleet_by_flavor(inputs: PlanInput) -> Counter[str]:
    """Every worker that costs money or soon will, also those that are being deleted."""
    fleet = Counter(member.record.flavor for member in inputs.roster.members if member.record.phase is not Phase.GONE)
    for intent in inputs.state.intents:
        fleet[intent.flavor] += intent.count
    return fleet


def budget_left(inputs: PlanInput) -> float | None:
    policy, spending = inputs.policy, inputs.state.spending
    budgets = ((policy.budget_per_day, spending.today), (policy.budget_per_month, spending.this_month))
    return min((max(0, budget - spent) for budget, spent in budgets if budget is not None), default=None)


def lacks_prices(inputs: PlanInput) -> bool:
    """Whether the policy limits a cost that cannot be known."""
    limits_cost = inputs.policy.max_cost_per_hour is not None or budget_left(inputs) is not None
    return limits_cost and any(offering.allowed and offering.price is None for offering in inputs.offerings.values())


def _one(_: Offering) -> float:
    return 1


def _limit(detail: str, *, by_count: bool = False) -> Refusal:
    return Refusal(JobReason.LIMIT, detail, by_count)


def _barriers(inputs: PlanInput) -> Iterable[_Limit]:
    if inputs.protected:
        detail = "the fleet is PROTECTED after boot failures. Mend their cause and run `fleetkeeper start`"
        yield _Limit(0, _one, Refusal(JobReason.PROTECTED, detail))
    if problem := inputs.snapshot.cloud.view.inventory_problem:
        yield _Limit(0, _one, Refusal(JobReason.NO_VIEW, f"a new worker could not join. {str(problem).rstrip('.')}"))
    if lacks_prices(inputs):
        yield _Limit(0, _one, _limit("a limit on cost is set and prices are missing. Set them under `policy.flavors`"))
    if budget_left(inputs) == 0:
        yield _Limit(0, _one, Refusal(JobReason.BUDGET, "the budget is spent. Raise it, or wait for the next one"))


def _policy_limits(inputs: PlanInput, fleet: Counter[str]) -> Iterable[_Limit]:
    policy = inputs.policy

    def capped(key: str, cap: float, cost: Callable[[Offering], float]) -> _Limit:
        used = sum(cost(inputs.offerings[name]) * n for name, n in fleet.items() if name in inputs.offerings)
        return _Limit(cap - used, cost, _limit(f"that would exceed `policy.{key}` ({cap:g})"))

    if policy.max_workers is not None:
        refusal = _limit(f"that would exceed `policy.max_workers` ({policy.max_workers})", by_count=True)
        yield _Limit(policy.max_workers - fleet.total(), _one, refusal)
    if policy.max_cost_per_hour is not None:
        yield capped("max_cost_per_hour", policy.max_cost_per_hour, lambda offering: offering.price or 0)
    if policy.max_memory_gib is not None:
        yield capped("max_memory_gib", policy.max_memory_gib, lambda offering: offering.flavor.ram_mib / GIB)
    if (rate := policy.max_launches_per_minute) is not None:
        recent = sum(count for at, count in inputs.state.launches if not inputs.reached(at + policy.launch_window))
        detail = f"`policy.max_launches_per_minute` ({rate:g}) is used up for now"
        yield _Limit(max(1, rate) - recent, _one, Refusal(JobReason.LIMIT, detail, passing=True))


_QUOTA_COUNTS: tuple[Callable[[Offering], float], ...] = (
    _one,
    lambda offering: offering.flavor.size.cpus,
    lambda offering: offering.flavor.ram_mib,
    lambda offering: offering.flavor.size.gpus,
)


def _shared_quota(inputs: PlanInput, ordered: Counter[str]) -> Iterable[_Limit]:
    """The cloud gives no totals. But each is at least what any one flavor's available count adds up to."""
    offerings = inputs.offerings.values()
    if any(offering.flavor.available is None for offering in offerings):
        return
    for cost in _QUOTA_COUNTS:
        total = max((cost(offering) * (offering.flavor.available or 0) for offering in offerings), default=0)
        left = total - sum(cost(offering) * ordered[offering.name] for offering in offerings)
        yield _Limit(left, cost, Refusal(JobReason.QUOTA, "the cloud's quota is used up", by_count=cost is _one))


def _flavor_limits(
    inputs: PlanInput, offering: Offering, fleet: Counter[str], ordered: Counter[str]
) -> Iterable[_Limit]:
    name = offering.name

    def this_one(other: Offering) -> float:
        return other is offering

    if offering.max_workers is not None:
        refusal = _limit(f"`policy.flavors` allows no more than {offering.max_workers} of {name}")
        yield _Limit(offering.max_workers - fleet[name], this_one, refusal)
    if offering.flavor.available is not None:
        refusal = Refusal(JobReason.QUOTA, f"the cloud's quota has no room for more of {name}")
        yield _Limit(offering.flavor.available - ordered[name], this_one, refusal)
    if (rest := inputs.state.resting.get(name)) and not inputs.reached(rest.until):
        detail = f"{name} failed or was refused, and is tried again in {format_duration(rest.until - inputs.now)}"
        yield _Limit(0, this_one, Refusal(JobReason.FLAVOR_RESTING, detail, passing=rest.failures <= BRIEF_RESTS))
