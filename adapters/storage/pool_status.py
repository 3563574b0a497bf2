"""What is published about each pool: whether it is in trouble, and whether the others can make up for that."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from controller.model.documented import Documented
from controller.model.problems import Problem, Trouble
from controller.ports import Publication


class PoolCondition(Documented):
    """A pool has the first of these that holds."""

    DROPPED = "dropped", "The settings no longer have it, but it has workers."
    LOCKED_OUT = "locked_out", "Its cloud refuses our password or credentials."
    UNREADABLE = "unreadable", "Its cloud cannot be read, or has not been yet. Its workers stay as they are."
    PROTECTED = "protected", "Launches in it, or of one of its flavors, are off after too many boot failures."
    MISCONFIGURED = "misconfigured", "A setting, a price or a right is wrong or missing."
    REFUSED = "refused", "Its cloud has lately refused a launch for quota or capacity."
    FAILING = "failing", "Its launches, deletes, new workers or playbook fail."
    FINE = "fine", "Nothing is wrong with it. It may be full."


_BY_TROUBLE = {
    Trouble.PROTECTED: PoolCondition.PROTECTED,
    Trouble.MISCONFIGURED: PoolCondition.MISCONFIGURED,
    Trouble.NO_CAPACITY: PoolCondition.REFUSED,
}


@dataclass(frozen=True, slots=True)
class PoolStatus:
    name: str
    condition: PoolCondition
    fresh: bool
    """Whether both the scheduler and this pool's cloud could be read."""


def pool_statuses(publication: Publication) -> Iterator[PoolStatus]:
    """Yields the pools in the order of the settings, and then those that were dropped with workers."""
    snapshot = publication.snapshot
    for name in snapshot.pools:
        yield PoolStatus(name, _condition(name, publication), snapshot.is_fresh(name))
    for name in publication.state.pools:
        if name not in snapshot.pools:
            yield PoolStatus(name, PoolCondition.DROPPED, fresh=False)


def _condition(pool: str, publication: Publication) -> PoolCondition:
    troubles = {problem.trouble for problem in publication.plan.problems if problem.pool == pool}
    # One worker that is out of service says nothing of its pool.
    troubles.discard(Trouble.IDLE_COST)
    if Trouble.LOCKED_OUT in troubles:
        return PoolCondition.LOCKED_OUT
    if not publication.snapshot.clouds[pool].fresh:
        return PoolCondition.UNREADABLE
    named = (condition for trouble, condition in _BY_TROUBLE.items() if trouble in troubles)
    return next(named, PoolCondition.FAILING if troubles else PoolCondition.FINE)


def problems_of_fleet(publication: Publication) -> tuple[Problem, ...]:
    """Returns the plan's problems. That of one pool blocks no jobs while another pool can launch workers for them."""
    snapshot, problems = publication.snapshot, publication.plan.problems
    blocked = {problem.pool for problem in problems if problem.blocks_jobs}
    unblocked = (name for name, spec in snapshot.pools.items() if not (name in blocked or spec.retired))
    if not any(snapshot.clouds[name].fresh for name in unblocked):
        return problems
    return tuple(replace(problem, blocks_jobs=False) if problem.pool else problem for problem in problems)
