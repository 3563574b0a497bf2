"""Finds the workers that the scheduler could add to a job whose nodes are to come from another pool."""

from collections.abc import Iterator

from controller.model.cluster import Job
from controller.planning.inputs import PlanInput
from controller.planning.scale_up.capacity import Capacity
from controller.planning.scale_up.supply import Bin, pool_of


def would_mix_pools(capacity: Capacity, inputs: PlanInput) -> Iterator[tuple[Bin, Job]]:
    """Yields each such worker with the job, unless the plan has jobs for the worker itself.

    Left open, they would start the job as soon as the first of its new workers joins, and the rest would be wasted.
    """
    if len(inputs.pools) == 1:
        return
    unused = [bin for bin in capacity.usages if bin.has_joined and not capacity.is_used(bin)]
    unused = [bin for bin in unused if bin.offering and not bin.reservation]
    for group in (group for group in capacity.groups if group.is_gang and unused):
        pools = {pool_of(each.bin, inputs) for each in capacity.assignments.get(group, ())}
        parts = [group.part(1)] if group.is_malleable else group.parts
        for bin in [bin for bin in unused if pools and pool_of(bin, inputs) not in pools]:
            if any((size := part.taken_on(bin.spec)) and bin.free.holds(size) for part in parts):
                unused.remove(bin)
                yield bin, group.jobs[0]
