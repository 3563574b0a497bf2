"""What the controller cannot observe again. The journal stores it, so a new field needs a default."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto

from controller.model.cloud import Flavor
from controller.model.phase import Phase
from controller.model.problems import Problem
from controller.model.resources import Resources
from controller.model.status import FleetState
from controller.state.history import History


class Override(StrEnum):
    """What an operator wants of one worker."""

    DRAIN = auto()
    REMOVE = auto()
    FORCE_REMOVE = auto()


@dataclass(frozen=True, slots=True)
class WorkerRecord:
    name: str
    flavor: str
    phase: Phase
    requested_at: float
    since: float
    """When it entered its phase."""
    boot_by: float
    node: str = ""
    joined: bool = False
    admitted: bool = False
    idle_since: float | None = None
    odd_since: float | None = None
    """Since when the cloud or the scheduler has shown it as broken."""
    lost_since: float | None = None
    """Since when both have."""
    fault: str = ""
    failed_at: float | None = None
    dead: bool = False
    """Both the cloud and the scheduler have lost it, so its jobs are lost too."""
    lost_a_job: bool = False
    inherited_node: bool = False
    """The node of its name is still that of an earlier worker."""
    playbook_failures: int = 0
    playbook_error: str = ""
    configured: bool = False
    in_playbook: bool = False
    adopted: bool = False
    request: str = ""
    """The operator's request that launched it."""
    order: Override | None = None
    keep_until: float | None = None
    delete_accepted: bool = False
    delete_failures: int = 0
    delete_again_at: float = 0
    forgotten_at: float | None = None
    """When the scheduler was last told to forget its node."""

    @property
    def ordered_away(self) -> bool:
        return self.order in (Override.REMOVE, Override.FORCE_REMOVE)


@dataclass(frozen=True, slots=True)
class PendingLaunch:
    """A launch, journalled before the call, until its workers are listed or given up on."""

    token: str
    flavor: str
    count: int
    """The workers that are still awaited."""
    ordered: int
    at: float
    boot_by: float
    accepted: bool = False
    doubted_since: float | None = None
    """When the call ended with an unknown outcome."""
    request: str = ""


@dataclass(frozen=True, slots=True)
class Backoff:
    failures: int
    until: float
    problem: Problem | None = None


@dataclass(frozen=True, slots=True)
class PlaybookState:
    hosts: frozenset[str] = frozenset()
    """Of the last run that began, less the names that have since passed to a new worker."""
    revision: str = ""
    """Of the last run that succeeded."""
    unfinished: bool = False
    """The last run was interrupted or failed, and may have left the scheduler down."""


@dataclass(frozen=True, slots=True)
class NodeShape:
    """What the scheduler showed for a node of some flavor."""

    size: Resources
    queues: frozenset[str] = frozenset()
    features: frozenset[str] = frozenset()
    gpu_type: str = ""
    seen_at: float = 0
    other_queues: frozenset[str] = frozenset()
    """Those that it was not in. Of one that is created later, nothing is known."""
    excludes_reserved: bool = False
    """False as release 1.0 stored it, with the memory and cores that Slurm keeps from jobs still in `size`."""


@dataclass(frozen=True, slots=True)
class Stall:
    """A waiting job that did not start on an idle node."""

    strikes: int
    at: float
    until: float


@dataclass(frozen=True, slots=True)
class Spending:
    day: str = ""
    today: float = 0
    this_month: float = 0
    per_hour: float = 0
    """The rate since the last pass."""
    warm_credit: float = 0
    """What may still be spent on keeping idle workers warm."""


@dataclass(frozen=True, slots=True)
class RequestProgress:
    """A request that has been taken up."""

    to_launch: int = 0
    awaits_run: bool = False
    in_run: bool = False
    error: str = ""


@dataclass(frozen=True, slots=True)
class State:
    at: float | None = None
    """The time of the last pass."""
    watching: bool = False
    """Whether that pass saw both the scheduler and the cloud, and was free to act."""
    fleet: FleetState = field(default_factory=FleetState)
    started_at: float = 0
    """The last start. Workers ordered before it cannot lead to `PROTECTED`."""
    stop_began: float | None = None
    paused: bool = False
    closed_queues: frozenset[str] = frozenset()
    """Those that we closed, and so may reopen."""
    admin_closed_queues: frozenset[str] = frozenset()
    """Those that were closed already when our playbook run, or the stop, began."""
    workers: Mapping[str, WorkerRecord] = field(default_factory=dict)
    intents: tuple[PendingLaunch, ...] = ()
    launches: tuple[tuple[float, int], ...] = ()
    """The time and count of those that count toward `max_launches_per_minute`."""
    kept_names: Mapping[str, float] = field(default_factory=dict)
    """Until when the name of a node that failed under a job stays valid."""
    boot_failures: tuple[str, ...] = ()
    """Those in a row, oldest first."""
    resting: Mapping[str, Backoff] = field(default_factory=dict)
    """By flavor."""
    largest_launch: Mapping[str, int] = field(default_factory=dict)
    """By flavor, after the cloud refused a larger one as a whole."""
    retries: Mapping[str, Backoff] = field(default_factory=dict)
    """By kind of action."""
    just_done: Mapping[str, float] = field(default_factory=dict)
    """When each of the latest scheduler actions ended. One that changed nothing must not be repeated at once."""
    playbook: PlaybookState = field(default_factory=PlaybookState)
    flavors: Mapping[str, Flavor] = field(default_factory=dict)
    """As last listed: a cloud may hide those that are sold out."""
    shapes: Mapping[str, NodeShape] = field(default_factory=dict)
    stalls: Mapping[str, Stall] = field(default_factory=dict)
    """By job."""
    has_room_since: Mapping[str, float] = field(default_factory=dict)
    """By job."""
    evicted: Mapping[str, float] = field(default_factory=dict)
    """The start time of each run that we ended and that the scheduler still shows, by job."""
    pool_tended_at: float = 0
    pool_emptied: bool = False
    queue_empty_since: float | None = None
    boot_seconds: float | None = None
    join_seconds: float | None = None
    """From a booted worker to one that takes jobs, which is mostly the playbook."""
    spending: Spending = field(default_factory=Spending)
    requests: Mapping[str, RequestProgress] = field(default_factory=dict)
    history: History = field(default_factory=History)
