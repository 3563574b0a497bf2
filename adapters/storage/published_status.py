"""What the controller tells every user of the head node: its plan, without the snapshot behind it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from controller.model.phase import Phase
from controller.model.plan import JobVerdict, NodeVerdict
from controller.model.problems import Problem
from controller.model.status import FleetStatus
from controller.ports import Publication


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
            problems=plan.problems,
            under_way=tuple(map(str, snapshot.under_way)),
            cost_per_hour=plan.cost_per_hour,
            budget_left=plan.budget_left,
            spent_today=state.spending.today,
            spent_this_month=state.spending.this_month,
        )

    @property
    def workers(self) -> Iterator[NodeVerdict]:
        return (row for row in self.nodes if row.phase not in (None, Phase.GONE))

    @property
    def running(self) -> int:
        return len({job for row in self.nodes for job in row.running})

    @property
    def waiting(self) -> int:
        return sum(verdict.tasks for verdict in self.jobs)
