"""Works out how many tasks of a job its payers can afford to run at once.

The jobs on a worker pay for all of it. So a task costs the whole of an empty worker, a share of one that runs other
people's jobs, and nothing more on one that its payer has alone.
"""

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from controller.model.resources import NOTHING, Resources
from controller.model.shares import dominant_share
from controller.planning.inputs import PlanInput
from controller.planning.scale_up.fit import most_that
from controller.planning.scale_up.limits import Headroom
from controller.planning.scale_up.payers import Payer, Payers
from controller.planning.scale_up.shapes import Shape
from controller.planning.scale_up.supply import Bin, Standing, planned_bin
from controller.state.offerings import Offering, price_paid


class Grant(NamedTuple):
    tasks: int
    """How many tasks count as demand."""
    startable: int
    """How many of them the scheduler may start. The others wait, since it could give them room that is too dear."""
    too_dear: frozenset[str] = frozenset()
    """The nodes with that room, and the workers on their way."""
    closes_too_dear: bool = False
    """Whether those nodes are to be drained for a moment, so that the job gets the empty worker that it can afford."""
    highest_price: float = math.inf
    """A dearer new worker would be too dear once it is there, and so be bought again and again."""


@dataclass(eq=False, slots=True)
class _SharedBin:
    bin: Bin
    price: float
    free: Resources
    whole: float = 0
    """The sum of its jobs' dominant shares."""
    parts: dict[Payer, float] = field(default_factory=lambda: defaultdict(float))

    def holds(self, shape: Shape) -> bool:
        size = shape.taken_on(self.bin.spec)
        return size is not None and self.free.holds(size) and self.bin.node not in shape.needs.excluded_nodes

    def extra_cost(self, payer: Payer, share: float) -> float:
        if not self.whole:
            return self.price
        own = self.parts.get(payer, 0)
        return self.price * ((own + share) / (self.whole + share) - own / self.whole)

    def share_of(self, shape: Shape) -> float:
        # A request for nothing still makes its owner pay for a worker that it has alone.
        return dominant_share(shape.taken_on(self.bin.spec) or NOTHING, self.bin.spec.size) or 1e-6

    def is_affordable(self, shape: Shape, payers: Sequence[Payer], times: int) -> bool:
        return all(times * self.extra_cost(payer, self.share_of(shape)) <= payer.left for payer in payers)

    def add(self, payers: Sequence[Payer], share: float) -> None:
        self.whole += share
        for payer in payers:
            self.parts[payer] += share


class Pricing:
    """Ask for the jobs in their order. Each grant is subtracted from its payers' `left`."""

    def __init__(self, bins: Sequence[Bin], payers: Payers, headroom: Headroom, inputs: PlanInput) -> None:
        self._headroom, self._inputs = headroom, inputs
        self._bins = sorted((self._shared(bin, payers) for bin in bins), key=lambda each: each.price)
        self._specs = {bin.spec for bin in bins}
        self._highest_present = max((each.price for each in self._bins), default=0)
        self._with_room: dict[tuple[Shape, Sequence[Payer]], tuple[deque[_SharedBin], int]] = {}
        """The bins that may still hold such a task, in their turn, and how many of `_bins` have been looked at."""
        self._dearest: dict[Payer, float] = defaultdict(float)

    def grant(self, tasks: int, parts: Sequence[Shape], payers: Sequence[Payer], like_tasks: int) -> Grant | None:
        """Returns None for a job that could not start anyway, and so costs nothing and must hold up no other.

        `like_tasks` counts the payers' tasks of these needs that are yet to be granted, with these.
        """
        shape, nodes = parts[0], sum(shape.needs.nodes for shape in parts)
        if not self._could_run(parts):
            return None
        too_dear = self._too_dear(shape, payers, shape.needs.nodes)
        needs_whole_workers = nodes > 1 or not all(each.whole for each in too_dear)
        highest = min(payer.left for payer in payers) / shape.needs.nodes if needs_whole_workers else math.inf
        place = self._place_gangs if nodes > 1 else partial(self._place_singles, like_tasks=like_tasks)
        granted, at_once, gets_empty = place(tasks, parts, payers)

        standings = {each.bin.standing for each in too_dear}
        closes = gets_empty and at_once > 0
        if closes and Standing.READY in standings:
            startable = 0
        else:
            startable = at_once if standings & {Standing.READY, Standing.COMING} else granted
        return Grant(granted, startable, frozenset(each.bin.node for each in too_dear) - {""}, closes, highest)

    def highest_price(self, payers: Sequence[Payer]) -> float:
        """Returns the price of the dearest worker that may be bought for the payers' jobs, once all are granted."""
        return min(self._dearest[payer] + payer.left for payer in payers)

    def _shared(self, bin: Bin, payers: Payers) -> _SharedBin:
        inputs, record = self._inputs, self._inputs.roster.records.get(bin.name)
        price = price_paid(record, inputs.state, inputs.policy) if record else bin.price
        shared = _SharedBin(bin, price or 0, bin.free)
        for job in bin.running:
            shared.add(payers.of(job), dominant_share(job.needs[0].size, bin.spec.size))
        return shared

    def _in_turn(self, shape: Shape, payers: Sequence[Payer]) -> Iterator[_SharedBin]:
        """Returns the bins that hold a task: those that have joined first, and of each kind the cheapest for a task."""

        def turn(each: _SharedBin) -> tuple[bool, bool, float]:
            return not each.bin.has_joined, each.parts.keys().isdisjoint(payers), each.price * each.share_of(shape)

        bins, seen = self._with_room.get((shape, payers), (deque(), 0))
        bins += sorted((each for each in self._bins[seen:] if each.holds(shape)), key=turn)
        while bins and not bins[0].holds(shape):
            bins.popleft()
        self._with_room[shape, payers] = bins, len(self._bins)
        return (each for each in bins if each.holds(shape))

    def _too_dear(self, shape: Shape, payers: Sequence[Payer], nodes: int) -> list[_SharedBin]:
        """Returns the present and coming bins that hold a part of the job, and where that would cost too much."""
        if min(payer.left for payer in payers) >= nodes * self._highest_present:
            return []
        bins = (each for each in self._in_turn(shape, payers) if each.bin.standing is not Standing.PLANNED)
        return [each for each in bins if not each.is_affordable(shape, payers, times=nodes)]

    def _could_run(self, parts: Sequence[Shape]) -> bool:
        """Whether each part can get a new worker, or fits a present one once that has room.

        A spent budget stops all jobs alike, and its end opens the workers before any job could be held.
        """
        return self._inputs.spent_budget is not None or all(
            any(map(self._headroom.room_for, shape.offerings)) or any(map(shape.taken_on, self._specs))
            for shape in parts
        )

    def _place_singles(
        self, tasks: int, parts: Sequence[Shape], payers: Sequence[Payer], like_tasks: int
    ) -> tuple[int, int, bool]:
        """Returns how many tasks are affordable, how many of them on joined nodes, and whether on an empty one."""
        shape, left, at_once, gets_empty = parts[0], tasks, 0, False
        for each in filter(_is_open, self._in_turn(shape, payers)):
            was_empty = not each.whole
            placed = self._place(each, shape, payers, left)
            if placed and each.bin.has_joined:
                at_once, gets_empty = at_once + placed, gets_empty or was_empty
            if not (left := left - placed):
                break
        while left and (new := self._buy(shape, payers, like_tasks - (tasks - left))):
            left -= self._place(new, shape, payers, left)
        return tasks - left, at_once, gets_empty

    def _place_gangs(self, jobs: int, parts: Sequence[Shape], payers: Sequence[Payer]) -> tuple[int, int, bool]:
        """Like `_place_singles`. A job of several nodes is priced as if it had the cheapest workers to itself."""
        shape, nodes, price = parts[0], sum(shape.needs.nodes for shape in parts), least_price(parts)
        joined = (each for each in self._in_turn(shape, payers) if each.bin.has_joined and _is_open(each))
        room = [each for each in joined if each.is_affordable(shape, payers, nodes)]
        granted = most_that(lambda jobs: all(jobs * price <= payer.left for payer in payers), jobs)
        for payer in payers:
            payer.left -= granted * price
        return granted, min(granted, len(room) // nodes), not all(each.whole for each in room)

    def _place(self, shared: _SharedBin, shape: Shape, payers: Sequence[Payer], wanted: int) -> int:
        size, share = shape.taken_on(shared.bin.spec) or NOTHING, shared.share_of(shape)

        def is_affordable(tasks: int) -> bool:
            return all(shared.extra_cost(payer, share * tasks) <= payer.left for payer in payers)

        if tasks := most_that(is_affordable, shared.free.times_held(size, at_most=wanted)):
            for payer in payers:
                cost = shared.extra_cost(payer, share * tasks)
                payer.left -= cost
                self._dearest[payer] = max(self._dearest[payer], cost)
            shared.add(payers, share * tasks)
            shared.free = shared.free.minus(size, tasks)
        return tasks

    def _buy(self, shape: Shape, payers: Sequence[Payer], like_tasks: int) -> _SharedBin | None:
        """Adds the affordable worker that is cheapest for each task.

        If the fleet's limits allow none, the job still gets its grant, so that it can have room that comes free.
        """
        left = min(payer.left for payer in payers)
        if not (affordable := [each for each in shape.offerings if (each.price or 0) <= left]):
            return None
        for_one = partial(_weight_for_each, shape, like_tasks)
        offering = min(affordable, key=lambda each: (not self._headroom.room_for(each), for_one(each)))
        self._bins.append(_SharedBin(planned_bin(offering, self._inputs), offering.price or 0, offering.spec.size))
        return self._bins[-1]


def _is_open(shared: _SharedBin) -> bool:
    """A dear worker that we keep drained is not counted on. It can still be too dear, or a refused job would get it."""
    return shared.bin.standing is not Standing.DRAINED or not shared.bin.is_closed


def _weight_for_each(shape: Shape, tasks: int, offering: Offering) -> tuple[bool, float]:
    return not offering.preferred, offering.weight / max(1, min(tasks, shape.copies_on(offering)))


def least_price(parts: Sequence[Shape]) -> float:
    """Returns what the cheapest new workers for one such job cost an hour."""
    return sum(shape.needs.nodes * min((each.price or 0 for each in shape.offerings), default=0) for shape in parts)
