"""Chooses the flavors to buy for the jobs that found no room."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from controller.catalogue import Offer
from controller.planning.demand import Shape, Urgency
from controller.planning.limits import Allowance, Refusal
from controller.planning.placement import Line, Placement, Use
from controller.planning.situation import Situation
from controller.planning.supply import planned_room
from controller.units import HOUR

# A trial fills a worker from this many groups. Further ones would rarely change which flavor wins.
LOOKAHEAD = 24
# A worker is paid for until its slowest job ends. With n jobs, that is this share of a run time later, times ln n.
TAIL = 0.05


@dataclass
class Basket:
    workers: Counter[Offer] = field(default_factory=Counter)
    refusals: dict[Line, Refusal] = field(default_factory=dict)
    out_of_reach: set[Line] = field(default_factory=set)
    """Gangs whose next job cannot get all of its nodes, now or in a few minutes."""


@dataclass
class _Purchase:
    """For the nodes of a gang's job."""

    workers: Counter[Offer]
    left: Allowance
    lacking: Shape | None = None

    def jobs_held(self, parts: Sequence[Shape], jobs: int) -> int:
        return min(_copies_held(offer, parts, jobs) for offer in self.workers)

    def cost_for_each(self, parts: Sequence[Shape], jobs: int) -> float:
        return sum(offer.weight for offer in self.workers.elements()) / self.jobs_held(parts, jobs)


class Shopper:
    def __init__(self, situation: Situation, allowance: Allowance, horizon: float | None, *, largest: bool) -> None:
        """With `largest`, it gets the most out of each worker rather than out of each credit."""
        self._situation, self._allowance, self._horizon, self._largest = situation, allowance, horizon, largest
        cheapest = min((offer.weight for offer in situation.offers.values() if offer.allowed), default=0)
        self._start_cost = situation.policy.fewer_workers * cheapest * HOUR

    def shop(self, lines: Sequence[Line]) -> Basket:
        """Serves the lines in their order."""
        basket = Basket()
        left = {line: line.left for line in lines if line.left and line.demand.urgency is not Urgency.GATHERING}
        for line in list(left):
            if line.demand.is_gang:
                self._buy_for_gangs(line, basket)
            while not line.demand.is_gang and left[line] and line.demand.shape.offers:
                if not self._buy_for(line, left, basket):
                    basket.refusals[line] = _refusal(line.demand.shape, self._allowance)
                    break
            del left[line]
        return basket

    def _buy_for(self, head: Line, left: dict[Line, int], basket: Basket) -> bool:
        """Buys the best worker for the first line, as often as it can be filled in the same way."""
        trials = {offer: self._trial(offer, left) for offer in self._choices(head.demand.shape, self._allowance)}
        if not trials:
            return False
        offer = max(trials, key=lambda offer: self._merit(offer, *trials[offer]))
        _, taken = trials[offer]
        count = min(self._allowance.room_for(offer), *(left[line] // tasks for line, tasks in taken.items()))
        for line, tasks in taken.items():
            left[line] -= tasks * count
        self._allowance.spend(offer, count)
        basket.workers[offer] += count
        return True

    def _choices(self, shape: Shape, allowance: Allowance) -> list[Offer]:
        choices = [offer for offer in shape.offers if allowance.room_for(offer)]
        return [offer for offer in choices if offer.preferred] or choices

    def _trial(self, offer: Offer, left: dict[Line, int]) -> tuple[Use, dict[Line, int]]:
        copies: dict[Line, Line] = {}
        for line, tasks in left.items():
            if tasks and not line.demand.is_gang and line.demand.shape.taken_on(offer.machine):
                copies[Line(line.demand, tasks)] = line
                if len(copies) == LOOKAHEAD:
                    break
        trial, room = Placement(list(copies), self._horizon), planned_room(offer, self._situation)
        use = trial.fill(room)
        trial.play(room)
        return use, {copies[copy]: tasks for copy, tasks in use.taken.items()}

    def _merit(self, offer: Offer, use: Use, taken: dict[Line, int]) -> tuple[float, float]:
        work = sum(line.demand.shape.worth * line.demand.run_time * tasks for line, tasks in taken.items())
        tail = TAIL * math.log(sum(taken.values())) * max(line.demand.run_time for line in taken)
        cost = offer.weight * (use.last_end + tail - self._situation.now) + self._start_cost
        # Between flavors that are equally good, the one that holds more makes for fewer workers.
        return (work, -cost) if self._largest else (round(work / cost, 9), work)

    def within_reach(self, nodes: list[Shape]) -> Counter[Offer] | None:
        """The workers for these nodes, if they can all be had now or in a few minutes."""
        purchase = self._buy_nodes(nodes, lasting_only=True)
        return None if purchase.lacking else purchase.workers

    def _buy_for_gangs(self, line: Line, basket: Basket) -> None:
        """Each job gets all of its missing nodes or none, unless only a passing limit is in the way."""
        parts = line.demand.parts
        whole = [shape for shape in parts for _ in range(shape.needs.nodes)]
        named = any(shape.needs.named_nodes for shape in whole)
        jobs, missing = 1 if named else line.left, line.missing
        if self.within_reach(missing) is None:
            basket.out_of_reach.add(line)
        while jobs > 0 and all(shape.offers for shape in missing):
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
            self._allowance = purchase.left
            jobs, missing = 0 if purchase.lacking else jobs - purchase.jobs_held(parts, jobs), whole

    def _buy_nodes(self, nodes: list[Shape], *, jobs: int = 1, lasting_only: bool = False) -> _Purchase:
        """The flavors that are cheapest for each job, if this many can share them."""
        bought, shapes, left = Counter[Offer](), Counter(nodes), self._allowance.copy(lasting_only=lasting_only)
        for shape, wanted in shapes.items():
            while wanted and (choices := self._choices(shape, left)):
                offer = min(choices, key=lambda offer: offer.weight / _copies_held(offer, shapes, jobs))
                count = min(wanted, left.room_for(offer))
                left.spend(offer, count)
                bought[offer] += count
                wanted -= count
            if wanted:
                return _Purchase(bought, left, shape)
        return _Purchase(bought, left)


def _refusal(shape: Shape, allowance: Allowance) -> Refusal:
    return next(filter(None, map(allowance.refusal, shape.offers)))


def _copies_held(offer: Offer, parts: Iterable[Shape], jobs: int) -> int:
    """How many of a gang's jobs can share one worker."""
    sizes = filter(None, (shape.taken_on(offer.machine) for shape in parts))
    return min((offer.machine.size.times_held(size, at_most=jobs) for size in sizes), default=jobs)
