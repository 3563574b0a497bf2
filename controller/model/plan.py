"""The planner's result, which the actuator, the commands and the logs all read."""

from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from controller.model.actions import Action
from controller.model.budgets import Budget
from controller.model.phase import Phase
from controller.model.pools import OfferingId
from controller.model.problems import Problem
from controller.model.reasons import JobReason, NodeReason
from controller.model.requests import Answer
from controller.model.resources import NOTHING, Resources
from controller.model.status import FleetStatus

A = TypeVar("A", bound=Action)


@dataclass(frozen=True, slots=True)
class JobVerdict:
    """Why some jobs wait. An array has the reason of its last task."""

    jobs: tuple[str, ...]
    reason: JobReason
    detail: str
    """The reason in words, as the rest of a sentence that begins with `Job 7`."""
    tasks: int
    """The number of jobs, with an array counted by the tasks that may start."""
    setting: str = ""
    """The key of the setting that holds the jobs back, if one does."""

    def sentence(self, job: str) -> str:
        return f"Job {job} {self.detail}"


@dataclass(frozen=True, slots=True)
class NodeVerdict:
    """A row of the demand table: a worker that is present or planned, or a node without one."""

    name: str
    reason: NodeReason
    detail: str
    phase: Phase | None = None
    """The worker's phase. None for a node that is not ours, and for a worker that is only planned."""
    node: str = ""
    """The worker's name in the scheduler, if it has a node."""
    flavor: str = ""
    price: float | None = None
    size: Resources = NOTHING
    free: Resources = NOTHING
    """What is left once the waiting jobs planned for it have started."""
    running: tuple[str, ...] = ()
    planned_jobs: int = 0
    until: float | None = None
    """When the worker's time to boot, or to stay idle, runs out."""
    pool: str = ""
    spot: bool = False


class Unstarted(NamedTuple):
    """The evidence that one kind of job does not start on some workers."""

    kind: str
    workers: tuple[str, ...]
    excluded: frozenset[OfferingId]
    """The offerings that promise no more than those workers."""
    reason: str
    """The scheduler's own words."""
    another_may_do: bool
    """Whether the cause seems to lie in the nodes, so that another flavor is worth a trial."""


@dataclass(frozen=True, slots=True)
class Plan:
    fleet_status: FleetStatus
    actions: tuple[Action, ...] = ()
    """All that could be done now. Within each lane, the most urgent action comes first."""
    jobs: tuple[JobVerdict, ...] = ()
    nodes: tuple[NodeVerdict, ...] = ()
    unstarted: tuple[Unstarted, ...] = ()
    """The evidence that this pass has found."""
    overlooked: bool = False
    """Whether jobs wait beside nodes that fit them and have been idle for a while."""
    problems: tuple[Problem, ...] = ()
    timed_problems: frozenset[str] = frozenset()
    """The keys of the problems that will need a person if they last. Some are not among `problems` until then."""
    alerts: frozenset[str] = frozenset()
    """The keys of the problems that have come to need a person, and are not known to have ended."""
    answers: tuple[Answer, ...] = ()
    cost_per_hour: float | None = None
    """The cost of the workers that are present or ordered. None if one's price is unknown."""
    budget_left: float | None = None
    budgets: tuple[Budget, ...] = ()
    next_status: FleetStatus | None = None
    next_deadline: float | None = None
    """When the plan may change although the views do not."""
    steady: bool = False
    """Whether the clouds may be read less often, because nothing is under way and no decision waits for them."""

    def actions_of(self, kind: type[A]) -> list[A]:
        return [action for action in self.actions if isinstance(action, kind)]
