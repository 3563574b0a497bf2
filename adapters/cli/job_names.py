"""Which jobs a typed id means, where the queue lists all waiting tasks of an array as one job."""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from adapters.slurm.holds import task_ranges
from controller.model.cluster import Job

_PART = re.compile(r"([0-9]+)(?:([_+])([0-9]{1,10})|_\[([^]]*)\]?)")
_ANY_TASK = range(10**10)


class Part(NamedTuple):
    """A task such as `7_3`, some tasks such as `7_[1-9]`, or a component such as `7+1`."""

    job: str
    is_task: bool
    number: int | None
    """None for a list of tasks."""
    tasks: list[range]

    @classmethod
    def called(cls, name: str) -> "Part | None":
        if not (found := _PART.fullmatch(name)):
            return None
        # squeue cuts a long list short, and it is then pasted as it was shown.
        tasks = [_ANY_TASK]
        with suppress(ValueError):
            tasks = task_ranges(found[3] or found[4])
        return cls(found[1], found[2] != "+", None if found[3] is None else int(found[3]), tasks)

    def waits_in(self, job: Job) -> bool:
        """False for tasks that have started or ended, or that the array never had."""
        if job.id != self.job or job.nodes:
            return False
        if not self.is_task:
            return (self.number or 0) < len(job.needs) > 1
        return any(index in tasks for index in chain(*job.indexes) for tasks in self.tasks)

    def position_in(self, job: Job) -> int | None:
        """Where the task stands among those that wait. None if it is no single task."""
        return job.position_of(self.number) if self.is_task and self.number is not None else None


def with_its_parts(name: str, ids: Iterable[str]) -> list[str]:
    """Return the ids of the job called `name`, and of those of its tasks and components that are listed apart."""
    return [id for id in ids if id == name or id.startswith((f"{name}_", f"{name}+", f"{name}-"))]
