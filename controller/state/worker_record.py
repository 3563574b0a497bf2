"""What is remembered of one worker. `controller.state.lifecycle` alone changes its phase, join stage and condition."""

from dataclasses import dataclass, replace
from enum import StrEnum, auto
from typing import Self

from controller.model.phase import Phase
from controller.model.pools import OfferingId
from controller.model.purpose import NO_PURPOSE, Purpose
from controller.state.timers import Timer, Timestamp


class JoinStage(StrEnum):
    WAITING = auto()
    CONFIGURED = auto()
    """The playbook has succeeded on the worker, but its node has not responded yet."""
    JOINED = auto()
    ADMITTED = auto()
    """The scheduler has been told to put the node to work."""


@dataclass(frozen=True, slots=True)
class Joining:
    """How far a worker has come toward taking jobs."""

    deadline: Timer
    stage: JoinStage = JoinStage.WAITING
    inherited_node: bool = False
    """Whether the node under the worker's name still describes an earlier worker of that name or address."""
    in_playbook: bool = False
    """Whether the playbook's files may name the worker, so that another run must remove it once it is gone."""
    playbook_failures: int = 0
    playbook_error: str = ""
    probation_ends: Timer | None = None
    judged: bool = False
    """Whether the worker can no longer count toward `PROTECTED`. See `controller.state.probation`."""
    purpose: Purpose = NO_PURPOSE
    """What the worker was bought for, until it has run a job or those jobs have failed to start on it."""
    blocked_since: Timer | None = None
    """When the scheduler first named a cause that keeps such a job off the empty worker."""


class Condition(StrEnum):
    HEALTHY = auto()
    UNHEALTHY = auto()
    """The cloud or the scheduler shows the worker as broken."""
    LOST = auto()
    """Both show the worker as broken."""
    DEAD = auto()
    """Both have done so for long enough to count the worker's jobs as lost."""


@dataclass(frozen=True, slots=True)
class Health:
    condition: Condition = Condition.HEALTHY
    unhealthy_since: Timer | None = None
    lost_since: Timer | None = None
    lost_a_job: bool = False
    """Whether the node fell silent under a job, which may still mention the node's name."""
    fault: str = ""
    """Why the worker is replaced. That verdict stands even if the condition improves."""
    failed_at: Timestamp | None = None


class Override(StrEnum):
    """What an operator has asked for one worker, in place of the planner's own decision."""

    DRAIN = auto()
    REMOVE = auto()
    FORCE_REMOVE = auto()


@dataclass(frozen=True, slots=True)
class Removal:
    """What hastens or holds off a worker's removal, and how far the removal has come."""

    idle_since: Timer | None = None
    override: Override | None = None
    keep_until: Timestamp | None = None
    delete_failures: int = 0
    delete_again_at: Timestamp | None = None
    """When to repeat a delete that the cloud has accepted, if the worker is still listed then."""
    surely_gone: bool = False
    """Whether a second listing agrees that the worker is gone. A single one can omit a worker that is not."""
    forgotten_at: Timestamp | None = None
    """When the scheduler was last told to forget the worker's node."""
    too_old: bool = False
    """Whether it is the worker's turn to be replaced for its age. See `controller.state.ageing`."""

    @property
    def requested(self) -> bool:
        return self.override in (Override.REMOVE, Override.FORCE_REMOVE)

    @property
    def delete_accepted(self) -> bool:
        return self.delete_again_at is not None


@dataclass(frozen=True, slots=True)
class WorkerRecord:
    name: str
    offering: OfferingId
    phase: Phase
    requested_at: Timestamp
    since: Timestamp
    """When the worker entered its phase."""
    joining: Joining
    health: Health = Health()
    removal: Removal = Removal()
    node: str = ""
    """The worker's name in the scheduler, once its node has been seen."""
    price: float | None = None
    """What the provider last said an hour of this worker costs. None: its offering's price."""
    adopted: bool = False
    """Whether the cloud listed the worker without our having ordered it."""
    request: str = ""
    """The id of the operator's request that launched the worker, if any."""
    spot: bool = False
    reclaimed: bool = False
    """Whether the cloud has taken the worker back, or has given notice. A later listing without that undoes nothing."""

    @property
    def pool(self) -> str:
        return self.offering.pool

    @property
    def flavor(self) -> str:
        return self.offering.flavor

    @property
    def joined(self) -> bool:
        return self.joining.stage in (JoinStage.JOINED, JoinStage.ADMITTED)

    def without_purpose(self) -> Self:
        if self.joining.purpose == NO_PURPOSE:
            return self
        return replace(self, joining=replace(self.joining, purpose=NO_PURPOSE, blocked_since=None))
