"""The outcome of one pass, for whoever watches the controller."""

from dataclasses import dataclass

from controller.model.memory import Memory
from controller.model.plan import Plan
from controller.model.snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class Publication:
    at: float
    snapshot: Snapshot
    memory: Memory
    plan: Plan
    pass_seconds: float = 0


@dataclass(frozen=True, slots=True)
class Heartbeat:
    """The reconciler is alive, and its last publication still holds."""

    at: float
    cluster_read_at: float | None
    cloud_read_at: float | None
