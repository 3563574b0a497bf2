"""Chooses the flavors to buy for the jobs that found no room."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from controller.model.units import HOUR
from controller.planning.inputs import PlanInput
from controller.planning.scale_up.demand import Shape, Urgency
from controller.planning.scale_up.limits import Headroom, Refusal
from controller.planning.scale_up.placement import Line, Placement, Use
from controller.planning.scale_up.supply import planned_room
from controller.state.offerings import Offering

# A trial fills a worker from this many groups. Further ones would rarely change which flavor wins.
LOOKAHEAD = 24
# A worker is paid for until its slowest job ends. With n jobs, that is this share of a run time later, times ln n.
TAIL = 0.05


@dataclass
class Basket:
    """The workers to buy, and why some lines get none."""

    workers: Counter[Offering] = field(default_factory=Counter)
    refusals: dict[Line, Refusal] = field(default_factory=dict)
    out_of_reach: set[Line] = field(default_factory=set)
    """The lines of multi-node jobs whose next job cannot get all of its nodes, now or in a few minutes."""


@dataclass
class _Purchase:
    """The workers for the nodes of one multi-node job, and the headroom that is left after them."""

    workers: Counter[Offering]
    left: Headroom
    lacking: Shape | None = None

    def jobs_held(self, parts: Sequence[Shape], jobs: int) -> int:
        return min(_copies_held(offering, parts, jobs) for offering in self.workers)

    def cost_for_each(self, parts: Sequence[Shape], jobs: int) -> float:
        return sum(offering.weight for offering in self.workers.elements()) / self.jobs_held(parts, jobs)


class Shopper:
    def __init__(self, inputs: PlanInput, headroom: Headroom, horizon: float | None, *, largest: bool) -> None:
        """With `largest`, flavors are chosen for the most work on each worker, rather than for each credit."""
        self._inputs, self._headroom, self._horizon, self._largest = inputs, headroom, horizon, largest
        cheapest = min((offering.weight for offering in inputs.offerings.values() if offering.allowed), default=0)
        self._start_cost = inputs.policy.fewer_workers * cheapest * HOUR

    def shop(self, lines: Sequence[Line]) -> Basket:
        """Chooses workers for the jobs that the lines have left, line by line."""
        basket = Basket()
        left = {line: line.left for line in lines if line.left and line.demand.urgency is not Urgency.GATHERING}
        for line in list(left):
            if line.demand.is_gang:
                self._buy_for_gangs(line, basket)
            while not line.demand.is_gang and left[line] and line.demand.shape.offerings:
                if not self._buy_for(line, left, basket):
                    basket.refusals[line] = _refusal(line.demand.shape, self._headroom)
                    break
            del left[line]
        return basket

    def _buy_for(self, head: Line, left: dict[Line, int], basket: Basket) -> bool:
        """Buys the best flavor for `head`, as often as it can be filled in the same way. False if none is allowed."""
        choices = self._choices(head.demand.shape, self._headroom)
        trials = {offering: self._trial(offering, left) for offering in choices}
        if not trials:
            return False
        offering = max(trials, key=lambda offering: self._merit(offering, *trials[offering]))
        _, taken = trials[offering]
        count = min(self._headroom.room_for(offering), *(left[line] // tasks for line, tasks in taken.items()))
        for line, tasks in taken.items():
            left[line] -= tasks * count
        self._headroom.spend(offering, count)
        basket.workers[offering] += count
        return True

    def _choices(self, shape: Shape, headroom: Headroom) -> list[Offering]:
        choices = [offering for offering in shape.offerings if headroom.room_for(offering)]
        return [offering for offering in choices if offering.preferred] or choices

    def _trial(self, offering: Offering, left: dict[Line, int]) -> tuple[Use, dict[Line, int]]:
        copies: dict[Line, Line] = {}
        for line, tasks in left.items():
            if tasks and not line.demand.is_gang and line.demand.shape.taken_on(offering.spec):
                copies[Line(line.demand, tasks)] = line
                if len(copies) == LOOKAHEAD:
                    break
        trial, room = Placement(list(copies), self._horizon), planned_room(offering, self._inputs)
        use = trial.fill(room)
        trial.play(room)
        return use, {copies[copy]: tasks for copy, tasks in use.taken.items()}

    def _merit(self, offering: Offering, use: Use, taken: dict[Line, int]) -> tuple[float, float]:
        work = sum(line.demand.shape.worth * line.demand.run_time * tasks for line, tasks in taken.items())
        tail = TAIL * math.log(sum(taken.values())) * max(line.demand.run_time for line in taken)
        cost = offering.weight * (use.last_end + tail - self._inputs.now) + self._start_cost
        # Between flavors that are equally good, the one that holds more makes for fewer workers.
        return (work, -cost) if self._largest else (round(work / cost, 9), work)

    def within_reach(self, nodes: list[Shape]) -> Counter[Offering] | None:
        """Returns the workers for these nodes, if they can all be had now or in a few minutes."""
        purchase = self._buy_nodes(nodes, lasting_only=True)
        return None if purchase.lacking else purchase.workers

    def _buy_for_gangs(self, line: Line, basket: Basket) -> None:
        """Buys each multi-node job all of its missing nodes or none, unless only a passing limit is in the way."""
        parts = line.demand.parts
        whole = [shape for shape in parts for _ in range(shape.needs.nodes)]
        named = any(shape.needs.named_nodes for shape in whole)
        jobs, missing = 1 if named else line.left, line.missing
        if self.within_reach(missing) is None:
            basket.out_of_reach.add(line)
        while jobs > 0 and all(shape.offerings for shape in missing):
            purchase = self._buy_nodes(missing)
            if purchase.lacking:
                basket.refusals[line] = _refusal(purchase.lacking, purchase.left)
                if self.within_reach(missing) is None:
                    return
            elif missing == whole and jobs > 1:
                shared = self._buy_nodes(missing, jobs=jobs)
                if not shared.lacking and shared.cost_for_each(parts, jobs) < purchase.cost_for_each(parts, jobs):
                    purchase = shared
            basket.workers += purchase.workers
            self._headroom = purchase.left
            jobs, missing = 0 if purchase.lacking else jobs - purchase.jobs_held(parts, jobs), whole

    def _buy_nodes(self, nodes: list[Shape], *, jobs: int = 1, lasting_only: bool = False) -> _Purchase:
        """Buys a worker for each node, in the flavor that is cheapest for each job if up to `jobs` of them share it."""
        bought, shapes, left = Counter[Offering](), Counter(nodes), self._headroom.copy(lasting_only=lasting_only)
        for shape, wanted in shapes.items():
            while wanted and (choices := self._choices(shape, left)):
                offering = min(choices, key=lambda offering: offering.weight / _copies_held(offering, shapes, jobs))
                count = min(wanted, left.room_for(offering))
                left.spend(offering, count)
                bought[offering] += count
                wanted -= count
            if wanted:
                return _Purchase(bought, left, shape)
        return _Purchase(bought, left)


def _refusal(shape: Shape, headroom: Headroom) -> Refusal:
    return next(filter(None, map(headroom.refusal, shape.offerings)))


def _copies_held(offering: Offering, parts: Iterable[Shape], jobs: int) -> int:
    """How many of these multi-node jobs can share one worker."""
    sizes = filter(None, (shape.taken_on(offering.spec) for shape in parts))
    return min((offering.spec.size.times_held(size, at_most=jobs) for size in sizes), default=jobs)
