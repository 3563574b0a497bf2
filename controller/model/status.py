"""The fleet status, through which operators start and stop the fleet."""

from dataclasses import dataclass
from enum import StrEnum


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
    """A stop that does not wait for running jobs."""
