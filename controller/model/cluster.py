"""What a scheduler shows: jobs, nodes and queues."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import NamedTuple

from controller.model.cores import Topology
from controller.model.limits import JobLimit
from controller.model.resources import NOTHING, Needs, Resources

# The feature by which a job stays off spot workers.
ON_DEMAND_FEATURE = "on_demand"


class Hold(StrEnum):
    """Why a waiting job would not start even on an empty worker."""

    HELD = auto()
    DEFERRED = auto()
    DEPENDENCY = auto()
    THROTTLED = auto()
    QUEUE_CLOSED = auto()
    BLOCKED = auto()
    """The job waits for a licence, a reservation, an accounting limit or anything else that is not a node."""


class OurHold(StrEnum):
    """What the scheduler shows of a hold that we put on a waiting job for a limit on spending."""

    IN_FORCE = auto()
    MARK_ONLY = auto()
    """The job has our mark but not our hold, as after a crash between the two, or a release by hand."""


class Throttle(NamedTuple):
    """An array's own limit on how many of its tasks run at once."""

    at_once: int
    waiting: int
    """All its tasks that wait, of which `Job.copies` counts only those that may start."""


class Job(NamedTuple):
    id: str
    needs: tuple[Needs, ...]
    """What the job asks for: one entry, or several for a waiting job whose different parts must start together."""
    name: str = ""
    user: str = ""
    comment: str = ""
    copies: int = 1
    """How many tasks of a waiting array may start now. Never 0: such an array is `Hold.THROTTLED`."""
    priority: int = 0
    """A higher priority goes first. Among equals, the order of the view decides."""
    submitted_at: float = 0
    """When the job became eligible to start, if the scheduler tells; otherwise when it was submitted."""
    time_limit: float | None = None
    hold: Hold | None = None
    """What keeps the job from starting, apart from `our_hold`."""
    note: str = ""
    """The scheduler's own words for why the job waits."""
    nodes: tuple[str, ...] = ()
    """Where the job runs, is suspended or is being cleaned up after. Empty while it waits."""
    started_at: float = 0
    requeueable: bool = True
    account: str = ""
    qos: str = ""
    other_needs: str = ""
    """What else sets the job's request apart, such as its licences, in the scheduler's own words."""
    limits: tuple[JobLimit, ...] = ()
    """The scheduler's limits that apply to a waiting job."""
    latest_start: float | None = None
    """After this moment, the job could not end before a reservation that keeps it off every new worker."""
    lacks_nodes: bool = False
    """Whether the scheduler's reason is that no node will do, so that another kind of node might."""
    our_hold: OurHold | None = None
    interactive: bool = False
    """Whether a person waits at a terminal for the job to start."""
    restarts: int = 0
    """How often the job has been requeued."""
    reason_comment: str | None = ""
    """The reason that we have written beside the job, if any. None where we may not: someone else's text is there."""
    throttle: Throttle | None = None
    indexes: tuple[range, ...] = ()
    """Which tasks of an array these waiting ones are."""

    @property
    def waiting_tasks(self) -> int:
        return self.throttle.waiting if self.throttle else self.copies

    def position_of(self, index: int) -> int | None:
        """Returns how many of the array's waiting tasks come before this one, or None if it is not among them."""
        before = 0
        for indexes in self.indexes:
            if index in indexes:
                return before + indexes.index(index)
            before += len(indexes)
        return None

    @property
    def is_held_by_us(self) -> bool:
        return self.our_hold is OurHold.IN_FORCE


class FinishedJob(NamedTuple):
    id: str
    name: str
    size: Resources
    """What the job took on each of its nodes."""
    submitted_at: float
    started_at: float
    ended_at: float
    user: str = ""
    comment: str = ""
    nodes: int = 1
    time_limit: float | None = None
    completed: bool = True
    """Whether the job ran to a successful end. Only such a run tells how long the work takes."""
    account: str = ""
    ran_on: tuple[str, ...] = ()
    """The job's nodes, if the accounting names them."""


class NodeState(StrEnum):
    UP = auto()
    UNREGISTERED = auto()
    """The node is configured, but its daemon has not reported yet."""
    UNRESPONSIVE = auto()
    """The node is silent, whether or not the scheduler has given up on it."""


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
    """What jobs can get on the node."""
    used: Resources = NOTHING
    busy: bool = False
    """Whether anything is allocated on the node, or is still being cleaned up."""
    state: NodeState = NodeState.UP
    drain: Drain | None = None
    note: str = ""
    """The reason given for the drain or the state."""
    reserved: bool = False
    """Whether a reservation sets the node aside, so that it is not idle."""
    admitted: bool = True
    """False for a node that takes no job until `Scheduler.admit`."""
    removable: bool = True
    """False for a node that `Scheduler.forget` must leave: for now, or until a playbook removes it."""
    queues: frozenset[str] = frozenset()
    features: frozenset[str] = frozenset()
    gpu_type: str = ""
    address: str = ""
    topology: Topology | None = None
    for_system: Resources = NOTHING
    """The cores and memory that the scheduler keeps from jobs. They are not in `size`."""
    reservation: str = ""
    """A present or future reservation that counts on this very node, and would not survive its removal."""
    weight: int | None = None
    """The scheduler gives a job the nodes of the lowest weight that will do. None where it has no weights."""

    @property
    def takes_no_job(self) -> bool:
        """Whether it is set aside for nothing that we know of. Each job knows which reservations keep it out."""
        return self.reserved and not self.reservation


class Placeholder(NamedTuple):
    """A node that only stands for the workers to come, and so tells what the administrator expects of them."""

    size: Resources
    gpu_type: str = ""
    topology: Topology | None = None


@dataclass(frozen=True, slots=True)
class Queue:
    name: str
    open: bool = True
    expects_workers: bool = True
    """False for a queue that has nodes but no placeholder, and so may be meant for the site's own machines."""


@dataclass(frozen=True, slots=True)
class ClusterView:
    """One complete read. It holds no clock or load figure, so an unchanged cluster gives an equal view."""

    jobs: tuple[Job, ...] = ()
    nodes: tuple[Node, ...] = ()
    """The nodes, without placeholders, the head node and managers."""
    queues: tuple[Queue, ...] = ()
    counts_memory: bool = True
    """False where a job's memory is checked against the node but not set aside."""
    counts_scratch: bool = True
    """False where the scheduler knows of no node's scratch disk."""
    new_node_features: frozenset[str] = frozenset()
    """The features that any new worker will bring, or can be given, besides its flavor's."""
    placeholders: frozenset[Placeholder] = frozenset()
    is_private: bool = False
    """Whether the scheduler hides a user's jobs or usage from the other users."""
    jobs_on: Mapping[str, list[Job]] = field(init=False, compare=False, repr=False)
    """The jobs by node. Several stages of each pass need them, and the queue may be long."""

    def __post_init__(self) -> None:
        jobs_on: dict[str, list[Job]] = {}
        for job in self.jobs:
            for node in job.nodes:
                jobs_on.setdefault(node, []).append(job)
        object.__setattr__(self, "jobs_on", jobs_on)

    @property
    def queue_names(self) -> frozenset[str]:
        return frozenset(queue.name for queue in self.queues)
