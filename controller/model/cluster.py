"""What a scheduler shows: jobs, nodes and queues."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple

from controller.model.resources import NOTHING, Needs, Resources


class Hold(StrEnum):
    """Why a waiting job would not start even on an empty worker."""

    HELD = auto()
    DEFERRED = auto()
    DEPENDENCY = auto()
    THROTTLED = auto()
    QUEUE_CLOSED = auto()
    BLOCKED = auto()
    """By a licence, a reservation, an accounting limit or anything else that is not a node."""


class Job(NamedTuple):
    id: str
    needs: tuple[Needs, ...]
    """One entry, except for a waiting job whose different parts must all start together."""
    name: str = ""
    user: str = ""
    comment: str = ""
    copies: int = 1
    """How many tasks of a waiting array may start now. Never 0: such an array is `Hold.THROTTLED`."""
    priority: int = 0
    """Higher goes first; among equals, the order of the view."""
    submitted_at: float = 0
    """When it became eligible to start, if the scheduler tells; otherwise when it was submitted."""
    time_limit: float | None = None
    hold: Hold | None = None
    note: str = ""
    """The scheduler's own words for why the job waits."""
    nodes: tuple[str, ...] = ()
    """Where it runs, is suspended or is being cleaned up after. Empty while it waits."""
    started_at: float = 0
    requeueable: bool = True


class FinishedJob(NamedTuple):
    id: str
    name: str
    size: Resources
    """On each of its nodes."""
    submitted_at: float
    started_at: float
    ended_at: float
    user: str = ""
    comment: str = ""
    nodes: int = 1
    time_limit: float | None = None


class NodeState(StrEnum):
    UP = auto()
    UNREGISTERED = auto()
    """Configured, but its daemon has not reported yet."""
    UNRESPONSIVE = auto()
    """Silent, whether or not the scheduler has given up on it."""


class Drain(StrEnum):
    """Who took a node out of service."""

    OURS = auto()
    ADMIN = auto()
    SCHEDULER = auto()
    """The scheduler itself, for a fault on the node."""


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    size: Resources
    """What jobs can get."""
    used: Resources = NOTHING
    busy: bool = False
    """Anything is allocated on it, or is still being cleaned up."""
    state: NodeState = NodeState.UP
    drain: Drain | None = None
    note: str = ""
    """The reason given for the drain or the state."""
    reserved: bool = False
    """Set aside by a reservation: it offers no room, and is not idle."""
    admitted: bool = True
    """False for a node that takes no job until `Scheduler.admit`."""
    removable: bool = True
    """False for a node that `Scheduler.forget` must leave: for now, or until a playbook removes it."""
    queues: frozenset[str] = frozenset()
    features: frozenset[str] = frozenset()
    gpu_type: str = ""
    address: str = ""


@dataclass(frozen=True, slots=True)
class Queue:
    name: str
    open: bool = True


@dataclass(frozen=True, slots=True)
class ClusterView:
    """One complete read. It holds no clock or load figure, so an unchanged cluster gives an equal view."""

    jobs: tuple[Job, ...] = ()
    nodes: tuple[Node, ...] = ()
    """Without placeholders, the head node and managers."""
    queues: tuple[Queue, ...] = ()
    counts_memory: bool = True
    """False where a job's memory is checked against the node but not set aside."""
    counts_scratch: bool = True
    """False where the scheduler knows of no node's scratch disk."""
    new_node_features: frozenset[str] = frozenset()
    """What any new worker will bring, or can be given, besides its flavor's features."""

    @property
    def queue_names(self) -> frozenset[str]:
        return frozenset(queue.name for queue in self.queues)
