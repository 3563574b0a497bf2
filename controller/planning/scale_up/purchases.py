"""Chooses the flavors to buy."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from controller.model.units import HOUR
from controller.planning.inputs import PlanInput
from controller.planning.scale_up.demand import PendingGroup
from controller.planning.scale_up.limits import Headroom, Refusal
from controller.planning.scale_up.markets import Markets
from controller.planning.scale_up.placement import BinUsage
from controller.planning.scale_up.queue import JobQueue
from controller.planning.scale_up.shapes import Shape
from controller.planning.scale_up.supply import Bin, planned_bin, pool_of
from controller.state.offerings import Offering

# A worker is paid for until its slowest job ends. With n jobs, that is this share of a run time later, times ln n.
TAIL = 0.05


def best_worker(
    head: PendingGroup, queue: JobQueue, headroom: Headroom, markets: Markets, inputs: PlanInput, *, largest: bool
) -> BinUsage | None:
    """Fills a trial worker of each flavor from the queue, and returns the one that does the most work for a credit.

    With `largest`, it returns the one that does the most work. None if the limits allow no flavor for `head`.
    Each worker is of the market that is better for `head`.
    """
    start_cost = inputs.policy.fewer_workers * inputs.cheapest_weight * HOUR

    def expected_weight(offering: Offering) -> float:
        return offering.weight * markets.relative_cost(head, offering) if offering.spot else offering.weight

    def worth_on(bin: Bin, group: PendingGroup) -> float:
        """Jobs that would cost less on spot are worth only that, so they do not call for a larger on-demand worker."""
        if bin.spot or not (bin.offering and bin.offering.spot):
            return group.shape.worth
        return group.shape.worth * markets.relative_cost(group, bin.offering)

    def trial(offering: Offering) -> BinUsage:
        usage = BinUsage(planned_bin(offering, inputs, spot=markets.is_spot_for(head, offering)))
        usage.play(queue.copy(), inputs.horizon)
        return usage

    def merit(usage: BinUsage) -> tuple[float, float]:
        work = sum(worth_on(usage.bin, each.group) * each.group.run_time * each.tasks for each in usage.assignments)
        tail = TAIL * math.log(usage.jobs) * max(each.group.run_time for each in usage.assignments)
        weight = expected_weight(usage.bin.offering) if usage.bin.offering else 0
        cost = weight * (usage.last_end + tail - inputs.now) + start_cost
        # Between flavors that are equally good, the one that holds more makes for fewer workers.
        return (work, -cost) if largest else (float(f"{work / cost:.9g}"), work)

    cheapest_first = sorted(head.shape.offerings, key=expected_weight) if markets.offer_spot else None
    return max(map(trial, _choices(head.shape, headroom, cheapest_first)), key=merit, default=None)


def _choices(shape: Shape, headroom: Headroom, cheapest_first: Sequence[Offering] | None = None) -> Iterator[Offering]:
    """Yields the preferred flavor if it can be had, and else each that holds more such tasks than any cheaper one.

    At one price, only the first pool that has room takes part.
    """
    preferred = [offering for offering in shape.offerings if offering.preferred and headroom.room_for(offering)]
    most, pool_at = 0, dict[float | None, str]()
    for offering in preferred or cheapest_first or shape.offerings:
        if (
            (copies := shape.copies_on(offering)) > most
            and headroom.room_for(offering)
            and pool_at.setdefault(offering.price, offering.pool) == offering.pool
        ):
            most = copies
            yield offering


@dataclass
class Purchase:
    """A worker for each node that one gang lacks, up to the first that the limits refuse."""

    workers: list[Offering]
    left: Headroom
    refusal: Refusal | None = None


def buy_nodes(nodes: Sequence[Shape], headroom: Headroom, *, shared_by: int = 1) -> Purchase:
    """Buys the flavors that are cheapest for each job, if up to `shared_by` such jobs share the workers."""
    purchase = Purchase([], headroom.copy())
    for shape, alike in groupby(sorted(nodes, key=lambda shape: -shape.worth)):
        wanted = len(list(alike))
        while wanted and (choices := list(_choices(shape, purchase.left))):
            offering = min(choices, key=lambda each: each.weight / min(shared_by, shape.copies_on(each)))
            count = min(wanted, purchase.left.room_for(offering))
            purchase.left.spend(offering, count)
            purchase.workers += [offering] * count
            wanted -= count
        if wanted:
            purchase.refusal = refusal_of(shape, purchase.left)
            break
    return purchase


def buy_whole_gang(nodes: Sequence[Shape], jobs: int, headroom: Headroom) -> Purchase:
    """Buys all nodes of one of `jobs` like gangs: larger ones that they share, if that is cheaper for each."""

    def cost_for_each(purchase: Purchase) -> float:
        if purchase.refusal:
            return math.inf
        sharing = min(shape.copies_on(offering) for shape, offering in zip(nodes, purchase.workers, strict=True))
        return sum(offering.weight for offering in purchase.workers) / min(jobs, sharing)

    return min(buy_nodes(nodes, headroom), buy_nodes(nodes, headroom, shared_by=jobs), key=cost_for_each)


def within_reach(nodes: Sequence[Shape], headroom: Headroom) -> Counter[Offering] | None:
    """Returns the workers for these nodes, if they can all be had now or in a few minutes."""
    if not all(shape.offerings for shape in nodes):
        return None
    purchase = buy_nodes(nodes, headroom.copy(lasting_only=True))
    return None if purchase.refusal else Counter(purchase.workers)


def can_get_nodes(parts: Sequence[Shape], bins: Sequence[Bin], headroom: Headroom, inputs: PlanInput) -> bool:
    """Whether one such job could have its nodes, from the free room and by buying, if no other job were there."""
    if any(shape.needs.named_nodes for shape in parts):
        return False

    def lacking(shape: Shape, pool: str) -> list[Shape]:
        sizes = ((bin, shape.taken_on(bin.spec)) for bin in bins if pool_of(bin, inputs) == pool)
        found = sum(size is not None and bin.free.holds(size) for bin, size in sizes)
        return [shape.in_pool(pool)] * (shape.needs.nodes - found)

    def is_possible(pool: str) -> bool:
        nodes = [shape.in_pool(pool) for shape in parts for _ in range(shape.needs.nodes)]
        if within_reach(nodes, headroom) is not None:
            return True
        return within_reach([node for shape in parts for node in lacking(shape, pool)], headroom) is not None

    return any(map(is_possible, inputs.pools))


def refusal_of(shape: Shape, headroom: Headroom) -> Refusal:
    return next(filter(None, map(headroom.refusal, shape.offerings)))
