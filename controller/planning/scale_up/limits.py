"""How many more workers the quota and the policy allow, counting those on their way."""

import copy
import math
import sys
from collections import Counter
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

from controller.model.actions import Launch
from controller.model.cloud import Quota
from controller.model.phase import Phase
from controller.model.pools import OfferingId, PoolSpec
from controller.model.reasons import JobReason
from controller.model.units import GIB, MINUTE, format_duration
from controller.planning.inputs import PlanInput, PoolInput
from controller.policy import Policy
from controller.state.backoff import retry_key
from controller.state.failures import failing_flavors
from controller.state.offerings import Offering, price_paid
from controller.state.worker_record import WorkerRecord

# The most workers in one plan, which bounds a pass where no limit does. The next pass launches the rest.
MAX_IN_ONE_PLAN = 1000
# After more back-offs of a flavor than these in a row, a job of several nodes lets go of the workers that it has.
BRIEF_BACKOFFS = 5
# The retries before this many failures take about 15 s, which is little against hours in a dearer pool.
FAILED_LAUNCHES_TO_MOVE = 3
AVOIDED_AFTER_A_LOST_LAUNCH = 2 * MINUTE


class Refusal(NamedTuple):
    """Why no more workers of an offering may be launched."""

    reason: JobReason
    detail: str
    """The cause, as a clause that follows `but`."""
    by_count: bool = False
    """Whether the number of workers is what is scarce, whatever their size."""
    passing: bool = False
    """Whether the refusal should lift within minutes."""
    setting: str = ""


_ONE_PLAN = Refusal(JobReason.LIMIT, "one plan launches no more than this one does", passing=True)
_Cost = Callable[[Offering], float]


@dataclass(frozen=True, eq=False, slots=True)
class _Limit:
    left: float
    cost: _Cost
    """How much of `left` one worker of an offering takes. 0 where the limit does not apply."""
    refusal: Refusal


class _Limits(dict[Offering, list[tuple[_Limit, float]]]):
    """Each offering's limits, with what a worker takes of them. Most passes buy nothing, and so never ask."""

    def __init__(self, inputs: PlanInput, gone: Collection[WorkerRecord]) -> None:
        self._inputs = inputs
        self._ordered = Counter[OfferingId]()
        for name, pool in inputs.pools.items():
            for launch in pool.state.pending_launches:
                self._ordered[OfferingId(name, launch.flavor)] += launch.awaited
        # A worker counts while it costs money: also one that is being deleted, or whose pool is stale or dropped.
        present = Counter(each.offering for each in inputs.state.workers.values() if not each.removal.surely_gone)
        self.fleet = present + self._ordered - Counter(record.offering for record in gone)
        # The quota that a cloud states is that of its listing, with no share for a worker that the listing lacks.
        self._beyond_listing = self._ordered.copy()
        self._beyond_listing.subtract(record.offering for record in gone if record.phase is not Phase.GONE)

    def __missing__(self, offering: Offering) -> list[tuple[_Limit, float]]:
        limits = (*self._ours, *self.of_flavor(offering), *self._quotas)
        return self.setdefault(offering, [(limit, cost) for limit in limits if (cost := limit.cost(offering))])

    def of_flavor(self, offering: Offering) -> Iterable[_Limit]:
        return _flavor_limits(self._inputs, offering, self.fleet[offering.id], self._ordered[offering.id])

    @cached_property
    def _ours(self) -> list[_Limit]:
        one_plan = _Limit(MAX_IN_ONE_PLAN, _one, _ONE_PLAN)
        return [*_barriers(self._inputs), *_policy_limits(self._inputs, self.fleet), one_plan]

    @cached_property
    def _quotas(self) -> list[_Limit]:
        pools = self._inputs.pools.values()
        return [limit for pool in pools for limit in _quota(self._inputs, pool, self._beyond_listing)]


class Headroom:
    def __init__(self, inputs: PlanInput, gone: Collection[WorkerRecord] = ()) -> None:
        """Our limits and the stated quotas count as if the workers in `gone` were deleted.

        A flavor's `available` stays as it is, since nothing tells what a deletion would add to it.
        """
        self._limits = _Limits(inputs, gone)
        self._spent: dict[_Limit, float] = {}
        self._lasting_only = False
        self._known_room: dict[Offering, int] = {}

    def room_for(self, offering: Offering) -> int:
        if offering not in self._known_room:
            bounds = (room for room, refusal in self._bounds(offering) if not (self._lasting_only and refusal.passing))
            self._known_room[offering] = max(0, min(bounds, default=sys.maxsize))
        return self._known_room[offering]

    def refusal(self, offering: Offering, count: int = 1) -> Refusal | None:
        refusals = [refusal for room, refusal in self._bounds(offering) if room < count]
        return refusals[0]._replace(by_count=any(refusal.by_count for refusal in refusals)) if refusals else None

    def under_tightest_limit(self, offering: Offering) -> Callable[[Offering], bool]:
        """Returns the test of whether a worker of another offering takes of the limit that leaves this one least."""
        tightest, _ = min(self._limits[offering], key=lambda each: each[0].left / each[1])
        return lambda other: tightest.cost(other) > 0

    def is_to_be_had(self, offering: Offering) -> bool:
        """Whether the fleet has a worker of the offering, or none of the offering's own limits forbids one."""
        return self._limits.fleet[offering.id] > 0 or all(limit.left >= 1 for limit in self._limits.of_flavor(offering))

    def spend(self, offering: Offering, count: int) -> None:
        for limit, cost in self._limits[offering]:
            self._spent[limit] = self._spent.get(limit, 0) + cost * count
        self._known_room = {}

    def after(self, bought: Counter[Offering]) -> "Headroom":
        left = self.copy()
        for offering, count in bought.items():
            left.spend(offering, count)
        return left

    def copy(self, *, lasting_only: bool = False) -> "Headroom":
        """With `lasting_only`, the copy overlooks the refusals that should lift within minutes."""
        clone = copy.copy(self)
        clone._spent, clone._known_room = self._spent.copy(), {}
        clone._lasting_only |= lasting_only
        return clone

    def _bounds(self, offering: Offering) -> Iterator[tuple[int, Refusal]]:
        for limit, cost in self._limits[offering]:
            yield math.floor((limit.left - self._spent.get(limit, 0)) / cost + 1e-9), limit.refusal


def budget_left(inputs: PlanInput) -> float | None:
    return min((budget.left for budget in inputs.budgets), default=None)


def launches_left(inputs: PlanInput, apart_from: Container[str]) -> float:
    """Returns how many workers `max_launches_per_minute` still allows, not counting the launches with these tokens."""
    policy, passed = inputs.policy, inputs.deadlines.passed_or_add
    if policy.max_launches_per_minute is None:
        return math.inf
    recent = (each for each in inputs.state.recent_launches if not passed(each.at + policy.launch_window))
    return max(1, policy.max_launches_per_minute) - sum(each.count for each in recent if each.token not in apart_from)


def lacks_prices(inputs: PlanInput) -> bool:
    """Whether the policy limits a cost that cannot be known."""
    unpriced_in = {each.pool for each in inputs.offerings.values() if each.allowed and each.price is None}
    pools = inputs.snapshot.pools
    return any(inputs.policy.limits_cost or pools[name].max_cost_per_hour is not None for name in unpriced_in)


def _one(_: Offering) -> float:
    return 1


def _exceeds(setting: str, value: object, *, by_count: bool = False) -> Refusal:
    return Refusal(JobReason.LIMIT, f"that would exceed `{setting}` ({value})", by_count, setting=setting)


def _only_in(pool: str, cost: _Cost = _one) -> _Cost:
    return lambda offering: cost(offering) if offering.pool == pool else 0


def _used(inputs: PlanInput, workers: Counter[OfferingId], cost: _Cost) -> float:
    return sum(cost(inputs.offerings[id]) * count for id, count in workers.items() if id in inputs.offerings)


def _barriers(inputs: PlanInput) -> Iterable[_Limit]:
    """Yields the limits of zero, each of which forbids any launch in one pool or in all."""
    # While one pool's launches fail, its jobs go to another. If there is none, the plan still wants the launch.
    failing = {name: until for name, pool in inputs.pools.items() if (until := _launches_fail_until(pool, inputs))}
    can_buy = {name for name, pool in inputs.pools.items() if pool.may_act and not pool.protected}
    for name, pool in inputs.pools.items():
        if pool.protected:
            what = "the fleet" if inputs.protected else f"the pool {name}"
            detail = f"{what} is PROTECTED after boot failures"
            yield _Limit(0, _only_in(name), Refusal(JobReason.PROTECTED, detail))
        if problem := pool.cloud.view.inventory_problem:
            detail = f"a new worker could not join. {problem.detail.rstrip('.')}"
            yield _Limit(0, _only_in(name), Refusal(JobReason.NO_VIEW, detail))
        if inputs.may_act and not inputs.counts_on(pool):
            yield _Limit(0, _only_in(name), Refusal(JobReason.NO_VIEW, f"the cloud of the pool {name} cannot be read"))
        if name in failing and can_buy - failing.keys() and not inputs.deadlines.passed_or_add(failing[name]):
            detail = f"the last launch in the pool {name} failed"
            yield _Limit(0, _only_in(name), Refusal(JobReason.FLAVOR_RESTING, detail, passing=True))
    if lacks_prices(inputs):
        detail = "a limit on cost is set and prices are missing under `policy.flavors`"
        yield _Limit(0, _one, Refusal(JobReason.LIMIT, detail, setting="policy.flavors"))
    if budget := inputs.spent_budget:
        setting = f"policy.budget_per_{budget.period}"
        detail = f"the budget is spent: `{setting}` ({inputs.money(budget.amount)})"
        refusal = Refusal(JobReason.BUDGET, detail, setting=setting)
        # A budget that drains leaves alone what is free, as it does with the workers.
        yield _Limit(0, lambda offering: not (budget.drains and offering.price == 0), refusal)


def _launches_fail_until(pool: PoolInput, inputs: PlanInput) -> float | None:
    """Returns when the pool is worth another try, if its last launch has failed and a dearer pool is the better bet."""
    if not (retry := inputs.state.retries.get(retry_key(Launch.kind, pool.name))):
        return None
    # The back-off of a launch of unknown outcome has run out by the time that its workers are given up on.
    if (lost_at := pool.state.lost_launch_at) and inputs.now < lost_at + AVOIDED_AFTER_A_LOST_LAUNCH:
        return lost_at + AVOIDED_AFTER_A_LOST_LAUNCH
    return retry.until if retry.failures >= FAILED_LAUNCHES_TO_MOVE else None


def _policy_limits(inputs: PlanInput, fleet: Counter[OfferingId]) -> Iterable[_Limit]:
    policy = inputs.policy
    yield from _caps(inputs, fleet, "policy", policy, inputs.state.pools)
    for name, pool in inputs.pools.items():
        yield from _caps(inputs, fleet, f"pools.{name}", pool.spec, [name])
    if (most := policy.max_memory_gib) is not None:
        used = _used(inputs, fleet, _gib)
        yield _Limit(most - used, _gib, _exceeds("policy.max_memory_gib", f"{most:g}"))
    if (rate := policy.max_launches_per_minute) is not None:
        # A launch that may be repeated at any moment keeps its share, or another pool could use it in the same pass.
        repeatable = (pool.state for pool in inputs.pools.values() if pool.spec.repeats_launches and pool.may_act)
        in_doubt = {
            each.token: each.ordered for pool in repeatable for each in pool.pending_launches if each.unknown_since
        }
        setting = "policy.max_launches_per_minute"
        refusal = Refusal(JobReason.LIMIT, f"`{setting}` ({rate:g}) is used up for now", passing=True, setting=setting)
        yield _Limit(launches_left(inputs, apart_from=in_doubt) - sum(in_doubt.values()), _one, refusal)


def _caps(
    inputs: PlanInput, fleet: Counter[OfferingId], section: str, caps: Policy | PoolSpec, pools: Collection[str]
) -> Iterable[_Limit]:
    """Yields the limits on the number and on the cost of all workers in `pools`."""

    def price(offering: Offering) -> float:
        return (offering.price or 0) if offering.pool in pools else 0

    if caps.max_workers is not None:
        left = caps.max_workers - sum(count for id, count in fleet.items() if id.pool in pools)
        refusal = _exceeds(f"{section}.max_workers", caps.max_workers, by_count=True)
        yield _Limit(left, lambda offering: offering.pool in pools, refusal)
    if (most := caps.max_cost_per_hour) is not None:
        # A worker with a price of its own counts at that price.
        repriced = (m.record for m in inputs.roster.members if m.record.price is not None and m.record.pool in pools)
        extra = sum(
            (price_paid(record, inputs.state, inputs.policy) or 0) - price(inputs.offerings[record.offering])
            for record in repriced
            if not record.removal.surely_gone and record.offering in inputs.offerings
        )
        refusal = _exceeds(f"{section}.max_cost_per_hour", inputs.money(most))
        yield _Limit(most - _used(inputs, fleet, price) - extra, price, refusal)


def _gib(offering: Offering) -> float:
    return offering.flavor.ram_mib / GIB


def _quota(inputs: PlanInput, pool: PoolInput, changes: Counter[OfferingId]) -> Iterable[_Limit]:
    """Yields what is left of each total that the provider states, once these workers have come or gone."""
    whose = "the cloud's quota" if len(inputs.pools) == 1 else f"the quota of the pool {pool.name}"
    for resource, left in pool.cloud.view.quota._asdict().items():
        if left is not None:
            cost = _only_in(pool.name, partial(_quota_taken, resource))
            refusal = Refusal(JobReason.QUOTA, f"{whose} is used up", by_count=resource == "workers")
            yield _Limit(left - _used(inputs, changes, cost), cost, refusal)


def _quota_taken(resource: str, offering: Offering) -> float:
    return float(getattr(Quota.taken_by(offering.flavor), resource))


def _flavor_limits(inputs: PlanInput, offering: Offering, in_fleet: int, ordered: int) -> Iterable[_Limit]:
    name, backoff = inputs.name_of(offering), inputs.state.pools[offering.pool].flavor_backoff.get(offering.name)

    def this_one(other: Offering) -> float:
        return other is offering

    if offering.name in failing_flavors(inputs.state.pools[offering.pool], inputs.fleet_rules):
        detail = f"too many workers of {name} in a row were of no use"
        yield _Limit(0, this_one, Refusal(JobReason.PROTECTED, detail))
    if offering.max_workers is not None:
        detail = f"`policy.flavors` allows no more than {offering.max_workers} of {name}"
        refusal = Refusal(JobReason.LIMIT, detail, setting="policy.flavors")
        yield _Limit(offering.max_workers - in_fleet, this_one, refusal)
    if offering.flavor.available is not None:
        refusal = Refusal(JobReason.QUOTA, f"the cloud's quota has no room for more of {name}")
        yield _Limit(offering.flavor.available - ordered, this_one, refusal)
    if backoff and not inputs.deadlines.passed_or_add(backoff.until):
        detail = f"{name} failed or was refused, and is tried again in {format_duration(backoff.until - inputs.now)}"
        yield _Limit(0, this_one, Refusal(JobReason.FLAVOR_RESTING, detail, passing=backoff.failures <= BRIEF_BACKOFFS))
