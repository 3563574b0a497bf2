"""What the controller tells every user of the head node: its plan, without the snapshot behind it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from adapters.storage.pool_status import PoolStatus, pool_statuses, problems_of_fleet
from controller.model.budgets import Budget
from controller.model.note import NO_NOTE, Note
from controller.model.phase import Phase
from controller.model.plan import JobVerdict, NodeVerdict
from controller.model.problems import Problem
from controller.model.reasons import JobReason
from controller.model.status import FleetStatus
from controller.ports import Publication
from controller.runtime.event_log import describe
from controller.state.pause import NO_PAUSE, Pause


@dataclass(frozen=True, slots=True)
class LimitedJobs:
    """The jobs of one user in one account that wait for a limit on spending."""

    user: str
    account: str
    tasks: int
    detail: str
    """The sentence about the first of them, which names the limit."""


def _limited_jobs(publication: Publication) -> tuple[LimitedJobs, ...]:
    """Returns the owners with the most waiting tasks first."""
    limited = (verdict for verdict in publication.plan.jobs if verdict.reason is JobReason.SPENDING_LIMIT)
    verdicts = {job: verdict for verdict in limited for job in verdict.jobs}
    tasks: Counter[tuple[str, str]] = Counter()
    details: dict[tuple[str, str], str] = {}
    for job in publication.snapshot.cluster.view.jobs if verdicts else ():
        if job.id in verdicts and not job.nodes:
            tasks[owner := (job.user, job.account)] += job.copies
            details.setdefault(owner, verdicts[job.id].sentence(job.id))
    return tuple(LimitedJobs(*owner, count, details[owner]) for owner, count in tasks.most_common())


@dataclass(frozen=True, slots=True)
class PublishedStatus:
    at: float
    fleet_status: FleetStatus
    paused: bool = False
    fresh: bool = True
    """Whether the scheduler and every cloud could be read."""
    jobs: tuple[JobVerdict, ...] = ()
    nodes: tuple[NodeVerdict, ...] = ()
    problems: tuple[Problem, ...] = ()
    under_way: tuple[str, ...] = ()
    cost_per_hour: float | None = None
    budget_left: float | None = None
    spent_today: float = 0
    spent_this_month: float = 0
    pools: tuple[PoolStatus, ...] = ()
    """Empty in what a release without pools has published."""
    unit: str | None = None
    """The unit of all prices. None in what release 1.0 has published."""
    budgets: tuple[Budget, ...] = ()
    limited: tuple[LimitedJobs, ...] = ()
    stop_note: Note = NO_NOTE
    pause: Pause = NO_PAUSE

    @classmethod
    def of(cls, publication: Publication) -> Self:
        plan, state, snapshot = publication.plan, publication.state, publication.snapshot
        return cls(
            at=publication.at,
            fleet_status=plan.fleet_status,
            paused=state.paused,
            fresh=all(map(snapshot.is_fresh, snapshot.pools)),
            jobs=plan.jobs,
            nodes=plan.nodes,
            problems=problems_of_fleet(publication),
            under_way=tuple(describe(action, snapshot) for action in snapshot.under_way),
            cost_per_hour=plan.cost_per_hour,
            budget_left=plan.budget_left,
            spent_today=state.spending.today,
            spent_this_month=state.spending.this_month,
            pools=tuple(pool_statuses(publication)),
            unit=publication.currency,
            budgets=plan.budgets,
            limited=_limited_jobs(publication),
            stop_note=snapshot.fleet.note,
            pause=state.pause,
        )

    @property
    def several_pools(self) -> bool:
        return len(self.pools) > 1

    def is_fresh(self, pool: str) -> bool:
        return next((each.fresh for each in self.pools if each.name == pool), self.fresh)

    @property
    def any_fresh(self) -> bool:
        """Whether the scheduler and at least one cloud could be read, so that jobs are planned for."""
        return self.fresh or any(pool.fresh for pool in self.pools)

    @property
    def workers(self) -> Iterator[NodeVerdict]:
        return (row for row in self.nodes if row.phase not in (None, Phase.GONE))

    def workers_in(self, pool: str) -> list[NodeVerdict]:
        return [row for row in self.workers if row.pool == pool]

    @property
    def running(self) -> int:
        return len({job for row in self.nodes for job in row.running})

    @property
    def waiting(self) -> int:
        return sum(verdict.tasks for verdict in self.jobs)
