"""What a provider shows: workers and flavors, and the inventory that joins them to the cluster."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import NamedTuple, Self

from controller.model.problems import Problem
from controller.model.resources import Resources


class Market(StrEnum):
    ON_DEMAND = auto()
    SPOT = auto()


@dataclass(frozen=True, slots=True)
class Flavor:
    name: str
    size: Resources
    """What jobs can get on a worker. The memory is the provider's estimate, which errs low."""
    ram_mib: int
    """The memory as advertised, and as the quota counts it."""
    price: float | None = None
    """The price of one worker for an hour."""
    available: int | None = None
    """How many more workers of this flavor could start if no others did. None: not known."""
    high_memory: bool = False
    gpu_type: str = ""
    market: Market = Market.ON_DEMAND
    """The market that a launch of this flavor tries first."""
    spot_price: float | None = None
    """The present price on spot, where the choice of market is left to us. `price` is then the on-demand one."""
    lacks_spot_price: bool = False
    """Whether the choice is left to us, but no spot price is known yet."""

    @property
    def may_be_spot(self) -> bool:
        return self.market is Market.SPOT or self.spot_price is not None or self.lacks_spot_price

    @property
    def special(self) -> bool:
        return self.high_memory or self.size.gpus > 0


class Quota(NamedTuple):
    """What all flavors together may still take of the cloud's quota. None: no limit is known."""

    workers: float | None = None
    cpus: float | None = None
    ram_mib: float | None = None
    gpus: float | None = None

    @classmethod
    def taken_by(cls, flavor: Flavor, count: int = 1) -> Self:
        return cls(count, flavor.size.cpus * count, flavor.ram_mib * count, flavor.size.gpus * count)

    @classmethod
    def implied_by(cls, flavors: Collection[Flavor]) -> Self:
        """For a cloud that tells only each flavor's `available`: each total is at least what any one adds up to."""
        if any(flavor.available is None for flavor in flavors):
            return cls()
        return cls(*map(max, zip(*(cls.taken_by(flavor, flavor.available or 0) for flavor in flavors), strict=True)))


class WorkerState(StrEnum):
    BOOTING = auto()
    ACTIVE = auto()
    FAILED = auto()
    OFF = auto()
    """Powered off, or taken back by the cloud."""
    LEAVING = auto()
    UNKNOWN = auto()
    """The cloud cannot tell, or uses a word that we do not know. The machine may be fine."""


@dataclass(frozen=True, slots=True)
class Worker:
    name: str
    """The name by which the provider deletes the worker. A faulty cloud may list one name twice."""
    flavor: str
    state: WorkerState
    status: str = ""
    """The provider's own word for the state."""
    aliases: tuple[str, ...] = ()
    """Other names and addresses under which the worker's node may appear."""
    price: float | None = None
    """What an hour of this worker costs, if that is not its flavor's price."""
    reclaimed: bool = False
    """Whether the cloud has ended the worker for want of capacity, as with spot, or has given notice that it will.

    That is no boot failure.
    """
    refusal: str = ""
    """Why a `FAILED` worker never started, if the cloud took the order and then found no capacity or quota for it.

    Its flavor then backs off as after `NoCapacity`, and the worker counts as no boot failure.
    """
    spot: bool = False
    started_at: float | None = None
    """Since when the worker is paid for, if the cloud tells."""
    ended_at: float | None = None
    """When the cloud ended a worker that it still lists. It has cost nothing since."""


@dataclass(frozen=True, slots=True)
class CloudView:
    """One complete listing. An unchanged cloud gives an equal view."""

    workers: tuple[Worker, ...] = ()
    """The workers, without placeholders, machines in the warm pool, and those that are fully deleted."""
    flavors: tuple[Flavor, ...] = ()
    revision: str = ""
    """A digest of what the inventory holds besides workers, such as placeholders. A change calls for a playbook run."""
    inventory_problem: Problem | None = None
    """Why no inventory can be made until a person acts. A new worker could not join, so none is launched."""
    quota: Quota = field(default_factory=Quota)
    problems: tuple[Problem, ...] = ()
    """What the provider cannot read and does without, such as prices. Only a trouble that needs a person alerts."""


class WarmPoolGoal(StrEnum):
    FILL = auto()
    HOLD = auto()
    """Stop the machines that have warmed up, as `FILL` does, but launch none."""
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
    """Each file's text, by its path within the playbook's folder. None deletes the file."""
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
    """The failed workers by name. Every other worker of the inventory was configured, unless there is an `error`."""
    error: str = ""
    """Why the run failed as a whole: on the head node, by its deadline, or before it reached any host."""
