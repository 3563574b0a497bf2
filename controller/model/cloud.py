"""What a provider shows: workers and flavors, and the inventory that joins them to the cluster."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto

from controller.model.problems import Problem
from controller.model.resources import Resources


@dataclass(frozen=True, slots=True)
class Flavor:
    name: str
    size: Resources
    """What jobs can get. Its memory is the provider's estimate, which errs low."""
    ram_mib: int
    """As advertised, and as the quota counts it."""
    price: float | None = None
    """For one worker-hour."""
    available: int | None = None
    """How many more could start if nothing else did: all flavors draw on one quota. None: not known."""
    high_memory: bool = False
    gpu_type: str = ""

    @property
    def special(self) -> bool:
        return self.high_memory or self.size.gpus > 0


class WorkerState(StrEnum):
    BOOTING = auto()
    ACTIVE = auto()
    FAILED = auto()
    OFF = auto()
    """Powered off or taken back by the cloud. That is no boot failure."""
    LEAVING = auto()
    UNKNOWN = auto()
    """The cloud cannot tell, or uses a word that we do not know. The machine may be fine."""


@dataclass(frozen=True, slots=True)
class Worker:
    name: str
    """What the provider deletes it by. A faulty cloud may list one name twice."""
    flavor: str
    state: WorkerState
    status: str = ""
    """The provider's own word for the state."""
    aliases: tuple[str, ...] = ()
    """Other names and addresses under which its node may appear."""


@dataclass(frozen=True, slots=True)
class CloudView:
    """One complete listing. An unchanged cloud gives an equal view."""

    workers: tuple[Worker, ...] = ()
    """Without placeholders, parked machines and those that are fully deleted."""
    flavors: tuple[Flavor, ...] = ()
    revision: str = ""
    """A digest of what the inventory holds besides workers, such as placeholders. A change calls for a run."""
    inventory_problem: Problem | None = None
    """Why no inventory can be made until a person acts. A new worker could not join, so none is launched."""


class WarmPoolGoal(StrEnum):
    FILL = auto()
    HOLD = auto()
    """As `FILL`, but nothing is launched."""
    EMPTY = auto()


@dataclass(frozen=True, slots=True)
class WarmPoolChange:
    flavor: str | None = None
    count: int = 0
    """How many machines of `flavor` were launched."""
    stopped: tuple[str, ...] = ()
    deleted: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Inventory:
    hosts: Mapping[str, str]
    """Each worker's name in the playbook, by its name at the provider."""
    files: Mapping[str, str | None] = field(default_factory=dict)
    """Text by path within the playbook's folder. None deletes the file."""
    placeholders: frozenset[str] = frozenset()
    """Hosts in the files that a run must leave out."""


@dataclass(frozen=True, slots=True)
class HostFailure:
    task: str
    message: str

    def __str__(self) -> str:
        return f"{self.task}: {self.message}"


@dataclass(frozen=True, slots=True)
class PlaybookRun:
    failures: Mapping[str, HostFailure] = field(default_factory=dict)
    """By worker name. Every other worker of the inventory was configured, unless there is an `error`."""
    error: str = ""
    """Why the run failed as a whole: on the head node, by its deadline, or before it reached any host."""
