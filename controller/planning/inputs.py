"""What every stage of the planner reads."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from controller.model.budgets import Budget
from controller.model.cloud import CloudView
from controller.model.cluster import ClusterView
from controller.model.pools import OfferingId, PoolSpec
from controller.model.snapshot import Reading, Snapshot
from controller.model.status import STOP_STATUSES, FleetStatus
from controller.model.units import MINUTE, format_money
from controller.policy import FleetRules, Policy, Rules
from controller.state.budgets import fleet_budgets
from controller.state.failures import has_too_many_boot_failures
from controller.state.offerings import Offering, list_offerings, price_paid
from controller.state.records import PoolState, State
from controller.state.roster import Member, Roster, build_roster

# What is assumed until a boot and a playbook run have been timed.
FIRST_BOOT_GUESS = 120
FIRST_JOIN_GUESS = 90
# A delete or a stop that has taken this long will not end by itself.
STUCK_AFTER = 30 * MINUTE
# Jobs wait this long for a pool that cannot be read, since one lost reply must not send hours of work to a dearer one.
STALE_POOL_WAIT = MINUTE


@dataclass(frozen=True, slots=True)
class PoolInput:
    name: str
    spec: PoolSpec
    cloud: Reading[CloudView]
    state: PoolState
    may_act: bool
    """Whether the pool's workers may be launched, drained or deleted: its views are fresh, and there is no pause."""
    protected: bool
    """Whether too many boot failures in a row forbid launches in the pool."""

    @property
    def boot_seconds(self) -> float:
        return FIRST_BOOT_GUESS if self.state.boot_seconds is None else self.state.boot_seconds

    @property
    def join_seconds(self) -> float:
        return FIRST_JOIN_GUESS if self.state.join_seconds is None else self.state.join_seconds

    @property
    def lead_time(self) -> float:
        """The time from ordering a worker until it takes jobs."""
        return self.boot_seconds + self.join_seconds


@dataclass(slots=True)
class Deadlines:
    """Collects the moments for which the stages wait. The earliest is when the next pass is due."""

    now: float
    earliest: float | None = None

    def add(self, moment: float) -> None:
        if moment > self.now and (self.earliest is None or moment < self.earliest):
            self.earliest = moment

    def passed_or_add(self, moment: float) -> bool:
        """Asking and adding are one call, so that no stage can wait for a moment at which no pass comes."""
        self.add(moment)
        return moment <= self.now


@dataclass(frozen=True, slots=True)
class PlanInput:
    snapshot: Snapshot
    state: State
    policy: Policy
    fleet_rules: FleetRules
    settings_digest: str
    currency: str
    now: float
    pools: Mapping[str, PoolInput]
    roster: Roster
    offerings: Mapping[OfferingId, Offering]
    cheapest_weight: float
    """That of the cheapest allowed offering."""
    horizon: float
    """The latest start by a forecast that is still better than waiting for a new worker."""
    budgets: tuple[Budget, ...]
    deadlines: Deadlines
    """All that a stage may change here."""

    @classmethod
    def of(cls, snapshot: Snapshot, state: State, rules: Rules, now: float) -> Self:
        pools = {}
        for name, spec in snapshot.pools.items():
            pool, may_act = state.pools[name], snapshot.is_fresh(name) and not state.paused
            too_many_failures = pool.protected or has_too_many_boot_failures(pool, rules.fleet)
            protected = too_many_failures or snapshot.fleet.status is FleetStatus.PROTECTED
            pools[name] = PoolInput(name, spec, snapshot.clouds[name], pool, may_act, protected)
        roster = build_roster(snapshot, state, rules.policy.ignore_workers)
        offerings = list_offerings(state, snapshot.pools, snapshot.cluster.view, rules.policy)
        cheapest = min((offering.weight for offering in offerings.values() if offering.allowed), default=math.inf)
        lead_time = min(pool.lead_time for pool in pools.values())
        horizon = now + lead_time + rules.policy.patience if rules.policy.forecast else -math.inf
        settings = rules.policy, rules.fleet, rules.digest, rules.currency
        budgets = fleet_budgets(rules.policy, state.spending, now)
        return cls(
            snapshot, state, *settings, now, pools, roster, offerings, cheapest, horizon, budgets, Deadlines(now)
        )

    def pool_of(self, member: Member) -> PoolInput:
        return self.pools[member.record.pool]

    def counts_on(self, pool: PoolInput) -> bool:
        """Whether jobs are planned into the pool: it may act, or is expected to again in a moment."""
        if pool.may_act:
            return True
        needs_a_person = pool.cloud.problem is not None and pool.cloud.problem.needs_a_person
        return not (needs_a_person or self.deadlines.passed_or_add((pool.state.stale_since or 0) + STALE_POOL_WAIT))

    def must_empty(self, member: Member) -> bool:
        """Whether the worker takes no more jobs, whatever waits: it is reclaimed, old, retired or over budget."""
        record = member.record
        goes = record.reclaimed or record.removal.too_old or self.pool_of(member).spec.retired
        return goes or self.is_drained_for_budget(member)

    def is_drained_for_budget(self, member: Member) -> bool:
        budget = self.spent_budget
        return budget is not None and budget.drains and price_paid(member.record, self.state, self.policy) != 0

    @property
    def spent_budget(self) -> Budget | None:
        """The budget that is spent. Of two, the one that is renewed later."""
        return next((budget for budget in reversed(self.budgets) if not budget.left), None)

    def money(self, amount: float) -> str:
        return format_money(amount, self.currency)

    def offerings_named(self, name: str) -> list[Offering]:
        return [offering for offering in self.offerings.values() if offering.id.is_named(name)]

    def name_of(self, offering: Offering) -> str:
        return self.snapshot.name_of(offering.id)

    @property
    def cluster(self) -> ClusterView:
        return self.snapshot.cluster.view

    @property
    def offers_spot(self) -> bool:
        return any(offering.spot for offering in self.offerings.values())

    @property
    def stopping(self) -> bool:
        return self.snapshot.fleet.status in STOP_STATUSES

    @property
    def pause_in_words(self) -> str:
        return self.state.pause.in_words(self.policy.timezone)

    @property
    def protected(self) -> bool:
        return all(pool.protected for pool in self.pools.values())

    @property
    def may_act(self) -> bool:
        return any(pool.may_act for pool in self.pools.values())
