"""Everything that one pass knows of the outside."""

from dataclasses import dataclass, field
from typing import Generic, TypeVar

from controller.model.actions import Action, Configure
from controller.model.cloud import CloudView
from controller.model.cluster import ClusterView, FinishedJob
from controller.model.problems import Problem, Trouble
from controller.model.requests import Request
from controller.model.status import FleetState

V = TypeVar("V")


@dataclass(frozen=True, slots=True)
class Reading(Generic[V]):
    view: V
    """The last good view, or an empty one before the first. Act on it only while `fresh`."""
    read_at: float | None = None
    """When the read behind the view began."""
    good_since: float | None = None
    """Since when reads have succeeded without a gap. None while they fail, or the view is too old."""
    problem: Problem | None = None
    overdue: bool = False
    """Polls were left out since this read, because the fleet was steady."""

    @property
    def fresh(self) -> bool:
        return self.good_since is not None


@dataclass(frozen=True, slots=True)
class Abilities:
    """The ways in which set-ups differ, so that no code asks which adapter it has."""

    configures: bool = True
    """False where workers join by themselves."""
    repeats_launches: bool = False
    """A launch repeated with its token orders nothing twice."""
    dispatches: bool = False
    parks: bool = False


@dataclass(frozen=True, slots=True)
class Snapshot:
    cluster: Reading[ClusterView]
    cloud: Reading[CloudView]
    fleet: FleetState = field(default_factory=FleetState)
    abilities: Abilities = field(default_factory=Abilities)
    under_way: tuple[Action, ...] = ()
    requests: tuple[Request, ...] = ()
    """Those that have no answer yet."""
    finished: tuple[FinishedJob, ...] = ()
    """From the scheduler's accounting, new since the last pass."""
    problems: tuple[Problem, ...] = ()
    """The controller's own, such as a journal that cannot be written."""
    on_request_only: bool = False
    """A command runs the controller for its own request, so nothing else is to change."""

    @property
    def playbook_runs(self) -> bool:
        return any(isinstance(action, Configure) for action in self.under_way)

    @property
    def scheduler_problem(self) -> Problem | None:
        """Our own playbook restarts the scheduler, so reads that fail meanwhile are none."""
        problem = self.cluster.problem
        return None if problem and problem.trouble is Trouble.UNAVAILABLE and self.playbook_runs else problem

    @property
    def read_problem(self) -> Problem | None:
        return self.cluster.problem or self.cloud.problem

    @property
    def fresh(self) -> bool:
        return self.cluster.fresh and self.cloud.fresh
