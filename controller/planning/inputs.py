"""What every stage of one planning pass works from."""

from dataclasses import dataclass
from typing import Self

from controller.model.cluster import ClusterView
from controller.model.snapshot import Snapshot
from controller.model.status import STOP_STATUSES, FleetStatus
from controller.model.units import MINUTE
from controller.policy import FleetRules, Policy, Rules
from controller.state.offerings import Offering, catalogue
from controller.state.records import State
from controller.state.roster import Roster, build_roster

# What is assumed until a boot and a playbook run have been timed.
FIRST_BOOT_GUESS = 120
FIRST_JOIN_GUESS = 90
# A delete or a stop that has taken this long will not end by itself.
STUCK_AFTER = 30 * MINUTE


@dataclass(slots=True)
class PlanInput:
    snapshot: Snapshot
    state: State
    policy: Policy
    fleet_rules: FleetRules
    now: float
    roster: Roster
    offerings: dict[str, Offering]
    next_deadline: float | None = None

    @classmethod
    def of(cls, snapshot: Snapshot, state: State, rules: Rules, now: float) -> Self:
        roster = build_roster(snapshot, state.workers, rules.policy.ignore_workers)
        offerings = catalogue(state, snapshot.cluster.view, rules.policy)
        return cls(snapshot, state, rules.policy, rules.fleet, now, roster, offerings)

    def reached(self, moment: float) -> bool:
        """Whether the moment has come. If not, the plan asks to be made again then."""
        if moment <= self.now:
            return True
        self.wake_at(moment)
        return False

    def wake_at(self, moment: float) -> None:
        if moment > self.now and (self.next_deadline is None or moment < self.next_deadline):
            self.next_deadline = moment

    @property
    def cluster(self) -> ClusterView:
        return self.snapshot.cluster.view

    @property
    def stopping(self) -> bool:
        return self.snapshot.fleet.status in STOP_STATUSES

    @property
    def protected(self) -> bool:
        failures = len(self.state.boot_failures)
        return self.snapshot.fleet.status is FleetStatus.PROTECTED or 0 < self.fleet_rules.protected_after <= failures

    @property
    def may_act(self) -> bool:
        return self.snapshot.fresh and not self.state.paused

    @property
    def boot_seconds(self) -> float:
        return FIRST_BOOT_GUESS if self.state.boot_seconds is None else self.state.boot_seconds

    @property
    def join_seconds(self) -> float:
        return FIRST_JOIN_GUESS if self.state.join_seconds is None else self.state.join_seconds

    @property
    def lead_time(self) -> float:
        """From ordering a worker until it takes jobs."""
        return self.boot_seconds + self.join_seconds
