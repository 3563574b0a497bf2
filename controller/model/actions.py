"""What a plan can ask the actuator to do, and how that ended. An action's `kind` is its code in the log."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import ClassVar

from controller.model.cloud import PlaybookRun, WarmPoolGoal
from controller.model.cluster import Job
from controller.model.problems import Problem


class Lane(StrEnum):
    SCHEDULER = auto()
    PROVIDER = auto()
    CONFIGURE = auto()


@dataclass(frozen=True, slots=True)
class _OnNodes:
    lane: ClassVar = Lane.SCHEDULER
    nodes: tuple[str, ...]


class DrainNodes(_OnNodes):
    kind: ClassVar = "drain"

    def __str__(self) -> str:
        return f"drain {', '.join(self.nodes)}"


class ResumeNodes(_OnNodes):
    kind: ClassVar = "resume"

    def __str__(self) -> str:
        return f"resume {', '.join(self.nodes)}"


class AdmitNodes(_OnNodes):
    kind: ClassVar = "admit"

    def __str__(self) -> str:
        return f"admit {', '.join(self.nodes)}"


@dataclass(frozen=True, slots=True)
class ForgetNodes(_OnNodes):
    kind: ClassVar = "clean_up"
    keep_names: bool = False

    def __str__(self) -> str:
        return f"clean up {', '.join(self.nodes)}"


@dataclass(frozen=True, slots=True)
class SetQueues:
    kind: ClassVar = "set_queues"
    lane: ClassVar = Lane.SCHEDULER
    queues: tuple[str, ...]
    open: bool

    def __str__(self) -> str:
        return f"{'open' if self.open else 'close'} {', '.join(self.queues)}"


@dataclass(frozen=True, slots=True)
class Evict:
    kind: ClassVar = "evict"
    lane: ClassVar = Lane.SCHEDULER
    jobs: tuple[Job, ...]

    def __str__(self) -> str:
        return f"end the jobs {', '.join(job.id for job in self.jobs)}"


@dataclass(frozen=True, slots=True)
class Dispatch:
    kind: ClassVar = "dispatch"
    lane: ClassVar = Lane.SCHEDULER

    def __str__(self) -> str:
        return "start waiting jobs"


@dataclass(frozen=True, slots=True)
class Launch:
    kind: ClassVar = "launch"
    lane: ClassVar = Lane.PROVIDER
    flavor: str
    count: int
    token: str = ""
    """Set when the launch is claimed, and again on a repeat of that launch."""
    request: str = ""
    """The operator's request that it serves, if any."""
    jobs: tuple[str, ...] = ()
    """The first few jobs that it is for."""

    def __str__(self) -> str:
        return f"launch {self.count} x {self.flavor}"


@dataclass(frozen=True, slots=True)
class Delete:
    kind: ClassVar = "delete"
    lane: ClassVar = Lane.PROVIDER
    workers: tuple[str, ...]

    def __str__(self) -> str:
        return f"delete {', '.join(self.workers)}"


@dataclass(frozen=True, slots=True)
class Park:
    kind: ClassVar = "warm_pool"
    lane: ClassVar = Lane.PROVIDER
    goal: WarmPoolGoal

    def __str__(self) -> str:
        return f"{self.goal} the warm pool"


@dataclass(frozen=True, slots=True)
class Configure:
    kind: ClassVar = "playbook"
    lane: ClassVar = Lane.CONFIGURE
    hosts: frozenset[str]
    revision: str

    def __str__(self) -> str:
        return "run the playbook"


Action = (
    DrainNodes
    | ResumeNodes
    | AdmitNodes
    | ForgetNodes
    | SetQueues
    | Evict
    | Dispatch
    | Launch
    | Delete
    | Park
    | Configure
)


@dataclass(frozen=True, slots=True)
class Result:
    """It reaches `remember` only with a view that was read after the action ended."""

    action: Action
    seconds: float
    problem: Problem | None = None
    outcome_unknown: bool = False
    retry_after: float = 0
    jitter: float = 1
    launched: int | None = None
    run: PlaybookRun | None = None
