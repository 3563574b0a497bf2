"""Everything that one pass knows of the outside."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Generic, NamedTuple, TypeVar

from controller.model.actions import Action, Configure
from controller.model.cloud import CloudView
from controller.model.cluster import ClusterView, FinishedJob
from controller.model.pools import OfferingId, PoolSpec, in_pool
from controller.model.problems import Problem, Trouble
from controller.model.requests import Request
from controller.model.status import FleetState

V = TypeVar("V")


@dataclass(frozen=True, slots=True)
class Reading(Generic[V]):
    """The latest view of the scheduler or of one pool's cloud, and how far it can be trusted."""

    view: V
    """The last good view, or an empty one before the first. Act on it only while `fresh`."""
    read_at: float | None = None
    """When the read behind the view began."""
    good_since: float | None = None
    """Since when reads have succeeded without a gap. None while they fail, or the view is too old."""
    problem: Problem | None = None
    overdue: bool = False
    """Whether polls were skipped since this read, because the fleet was steady."""

    @property
    def fresh(self) -> bool:
        return self.good_since is not None


class Boot(NamedTuple):
    """The start of the machine that the controller runs on."""

    id: str
    at: float
    """The wall clock less the machine's uptime. It changes only when the clock is set."""


class Runs(NamedTuple):
    """The jobs that are known to have run between two moments. One that still ran ends at the second."""

    since: float
    until: float
    jobs: tuple[FinishedJob, ...]


@dataclass(frozen=True, slots=True)
class Snapshot:
    cluster: Reading[ClusterView]
    clouds: Mapping[str, Reading[CloudView]]
    """Each pool's listing, fresh or stale by itself."""
    pools: Mapping[str, PoolSpec]
    fleet: FleetState = field(default_factory=FleetState)
    dispatches: bool = False
    """Whether the queue has no scheduler of its own, so that we start its jobs."""
    under_way: tuple[Action, ...] = ()
    requests: tuple[Request, ...] = ()
    """The operators' requests that have no answer yet."""
    finished: tuple[FinishedJob, ...] = ()
    """The jobs that have ended since the last pass, or that the accounting has just reported."""
    problems: tuple[Problem, ...] = ()
    """The controller's own problems, such as a journal that cannot be written."""
    boot: Boot | None = None
    runs: Runs | None = None
    """What ran while we did not watch, once the accounting has told."""
    holds_jobs: bool = False
    """Whether we can hold jobs in the scheduler."""
    comments_on_jobs: bool = False
    """Whether we are to write each job's reason beside it in the scheduler."""

    def is_fresh(self, pool: str) -> bool:
        """Whether both the scheduler and this pool's cloud are fresh. Only then may the pool's workers change."""
        # After a start, every cloud gets one attempt first, or jobs would buy from whichever answers soonest.
        all_tried = all(cloud.read_at is not None or cloud.problem for cloud in self.clouds.values())
        return self.cluster.fresh and self.clouds[pool].fresh and all_tried

    @property
    def fresh(self) -> bool:
        """Whether at least one pool is fresh, so that jobs can be planned for."""
        return any(map(self.is_fresh, self.clouds))

    @property
    def playbook_is_running(self) -> bool:
        return any(isinstance(action, Configure) for action in self.under_way)

    @property
    def scheduler_problem(self) -> Problem | None:
        """Why the scheduler cannot be read, unless the cause is our own playbook, which restarts it."""
        problem = self.cluster.problem
        return None if problem and problem.trouble is Trouble.UNAVAILABLE and self.playbook_is_running else problem

    @property
    def cloud_problem(self) -> Problem | None:
        return next(filter(None, map(self.problem_of, self.clouds)), None)

    def problem_of(self, pool: str) -> Problem | None:
        """Why the pool's cloud cannot be read."""
        problem = self.clouds[pool].problem
        return problem and self.as_shown(in_pool(problem, pool))

    def as_shown(self, problem: Problem) -> Problem:
        """Puts the problem's pool into its words, unless there is only one pool."""
        if not problem.pool or len(self.pools) == 1:
            return problem
        return replace(problem, detail=f"Pool {problem.pool}: {problem.detail}")

    def name_of(self, offering: OfferingId) -> str:
        """The offering's name for people, which has its pool's only where there are several."""
        return offering.flavor if len(self.pools) == 1 else str(offering)

    @property
    def read_problem(self) -> Problem | None:
        return self.cluster.problem or self.cloud_problem
