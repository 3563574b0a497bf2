"""Finds nodes for gangs: jobs that need several nodes at once, or particular ones."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from controller.model.resources import NOTHING
from controller.planning.scale_up.demand import PendingGroup
from controller.planning.scale_up.placement import Assignment, BinUsage
from controller.planning.scale_up.shapes import Shape
from controller.planning.scale_up.supply import Bin, Standing


class Nodes(NamedTuple):
    """The bins that one job can have, each for one of its parts, and the nodes that it still lacks."""

    found: dict[BinUsage, int]
    missing: list[Shape]


class Gang:
    """Places the jobs of one group one after the other, each in the first bins that have room for it."""

    def __init__(self, group: PendingGroup, usages: Iterable[BinUsage]) -> None:
        self._group = group
        self._with_room = dict.fromkeys(filter(self._has_room, usages))

    @property
    def bins(self) -> list[Bin]:
        """The bins that have room for some part."""
        return [usage.bin for usage in self._with_room]

    def add(self, usage: BinUsage) -> None:
        self._with_room[usage] = None

    def next_nodes(self) -> Nodes:
        nodes = Nodes({}, [])
        for part, shape in sorted(enumerate(self._group.parts), key=lambda each: -each[1].worth):
            named = shape.needs.named_nodes
            wanted = Counter({True: len(named), False: max(0, shape.needs.nodes - len(named))})
            for usage in self._with_room:
                if wanted[usage.bin.node in named] and usage not in nodes.found and self._holds(usage, shape):
                    wanted[usage.bin.node in named] -= 1
                    nodes.found[usage] = part
                if not wanted.total():
                    break
            if wanted[True]:
                # No offering can stand in for a named node.
                return Nodes({}, [Shape(shape.asked, shape.needs)])
            nodes.missing.extend([shape] * wanted[False])
        return nodes

    def place(self, nodes: Nodes) -> None:
        """Takes the room that was found. The job counts as placed only if it lacks no node."""
        for usage, part in nodes.found.items():
            usage.free = usage.free.minus(self._group.parts[part].taken_on(usage.bin.spec) or NOTHING)
            usage.taken[self._group, part] += 1
            if not self._has_room(usage):
                del self._with_room[usage]
        if not nodes.missing:
            last = max(nodes.found, key=lambda usage: usage.bin.standing)
            last.assignments.append(Assignment(self._group, 1, last.bin, last.bin.ready_at))

    def place_whole(self, jobs: int) -> int:
        """Places up to this many jobs, as long as they lack no node. Returns how many are left."""
        while jobs and not (nodes := self.next_nodes()).missing:
            self.place(nodes)
            jobs -= 1
        return jobs

    def _has_room(self, usage: BinUsage) -> bool:
        return any(self._holds(usage, shape) for shape in self._group.parts)

    def _holds(self, usage: BinUsage, shape: Shape) -> bool:
        bin = usage.bin
        is_special = bin.standing is Standing.COMING and bin.offering is not None and bin.offering.special
        if (is_special or bin.purpose.rank or bin.standing is Standing.PLANNED) and bin.offering not in shape.offerings:
            # A GPU worker on its way, say, is left to the jobs that need it, and cannot complete a refused gang.
            return False
        size = shape.taken_on(bin.spec)
        return size is not None and usage.free.holds(size) and usage.admits(self._group, shape)
