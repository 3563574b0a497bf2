"""Works out how many tasks of a job its payers can afford to run at once.

The jobs on a worker pay for all of it. So a task costs the whole of an empty worker, a share of one that runs other
people's jobs, and nothing more on one that its payer has alone.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from controller.model.cluster import Job
from controller.model.resources import Resources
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
    """How many of them the scheduler may start. The others wait for their own workers, beside room that is too dear."""
    too_dear: frozenset[str] = frozenset()
    """The nodes with that room."""
    least_price: float = 0
    """What the cheapest new workers for one task cost, if some tasks are refused."""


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

    def add(self, payers: Sequence[Payer], share: float) -> None:
        self.whole += share
        for payer in payers:
            self.parts[payer] += share


class Pricing:
    """Ask for the jobs in their order. Each grant is subtracted from its payers' `left`."""

    def __init__(self, bins: Sequence[Bin], payers: Payers, headroom: Headroom, inputs: PlanInput) -> None:
        self._headroom, self._inputs = headroom, inputs
        usable = (bin for bin in bins if bin.standing is Standing.READY or not (bin.closed or bin.undercut))
        self._bins = sorted((self._shared(bin, payers) for bin in usable), key=lambda each: each.price)
        self._with_room: dict[tuple[Shape, Sequence[Payer]], tuple[deque[_SharedBin], int]] = {}
        """The bins that may still hold such a task, in their turn, and how many of `_bins` have been looked at."""
        self._dearest: dict[Payer, float] = defaultdict(float)

    def grant(self, job: Job, parts: Sequence[Shape], payers: Sequence[Payer], like_tasks: int) -> Grant:
        """`like_tasks` counts the payers' tasks of these needs that are yet to be granted, with this job's."""
        shape = parts[0]
        if len(parts) > 1 or shape.needs.nodes > 1:
            return self._for_gang(job, parts, payers)
        left, started, too_dear = job.copies, 0, set()
        for each in self._in_turn(shape, payers):
            if not left:
                break
            tasks = self._place(each, shape, payers, left)
            left -= tasks
            if each.bin.standing is Standing.READY:
                started += tasks
                too_dear |= {each.bin.node} if left and each.holds(shape) else set()
        while left and (new := self._buy(shape, payers, like_tasks - (job.copies - left))):
            left -= self._place(new, shape, payers, left)
        # No worker is bought for a job that fits no flavor, and its own reason says more than a limit would.
        tasks = job.copies - left if shape.offerings or too_dear else job.copies
        return Grant(tasks, started if too_dear else tasks, frozenset(too_dear), _least_price(parts) if left else 0)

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
        """Returns the bins that hold a task: those that are ready first, and of each kind the cheapest for a task."""

        def turn(each: _SharedBin) -> tuple[bool, bool, float]:
            share = dominant_share(shape.needs.size, each.bin.spec.size)
            return each.bin.standing is not Standing.READY, each.parts.keys().isdisjoint(payers), each.price * share

        bins, seen = self._with_room.get((shape, payers), (deque(), 0))
        bins += sorted((each for each in self._bins[seen:] if each.holds(shape)), key=turn)
        while bins and not bins[0].holds(shape):
            bins.popleft()
        self._with_room[shape, payers] = bins, len(self._bins)
        return (each for each in bins if each.holds(shape))

    def _place(self, shared: _SharedBin, shape: Shape, payers: Sequence[Payer], wanted: int) -> int:
        size = shape.taken_on(shared.bin.spec) or Resources()
        share = dominant_share(size, shared.bin.spec.size) or 1e-6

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

    def _for_gang(self, job: Job, parts: Sequence[Shape], payers: Sequence[Payer]) -> Grant:
        """A job of several nodes is priced as if it had workers of its own."""
        price = _least_price(parts)
        tasks = most_that(lambda tasks: all(tasks * price <= payer.left for payer in payers), job.copies)
        for payer in payers:
            payer.left -= tasks * price
        return Grant(tasks, tasks, least_price=price)


def _weight_for_each(shape: Shape, tasks: int, offering: Offering) -> tuple[bool, float]:
    return not offering.preferred, offering.weight / max(1, min(tasks, shape.copies_on(offering)))


def _least_price(parts: Sequence[Shape]) -> float:
    return sum(shape.needs.nodes * min((each.price or 0 for each in shape.offerings), default=0) for shape in parts)
