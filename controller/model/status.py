"""The fleet status, through which operators start and stop the fleet, and its transitions."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto

from controller.model.note import NO_NOTE, Note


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
    note: Note = NO_NOTE
    """Who asked for the stop, and why."""

    def __str__(self) -> str:
        return self.note.appended_to(self.status)

    def moved_on(self, status: FleetStatus) -> "FleetState":
        immediate = self.immediate and status is FleetStatus.STOPPING
        return FleetState(status, immediate, self.note if status in STOP_STATUSES else NO_NOTE)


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


def requested(current: FleetState | None, *, start: bool, immediate: bool = False, note: Note = NO_NOTE) -> FleetState:
    """What `start` or `stop` leaves in the status file: a fleet that is heading there gets at most a new reason."""
    if start:
        if current and current.status in {*START_STATUSES, FleetStatus.RUNNING}:
            return current
        return FleetState(FleetStatus.START_REQUESTED)
    if not (current and current.status in STOP_STATUSES):
        return FleetState(FleetStatus.STOP_REQUESTED, immediate, note)
    if immediate and not current.immediate:
        return FleetState(FleetStatus.STOP_REQUESTED, immediate, note.after(current.note))
    return replace(current, note=note) if note.reason else current
