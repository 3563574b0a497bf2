"""What every stage of one planning pass works from."""

from dataclasses import dataclass
from typing import Self

from controller.catalogue import Offer, catalogue
from controller.fleet import STOP_STATUSES
from controller.model.cluster import ClusterView
from controller.model.memory import Memory
from controller.model.snapshot import Snapshot
from controller.model.status import FleetStatus
from controller.policy import FleetRules, Policy, Rules
from controller.roster import Roster, take_roll
from controller.units import MINUTE

# What is assumed until a boot and a playbook run have been timed.
FIRST_BOOT_GUESS = 120
FIRST_JOIN_GUESS = 90
# A delete or a stop that has taken this long will not end by itself.
STUCK_AFTER = 30 * MINUTE


@dataclass(slots=True)
class Situation:
    snapshot: Snapshot
    memory: Memory
    policy: Policy
    fleet_rules: FleetRules
    now: float
    roster: Roster
    offers: dict[str, Offer]
    next_deadline: float | None = None

    @classmethod
    def of(cls, snapshot: Snapshot, memory: Memory, rules: Rules, now: float) -> Self:
        roster = take_roll(snapshot, memory.workers, rules.policy.ignore_workers)
        offers = catalogue(memory, snapshot.cluster.view, rules.policy)
        return cls(snapshot, memory, rules.policy, rules.fleet, now, roster, offers)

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
        failures = len(self.memory.boot_failures)
        return self.snapshot.fleet.status is FleetStatus.PROTECTED or 0 < self.fleet_rules.protected_after <= failures

    @property
    def may_act(self) -> bool:
        return self.snapshot.sighted and not self.memory.paused

    @property
    def boot_seconds(self) -> float:
        return FIRST_BOOT_GUESS if self.memory.boot_seconds is None else self.memory.boot_seconds

    @property
    def join_seconds(self) -> float:
        return FIRST_JOIN_GUESS if self.memory.join_seconds is None else self.memory.join_seconds

    @property
    def lead_time(self) -> float:
        """From ordering a worker until it takes jobs."""
        return self.boot_seconds + self.join_seconds
