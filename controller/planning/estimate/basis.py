"""All that an estimate rests on, as plain values that need no settings, journal or other job to be understood."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple

from controller.state.histogram import Histogram


class Range(NamedTuple):
    low: float
    high: float
    """Infinite where nothing bounds it."""


class Likeness(StrEnum):
    """What earlier runs have in common with a job, the most alike first."""

    KIND = auto()
    NAME = auto()
    SIZE = auto()
    MEAN_ONLY = auto()
    """Like jobs have run, but an earlier release kept only their mean."""
    NONE = auto()


class LikeRuns(NamedTuple):
    likeness: Likeness = Likeness.NONE
    completed: Histogram = ()
    running: Histogram = ()
    """For how long the jobs of the same kind that run now have run."""


class NodePrice(NamedTuple):
    """What one task needs of each of `nodes` nodes, and what that costs an hour."""

    nodes: int
    flavor: str
    """The cheapest flavor that can run it."""
    share: float
    """The share that it takes of that flavor."""
    price: float | None
    spot_price: float | None
    least: float | None
    """Its share of the price of a full worker, of the flavor on which that is cheapest."""
    alone: float | None
    """Likewise, of the workers that run nothing but the tasks with these needs that wait now."""
    on_own_nodes: int = 0
    """How many such parts the site's own nodes hold, which cost nothing."""


class Bottleneck(NamedTuple):
    """A limit on how much can run at once, counted in tasks of the job's own size."""

    detail: str
    room: int
    jobs_ahead: int = 0
    """The tasks that run under the limit, or wait for it and come first."""
    taken: float = 0
    """How much room those need."""
    work: Range = Range(0, 0)
    """For how many seconds they still need it, multiplied by that room."""


class BudgetLeft(NamedTuple):
    whose: str
    period: str
    left: float

    def may_stop(self, cost: Range | None) -> bool:
        return cost is None or cost.high > self.left


@dataclass(frozen=True, slots=True)
class Basis:
    tasks: int
    time_limit: float | None
    like_runs: LikeRuns
    parts: tuple[NodePrice, ...]
    lead_time: float
    """The time from ordering a worker until it takes jobs."""
    delay: Range
    """The seconds until the job has room, if no limit is in the way."""
    needs_new_worker: bool
    bottlenecks: tuple[Bottleneck, ...] = ()
    budgets: tuple[BudgetLeft, ...] = ()
    scheduler_limits: tuple[str, ...] = ()
    """The scheduler's own limits that the job shares with others. They may delay it, which is not estimated."""
