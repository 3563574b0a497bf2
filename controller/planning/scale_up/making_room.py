"""Removes workers that fill a limit or a stated quota, when the job whose turn it is can run on none of them.

The scheduler cannot keep room for such a job, so later jobs would pass it for ever.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from controller.planning.inputs import STUCK_AFTER, PlanInput
from controller.planning.scale_up.capacity import Capacity
from controller.planning.scale_up.demand import PendingGroup
from controller.planning.scale_up.gangs import Nodes, gangs_of
from controller.planning.scale_up.limits import Headroom
from controller.planning.scale_up.placement import BinUsage
from controller.planning.scale_up.purchases import within_reach
from controller.planning.scale_up.shapes import Shape
from controller.planning.scale_up.supply import Bin, Standing
from controller.state.lifecycle import LEAVING
from controller.state.offerings import Offering


@dataclass(frozen=True, slots=True)
class Clearing:
    """The workers that must go so that the first job of `group` can get its own."""

    group: PendingGroup
    in_the_way: Sequence[Bin]
    to_buy: Counter[Offering]
    """The workers that the job gets once those in the way have gone."""


def find_clearing(capacity: Capacity, bins: Sequence[Bin], inputs: PlanInput) -> Clearing | None:
    """Finds a clearing for the first refused job that one would help, unless it or an earlier job is being served."""
    if not capacity.refusals:
        return None
    # The bins as they will be once their jobs have ended.
    emptied = [BinUsage(replace(bin, free=bin.spec.size, running=())) for bin in bins]
    free_to_go = dict.fromkeys(bin for bin in bins if _may_go(bin, inputs))
    for group in capacity.groups:
        own = [each.bin for each in capacity.assignments.get(group, ())]
        if any(bin.standing is Standing.PLANNED for bin in own):
            return None
        if group in capacity.refusals:
            in_each_pool = [gang.next_nodes() for gang in gangs_of(group, emptied, inputs)]
            if not all(nodes.missing for nodes in in_each_pool):
                return None
            overdue = inputs.deadlines.passed_or_add(group.jobs[0].submitted_at + inputs.policy.max_wait)
            unused = [bin for bin in free_to_go if overdue or not (bin.running or capacity.is_used(bin))]
            if clearing := _in_any_pool(group, in_each_pool, unused, inputs):
                return clearing
        for bin in own:
            free_to_go.pop(bin, None)
    return None


def _in_any_pool(group: PendingGroup, in_each_pool: list[Nodes], bins: list[Bin], inputs: PlanInput) -> Clearing | None:
    if any(within_reach(nodes.missing, Headroom(inputs)) for nodes in in_each_pool):
        return None
    for found, missing in in_each_pool:
        held = {usage.bin.name for usage in found}
        if clearing := _fewest_to_go(group, missing, [bin for bin in bins if bin.name not in held], inputs):
            return clearing
    return None


def _may_go(bin: Bin, inputs: PlanInput) -> bool:
    record = inputs.roster.records.get(bin.name)
    if record is None or not bin.has_joined or bin.reservation or not inputs.pools[record.pool].may_act:
        return False
    return inputs.deadlines.passed_or_add(record.removal.keep_until or 0)


def _fewest_to_go(group: PendingGroup, missing: list[Shape], bins: list[Bin], inputs: PlanInput) -> Clearing | None:
    records = inputs.roster.records
    deleting = (record for record in records.values() if record.phase in LEAVING and not record.removal.surely_gone)
    going = [record for record in deleting if inputs.now < record.since + STUCK_AFTER]

    def bought_without(gone: Iterable[Bin]) -> Counter[Offering] | None:
        return within_reach(missing, Headroom(inputs, [*going, *(records[bin.name] for bin in gone)]))

    if not (bins or going) or not (to_buy := bought_without(bins)):
        return None
    for bin in sorted(bins, key=_stays_first):
        others = [other for other in bins if other is not bin]
        if bought := bought_without(others):
            bins, to_buy = others, bought
    return Clearing(group, bins, to_buy)


def _stays_first(bin: Bin) -> tuple[bool, bool, float]:
    """Sorts the workers to spare first: busy ones, then undrained ones, or the drain would move on and none empty."""
    empty_at = bin.endings[-1][0] if bin.endings else math.inf
    return not bin.running, bin.standing is Standing.DRAINED, -empty_at
