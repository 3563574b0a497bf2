"""The fleet status, through which operators start and stop the fleet, and its transitions."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, StrEnum, auto


class FleetStatus(StrEnum):
    RUNNING = "RUNNING"
    STOP_REQUESTED = "STOP_REQUESTED"
    STOPPING = "STOPPING"
    STOPPED = "STOPPED"
    START_REQUESTED = "START_REQUESTED"
    STARTING = "STARTING"
    PROTECTED = "PROTECTED"


@dataclass(frozen=True, slots=True)
class FleetState:
    status: FleetStatus = FleetStatus.RUNNING
    immediate: bool = False
    """Whether a stop ends running jobs instead of waiting for them."""


STOP_STATUSES = frozenset({FleetStatus.STOP_REQUESTED, FleetStatus.STOPPING, FleetStatus.STOPPED})
START_STATUSES = frozenset({FleetStatus.START_REQUESTED, FleetStatus.STARTING})


class FleetFact(Enum):
    """What must hold for the controller to move the status on."""

    ALWAYS = auto()
    NOTHING_LEFT = auto()
    STRAY_WORKER = auto()
    QUEUES_REOPENED = auto()
    TOO_MANY_BOOT_FAILURES = auto()


# Only an operator's request leaves PROTECTED.
_TRANSITIONS = {
    FleetStatus.START_REQUESTED: (FleetFact.ALWAYS, FleetStatus.STARTING),
    FleetStatus.STARTING: (FleetFact.QUEUES_REOPENED, FleetStatus.RUNNING),
    FleetStatus.RUNNING: (FleetFact.TOO_MANY_BOOT_FAILURES, FleetStatus.PROTECTED),
    FleetStatus.STOP_REQUESTED: (FleetFact.ALWAYS, FleetStatus.STOPPING),
    FleetStatus.STOPPING: (FleetFact.NOTHING_LEFT, FleetStatus.STOPPED),
    FleetStatus.STOPPED: (FleetFact.STRAY_WORKER, FleetStatus.STOPPING),
}


def next_status(status: FleetStatus, facts: Collection[FleetFact]) -> FleetStatus | None:
    condition, following = _TRANSITIONS.get(status, (None, None))
    return following if condition is FleetFact.ALWAYS or condition in facts else None


def requested(current: FleetState | None, *, start: bool, immediate: bool = False) -> FleetState:
    """What `start` or `stop` leaves in the status file: no change if the fleet is heading there already."""
    if start:
        if current and current.status in {*START_STATUSES, FleetStatus.RUNNING}:
            return current
        return FleetState(FleetStatus.START_REQUESTED)
    if current and current.status in STOP_STATUSES and (current.immediate or not immediate):
        return current
    return FleetState(FleetStatus.STOP_REQUESTED, immediate)
