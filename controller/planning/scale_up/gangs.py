"""Finds nodes for gangs: jobs that need several nodes at once, or particular ones. Each job's are of one pool."""

import heapq
import math
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import accumulate
from typing import NamedTuple

from controller.model.resources import NOTHING, Resources
from controller.planning.inputs import PlanInput
from controller.planning.scale_up.demand import PendingGroup
from controller.planning.scale_up.fit import evenly, most_that
from controller.planning.scale_up.placement import Assignment, BinUsage
from controller.planning.scale_up.shapes import Shape
from controller.planning.scale_up.supply import Bin, Standing, pool_of
from controller.state.node_specs import NodeSpec


class Nodes(NamedTuple):
    """The bins that one job can have, each for one of its parts, and the nodes that it still lacks."""

    found: dict[BinUsage, int]
    missing: list[Shape]


def gangs_of(group: PendingGroup, usages: Collection[BinUsage], inputs: PlanInput) -> list["Gang"]:
    """Returns the group's gang in each pool, beginning with the pool of its cheapest offering."""
    kind = MalleableGang if group.is_malleable else Gang
    pools = dict.fromkeys([*(offering.pool for offering in group.shape.offerings), *inputs.pools])
    return [kind(group, pool, (each for each in usages if pool_of(each.bin, inputs) == pool)) for pool in pools]


def place_whole(gangs: Iterable["Gang"], jobs: int) -> int:
    """Places up to this many jobs, as long as they lack no node in some pool. Returns how many are left."""
    for gang in gangs:
        while jobs and not (nodes := gang.next_nodes()).missing:
            gang.place(nodes)
            jobs -= 1
    return jobs


def nearest_to_whole(gangs: list["Gang"]) -> "Gang":
    return max(gangs, key=lambda gang: len(gang.next_nodes().found)) if len(gangs) > 1 else gangs[0]


class Gang:
    """Places the jobs of one group one after the other, each in the first bins of one pool that have room for it."""

    def __init__(self, group: PendingGroup, pool: str, usages: Iterable[BinUsage]) -> None:
        self._group, self.pool = group, pool
        self._room = {usage: room for usage in usages if self._may_use(usage) and (room := self._room_in(usage))}

    @property
    def bins(self) -> list[Bin]:
        """The bins that have room for some part."""
        return [usage.bin for usage in self._room]

    def add(self, usage: BinUsage) -> None:
        if room := self._room_in(usage):
            self._room[usage] = room

    def next_nodes(self) -> Nodes:
        nodes = Nodes({}, [])
        for part, shape in sorted(enumerate(self._group.parts), key=lambda each: -each[1].worth):
            named = shape.needs.named_nodes
            wanted = Counter({True: len(named), False: max(0, shape.needs.nodes - len(named))})
            for usage in self._room:
                if wanted[usage.bin.node in named] and usage not in nodes.found and self._takes(usage, shape):
                    wanted[usage.bin.node in named] -= 1
                    nodes.found[usage] = part
                if not wanted.total():
                    break
            if wanted[True]:
                # No offering can stand in for a named node.
                return Nodes({}, [Shape(shape.asked, shape.needs)])
            nodes.missing.extend([shape.in_pool(self.pool)] * wanted[False])
        return nodes

    def place(self, nodes: Nodes) -> None:
        """Takes the room that was found. The job counts as placed only if it lacks no node."""
        for usage, part in nodes.found.items():
            usage.free = usage.free.minus(self._group.part(part).taken_on(usage.bin.spec) or NOTHING)
            usage.taken[self._group, part] += 1
            self._room[usage] = self._room_in(usage)
            if not self._room[usage]:
                del self._room[usage]
        if not nodes.missing:
            last = max(nodes.found, key=lambda usage: usage.bin.standing)
            last.assignments.append(Assignment(self._group, 1, last.bin, last.bin.ready_at))

    def _may_use(self, usage: BinUsage) -> bool:
        return True

    def _room_in(self, usage: BinUsage) -> int:
        return any(self._takes(usage, shape) for shape in self._group.parts)

    def _takes(self, usage: BinUsage, shape: Shape) -> bool:
        return not _is_meant_for_others(usage.bin, shape) and self._holds(usage, shape)

    def _holds(self, usage: BinUsage, shape: Shape) -> bool:
        size = shape.taken_on(usage.bin.spec)
        return size is not None and usage.free.holds(size) and usage.admits(self._group, shape)


class MalleableGang(Gang):
    """Jobs whose tasks the scheduler deals out to whatever room there is, so that only the rest needs new workers.

    A part is a number of tasks, and so is a bin's room.
    """

    def __init__(self, group: PendingGroup, pool: str, usages: Iterable[BinUsage]) -> None:
        self._known_room: dict[tuple[NodeSpec, Resources], int] = {}
        super().__init__(group, pool, usages)

    def next_nodes(self) -> Nodes:
        shape = self._group.shape
        tasks, fewest = shape.asked.all_tasks, shape.asked.nodes
        most = min(tasks, shape.asked.max_nodes or tasks)
        on_a_new_one = shape.most_tasks.get(self.pool) or max(shape.most_tasks.values())
        roomiest = heapq.nlargest(most, self._room, key=self._room.__getitem__)
        held = list(accumulate((self._room[usage] for usage in roomiest), initial=0))

        def lacking(used: int) -> int:
            return max(0, math.ceil((tasks - held[used]) / on_a_new_one), fewest - used)

        # As few new workers as can be, then as few tasks for them, and then as few present nodes.
        choices = (used for used in range(len(held)) if used + lacking(used) <= most)
        used = min(choices, key=lambda used: (lacking(used), max(lacking(used), tasks - held[used])))
        new = lacking(used)
        for_new = max(new, tasks - held[used])
        found, left = {}, tasks - for_new
        # The smaller gaps are filled first, so that what stays free is in one piece.
        for others in reversed(range(used)):
            found[roomiest[others]] = min(self._room[roomiest[others]], left - others)
            left -= found[roomiest[others]]
        return Nodes(found, [self._group.part(part).in_pool(self.pool) for part in evenly(for_new, new)])

    def _may_use(self, usage: BinUsage) -> bool:
        """What other jobs leave of a worker is open to it, whatever the flavor."""
        return bool(usage.taken or usage.held_for) or not _is_meant_for_others(usage.bin, self._group.shape)

    def _room_in(self, usage: BinUsage) -> int:
        group, key = self._group, (usage.bin.spec, usage.free)
        if not self._holds(usage, group.part(1)):
            return 0
        if key not in self._known_room:
            tasks = group.shape.asked.all_tasks
            self._known_room[key] = most_that(lambda number: self._holds(usage, group.part(number)), tasks)
        return self._known_room[key]


def _is_meant_for_others(bin: Bin, shape: Shape) -> bool:
    """A GPU worker on its way, say, is left to the jobs that need it, and cannot complete a refused gang."""
    is_special = bin.standing is Standing.COMING and bin.offering is not None and bin.offering.special
    is_new = is_special or bin.purpose.rank > 0 or bin.standing is Standing.PLANNED
    return is_new and bin.offering not in shape.offerings
