"""What a plan can ask the actuator to do, and how that ended. An action's `kind` is its code in log and journal."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from typing import Any, ClassVar, Self

from controller.model.cloud import PlaybookRun, WarmPoolGoal
from controller.model.cluster import Job
from controller.model.problems import Problem
from controller.model.purpose import Purpose


class Lane(StrEnum):
    """Actions in one lane run one at a time. Each pool has a provider lane of its own.

    All pools share the configure lane, because any playbook may restart the scheduler.
    """

    SCHEDULER = auto()
    PROVIDER = auto()
    CONFIGURE = auto()


@dataclass(frozen=True, slots=True)
class _OnScheduler:
    lane: ClassVar = Lane.SCHEDULER
    pool: ClassVar = ""


@dataclass(frozen=True, slots=True)
class _OnPool:
    lane: ClassVar = Lane.PROVIDER
    pool: str = field(kw_only=True)


@dataclass(frozen=True, slots=True)
class Batch:
    """An action on several subjects, of which it can as well be made on only some."""

    _holds_subjects: ClassVar[str]

    @property
    def subjects(self) -> list[str]:
        return [each.id if isinstance(each, Job) else each for each in getattr(self, self._holds_subjects)]

    def only(self, subjects: Collection[str]) -> Self:
        pairs = zip(self.subjects, getattr(self, self._holds_subjects), strict=True)
        change: dict[str, Any] = {self._holds_subjects: tuple(each for name, each in pairs if name in subjects)}
        return replace(self, **change)


@dataclass(frozen=True, slots=True)
class _OnNodes(_OnScheduler, Batch):
    kind: ClassVar[str]
    _holds_subjects: ClassVar = "nodes"
    nodes: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.kind.replace('_', ' ')} {', '.join(self.nodes)}"


class DrainNodes(_OnNodes):
    kind = "drain"


class ResumeNodes(_OnNodes):
    kind = "resume"


class AdmitNodes(_OnNodes):
    kind = "admit"


@dataclass(frozen=True, slots=True)
class ForgetNodes(_OnNodes):
    kind: ClassVar = "clean_up"
    keep_names: bool = False


@dataclass(frozen=True, slots=True)
class SetQueues(_OnScheduler, Batch):
    kind: ClassVar = "set_queues"
    _holds_subjects: ClassVar = "queues"
    queues: tuple[str, ...]
    open: bool

    def __str__(self) -> str:
        return f"{'open' if self.open else 'close'} {', '.join(self.queues)}"


@dataclass(frozen=True, slots=True)
class Evict(_OnScheduler, Batch):
    kind: ClassVar = "evict"
    _holds_subjects: ClassVar = "jobs"
    jobs: tuple[Job, ...]

    def __str__(self) -> str:
        return f"end the jobs {', '.join(job.id for job in self.jobs)}"


@dataclass(frozen=True, slots=True)
class _OnWaitingJobs(_OnScheduler, Batch):
    """The words name no job, so that one batch counts as a repeat of the last, and must wait as a repeat does."""

    _holds_subjects: ClassVar = "jobs"
    jobs: tuple[Job, ...]


class HoldJobs(_OnWaitingJobs):
    kind: ClassVar = "hold"

    def __str__(self) -> str:
        return "hold jobs that are beyond a limit on spending"


class ReleaseJobs(_OnWaitingJobs):
    kind: ClassVar = "release"

    def __str__(self) -> str:
        return "release jobs that we hold"


@dataclass(frozen=True, slots=True)
class CommentOnJobs(_OnScheduler, Batch):
    kind: ClassVar = "comment"
    _holds_subjects: ClassVar = "jobs"
    jobs: tuple[Job, ...]
    """Each with the `reason_comment` that it is to have."""

    def __str__(self) -> str:
        return "write the reasons of jobs into their comments"


@dataclass(frozen=True, slots=True)
class SetWeights(_OnNodes):
    kind: ClassVar = "set_weights"
    weights: Mapping[str, int] = field(hash=False)

    def __str__(self) -> str:
        return f"set the weights of {', '.join(self.nodes)}"


class Dispatch(_OnScheduler):
    kind: ClassVar = "dispatch"

    def __str__(self) -> str:
        return "start waiting jobs"


@dataclass(frozen=True, slots=True)
class Launch(_OnPool):
    kind: ClassVar = "launch"
    flavor: str
    count: int
    token: str = ""
    """The idempotency token. In a plan it is empty, unless the launch repeats an earlier one."""
    request: str = ""
    """The id of the operator's request that asked for the launch, if any."""
    jobs: tuple[str, ...] = ()
    """The first few jobs that the workers are bought for, to be logged."""
    purposes: tuple[Purpose, ...] = field(default=(), repr=False)
    """One for each worker, or none."""
    spot: bool = False
    """Whether we have chosen spot. Otherwise the provider buys in the flavor's own market."""

    def __str__(self) -> str:
        return f"launch {self.count} x {self.flavor}{' on spot' * self.spot}"


@dataclass(frozen=True, slots=True)
class Delete(_OnPool, Batch):
    kind: ClassVar = "delete"
    _holds_subjects: ClassVar = "workers"
    workers: tuple[str, ...]

    def __str__(self) -> str:
        return f"delete {', '.join(self.workers)}"


@dataclass(frozen=True, slots=True)
class TendWarmPool(_OnPool):
    kind: ClassVar = "warm_pool"
    goal: WarmPoolGoal

    def __str__(self) -> str:
        return f"{self.goal} the warm pool"


@dataclass(frozen=True, slots=True)
class Configure(_OnPool):
    kind: ClassVar = "playbook"
    lane: ClassVar = Lane.CONFIGURE
    hosts: frozenset[str]
    revision: str

    def __str__(self) -> str:
        return "run the playbook"


NodeAction = DrainNodes | ResumeNodes | AdmitNodes | ForgetNodes | SetWeights
SchedulerAction = NodeAction | SetQueues | Evict | HoldJobs | ReleaseJobs | CommentOnJobs | Dispatch
PoolAction = Launch | Delete | TendWarmPool | Configure
Action = SchedulerAction | PoolAction


@dataclass(frozen=True, slots=True)
class Result:
    """How an action ended. A pass gets the result only together with a view that was read after that."""

    action: Action
    seconds: float
    problem: Problem | None = None
    outcome_unknown: bool = False
    retry_after: float = 0
    jitter: float = 1
    """A random factor for the back-off, drawn here because updating the state is pure."""
    launched: int | None = None
    run: PlaybookRun | None = None
