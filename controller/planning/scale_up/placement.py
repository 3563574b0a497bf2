"""Simulates the scheduler on one bin: jobs start in its free room, and then in what others are expected to free."""

import heapq
import math
import sys
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from controller.model.resources import NOTHING, Resources
from controller.planning.scale_up.demand import PendingGroup, Urgency
from controller.planning.scale_up.forecast import LONG_JOB
from controller.planning.scale_up.queue import JobQueue
from controller.planning.scale_up.shapes import Shape
from controller.planning.scale_up.supply import DEARER, MUCH_DEARER, Bin, Standing


class Assignment(NamedTuple):
    """Some tasks of one group, which start in a bin at the time `at`. For a gang, the bin is its last to be ready."""

    group: PendingGroup
    tasks: int
    bin: Bin
    at: float
    forecast: bool = False
    """Whether the room is free only once other jobs have ended."""

    def turn(self) -> tuple[bool, Standing]:
        """The sort key that gives earlier jobs the room that is free sooner, as the scheduler will."""
        return self.forecast, self.bin.standing


class GroupTasks(NamedTuple):
    """A number of tasks of one group, and which of the group's parts they are."""

    group: PendingGroup
    part: int
    number: int


class BinUsage:
    """What one plan puts into a bin."""

    def __init__(self, bin: Bin) -> None:
        self.bin = bin
        self.free = bin.free
        """What is left when the bin is ready and its first jobs have started."""
        self.taken = Counter[tuple[PendingGroup, int]]()
        """How many tasks the bin has of each group, and of which of the group's parts."""
        self.assignments: list[Assignment] = []
        self.last_end = 0.0
        self.held_for: set[PendingGroup] = set()
        self._held = NOTHING
        self._has_forecast = False
        self._clock = bin.ready_at
        self._freed = NOTHING
        """How much more than `free` is free at the time `_clock`."""
        self._endings = list(bin.endings)

    @property
    def jobs(self) -> int:
        return self.taken.total()

    @property
    def is_open_to_gangs(self) -> bool:
        """A forecast counts on the free room of its bin, except for what was held for gangs."""
        return not self._has_forecast or self._held != NOTHING

    def hold(self, group: PendingGroup, part: int, tasks: int) -> None:
        """Keeps room for a gang from single-node jobs, until `release`."""
        self.held_for.add(group)
        size = group.part(part).taken_on(self.bin.spec) or NOTHING
        tasks = self.free.times_held(size, at_most=tasks)
        self.free, self._held = self.free.minus(size, tasks), self._held.plus(size, tasks)

    def release(self) -> None:
        self.free = self.free.plus(self._held)

    def fill(self, queue: JobQueue, *, pinning: bool = False) -> None:
        """Places the jobs that fit at once. With `pinning`, also those that keep an oversized worker alive."""
        if not self._has_forecast:
            self.free = self._start(queue, self.free, self.bin.ready_at, forecast=False, pinning=pinning)

    def play(self, queue: JobQueue, horizon: float) -> None:
        """Places jobs at once, and then more as others are expected to end, up to the horizon."""
        self.fill(queue)
        endings, room = self._endings, self.free.plus(self._freed)
        while endings and endings[0][0] <= horizon and queue.may_wait:
            self._clock = max(self._clock, endings[0][0])
            while endings and endings[0][0] <= self._clock:
                room = room.plus(heapq.heappop(endings)[1])
            room = self._start(queue, room, self._clock, forecast=True, pinning=False)
        self._freed = room.minus(self.free)

    def play_only(self, wanted: Iterable[GroupTasks], queue: JobQueue, horizon: float) -> None:
        """Plays no more of the queue than these tasks, in this order."""
        tasks = Counter[PendingGroup]()
        for group, _, count in wanted:
            tasks[group] += count
        with queue.part(tasks) as own:
            self.play(own, horizon)

    def admits(self, group: PendingGroup, shape: Shape) -> bool:
        bin, needs = self.bin, shape.needs
        if group.urgency is Urgency.PASSED_OVER and (bin.running or not bin.offering):
            return False
        if needs.excluded_offerings and bin.offering and bin.offering.id in needs.excluded_offerings:
            return False
        return bin.node not in needs.excluded_nodes and not (bin.spot and group.avoids_spot)

    def gives_way_for(self, shape: Shape) -> bool:
        """Whether no job needs this dear worker, and even when full of such jobs it would cost more than plain ones."""
        bin = self.bin
        if not bin.unneeded or any(bin.offering in group.part(part).offerings for group, part in self.taken):
            return False
        return bin.offering not in shape.offerings and bin.weight > DEARER * self.slots_for(shape) * shape.worth

    def slots_for(self, shape: Shape) -> int:
        """Returns how many such tasks the bin holds when it is empty."""
        size = shape.taken_on(self.bin.spec)
        return self.bin.spec.size.times_held(size, at_most=sys.maxsize) if size else 0

    def _start(self, queue: JobQueue, free: Resources, at: float, *, forecast: bool, pinning: bool) -> Resources:
        group = None
        while found := queue.next_that_fits(self.bin.spec, free, group, forecast=forecast):
            group, size = found
            if not self.admits(group, group.shape) or (not pinning and self._is_kept_from(group, free, size, forecast)):
                continue
            if (count := free.times_held(size, at_most=self._allowed(group, queue.left[group]))) > 0:
                queue.take(group, count)
                free = free.minus(size, count)
                self.taken[group, 0] += count
                self.assignments.append(Assignment(group, count, self.bin, at, forecast))
                self.last_end = max(self.last_end, at + group.run_time)
                self._has_forecast |= forecast
                heapq.heappush(self._endings, (at + group.run_time, NOTHING.plus(size, count)))
        return free

    def _allowed(self, group: PendingGroup, left: int) -> int:
        needs = group.shape.needs
        if needs.max_per_node is None:
            return left
        placed = sum(tasks for (other, _), tasks in self.taken.items() if other.shape is group.shape)
        return min(left, needs.max_per_node - placed - sum(job.needs[0] == needs for job in self.bin.running))

    def _is_kept_from(self, group: PendingGroup, free: Resources, size: Resources, forecast: bool) -> bool:
        """Whether the plan gives these jobs no room here, so that they do not keep a dear worker alive."""
        bin, shape = self.bin, group.shape
        if bin.standing is Standing.PLANNED:
            outlives = bin.ready_at + group.run_time > self.last_end + LONG_JOB
            is_dear = bin.oversized and bin.offering not in shape.offerings and outlives
            return is_dear and self._is_much_dearer(shape, free.times_held(size, at_most=group.tasks))
        if bin.dearer_than_spot and group.suits_spot:
            paid_until = max(self.last_end, bin.endings[-1][0] if bin.endings else 0)
            if forecast or bin.ready_at + group.run_time > paid_until:
                return True
        if not bin.is_closed:
            return False
        # To wait for its room, such jobs would have to leave the worker open.
        if forecast and bin.oversized and shape.offerings and bin.offering not in shape.offerings:
            return True
        return self.is_closed_to(shape, free.times_held(size, at_most=group.tasks))

    def is_closed_to(self, shape: Shape, tasks: int = 1) -> bool:
        """The job's own forecast plays no part: one that far outlives it would cost more than the rest save."""
        bin = self.bin
        if not (bin.has_joined and bin.is_closed and shape.offerings):
            return False
        return self.gives_way_for(shape) or (bin.could_be_pinned and self._is_much_dearer(shape, tasks))

    def _is_much_dearer(self, shape: Shape, tasks: int) -> bool:
        alone = next(iter(shape.offerings)).weight if shape.offerings else math.inf
        return self.bin.weight > MUCH_DEARER * max(alone, tasks * shape.worth)
