"""The outcome of packing: which jobs go into which bin, and which bins are yet to be bought."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

from controller.model.cluster import Job
from controller.planning.scale_up.demand import PendingGroup
from controller.planning.scale_up.limits import Refusal
from controller.planning.scale_up.placement import Assignment, BinUsage, GroupTasks
from controller.planning.scale_up.supply import Bin


@dataclass
class Capacity:
    """The waiting jobs as placed, the workers to launch for them, and why the rest get none."""

    groups: Sequence[PendingGroup] = ()
    """In the order in which they get workers."""
    usages: dict[Bin, BinUsage] = field(default_factory=dict)
    planned: list[Bin] = field(default_factory=list)
    refusals: dict[PendingGroup, Refusal] = field(default_factory=dict)

    def is_used(self, bin: Bin) -> bool:
        return bin in self.usages and bool(self.usages[bin].taken)

    def assignment_of_each(self, group: PendingGroup) -> Iterator[tuple[Job, Assignment | None]]:
        """Yields each of the group's jobs with the assignment that its last task gets, if there is one."""
        assignments = self.assignments.get(group, ())
        served = list(accumulate(each.tasks for each in assignments))
        for job, wanted in zip(group.jobs, accumulate(job.copies for job in group.jobs), strict=True):
            turn = bisect_left(served, wanted)
            yield job, assignments[turn] if turn < len(served) else None

    def assignment_of(self, job_id: str, position: int) -> Assignment | None:
        """Returns the assignment that the job's waiting task at this position gets, counting from 0."""
        for group, assignments in self.assignments.items():
            for job, wanted in zip(group.jobs, accumulate(job.copies for job in group.jobs), strict=True):
                if job.id == job_id and position < job.copies:
                    served = zip(assignments, accumulate(each.tasks for each in assignments), strict=True)
                    return next((each for each, so_far in served if so_far > wanted - job.copies + position), None)
        return None

    def tasks_in(self, usage: BinUsage) -> list[GroupTasks]:
        """Returns each group's part and number of tasks in the bin, in the order in which they were packed."""
        taken = (GroupTasks(group, part, tasks) for (group, part), tasks in usage.taken.items())
        return sorted(taken, key=lambda each: self._positions[each.group])

    @cached_property
    def _positions(self) -> Mapping[PendingGroup, int]:
        return {group: position for position, group in enumerate(self.groups)}

    @cached_property
    def assignments(self) -> Mapping[PendingGroup, Sequence[Assignment]]:
        """Each group's assignments, in the order in which its jobs get them."""
        by_group = defaultdict(list)
        for each in sorted((each for usage in self.usages.values() for each in usage.assignments), key=Assignment.turn):
            by_group[each.group].append(each)
        return by_group
