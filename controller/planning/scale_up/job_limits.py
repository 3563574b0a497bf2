"""Counts as demand only the jobs that the scheduler's own limits would let run at once.

Slurm names most limits only once a worker stands idle for the job, and by then that is paid for.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache

from controller.model.cluster import Job
from controller.model.limits import JobLimit, Scope
from controller.planning.scale_up.fit import allocated_on, evenly
from controller.planning.scale_up.shapes import Shape


class Allowances:
    """Hands out what is left of each shared limit. Ask for the jobs in order of priority, as the scheduler does."""

    def __init__(self, can_get_nodes: Callable[[tuple[Shape, ...]], bool]) -> None:
        self._can_get_nodes = cache(can_get_nodes)
        self._spent: dict[str, float] = defaultdict(float)
        self._known: dict[tuple[Shape, str], float] = {}

    def grant(self, job: Job, parts: tuple[Shape, ...]) -> tuple[int, JobLimit | None]:
        """Returns how many of the job's tasks may start, and the limit that stops the rest."""
        if not all(shape.offerings for shape in parts):
            return job.copies, None
        tasks, tightest = job.copies, None
        amounts = [(limit, self._amount(limit, job, parts)) for limit in job.limits]
        for limit, amount in amounts:
            left = limit.left - self._spent[limit.name] + 1e-6
            if amount > left or (limit.scope is Scope.SHARED and amount * tasks > left):
                tasks, tightest = max(0, math.floor(left / amount)) if amount else 0, limit
        # The scheduler counts only the jobs that run, so one that gets no nodes takes nothing from those behind it.
        for limit, amount in amounts if tasks and self._can_get_nodes(parts) else ():
            self._spent[limit.name] += amount * tasks if limit.scope is Scope.SHARED else 0
        return tasks, tightest

    def _amount(self, limit: JobLimit, job: Job, parts: Sequence[Shape]) -> float:
        """Returns what one task of the job takes of the limit, on the cheapest flavor that can run it."""
        if limit.resource == "jobs":
            return limit.factor
        amounts = []
        for needs, shape in zip(job.needs, parts, strict=True):
            # The job may be planned as one that asks for a little more memory.
            own = (
                needs.size.mem_mib / shape.asked.size.mem_mib
                if limit.resource == "mem_mib" and needs.size.mem_mib
                else 1
            )
            for part, nodes in _on_its_nodes(shape):
                is_whole = limit.resource == "nodes" and limit.scope is not Scope.SHARED
                amount = 1 if is_whole else own * self._on_one_node(part, limit.resource)
                amounts.append(amount if limit.scope is Scope.NODE else amount * nodes)
        return limit.factor * (max(amounts) if limit.scope is Scope.NODE else sum(amounts))

    def _on_one_node(self, shape: Shape, resource: str) -> float:
        if (shape, resource) not in self._known:
            offering = next(iter(shape.offerings))
            allocated = allocated_on(offering.spec, shape.needs)
            # A node counts once, however many jobs share it.
            is_nodes = resource == "nodes"
            self._known[shape, resource] = 1 / shape.copies_on(offering) if is_nodes else getattr(allocated, resource)
        return self._known[shape, resource]


def _on_its_nodes(shape: Shape) -> list[tuple[Shape, int]]:
    """Returns each distinct part of a request with its number of nodes."""
    if not shape.with_tasks:
        return [(shape, shape.needs.nodes)]
    tasks = Counter(evenly(shape.asked.all_tasks, shape.needs.nodes))
    return [(shape.with_tasks(each), nodes) for each, nodes in tasks.items()]
