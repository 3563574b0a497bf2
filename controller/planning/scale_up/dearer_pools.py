"""Finds the workers that a cheaper pool could stand in for.

The scheduler knows no prices. Left open, a dear worker could get every new job while a cheap one idles and goes.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cache

from controller.model.resources import Needs
from controller.planning.inputs import PlanInput
from controller.planning.scale_up.fit import taken_on
from controller.planning.scale_up.limits import Headroom
from controller.planning.scale_up.supply import MUCH_DEARER, Bin
from controller.state.offerings import Offering


def mark_undercut(bins: Sequence[Bin], headroom: Headroom, inputs: PlanInput) -> None:
    """Sets `undercut` on each worker for whose jobs, if they came again, the plan would turn to another pool.

    To close any other would only have it resumed for the next job.
    """
    if len(inputs.pools) == 1:
        return
    joined = [bin for bin in bins if bin.has_joined and not bin.reservation]
    empty = Counter(bin.offering for bin in joined if not bin.running)
    usable = [each for each in inputs.offerings.values() if inputs.counts_on(inputs.pools[each.pool])]

    def workers_of(other: Offering, in_place_of: Offering) -> int:
        is_worth_buying = other.allowed and in_place_of.weight > MUCH_DEARER * other.weight
        return empty[other] + (headroom.room_for(other) if is_worth_buying else 0)

    @cache
    def is_undercut(own: Offering, jobs: frozenset[Needs], nodes: int) -> bool:
        rivals = (
            other for other in usable if _is_cheaper_alike(other, own, inputs) and workers_of(other, own) >= nodes
        )
        return any(all(taken_on(other.spec, needs) for needs in jobs) for other in rivals)

    for bin in joined:
        if (own := bin.offering) and not (own.preferred or own.id.is_named(inputs.policy.spare_flavor)):
            nodes = max((len(job.nodes) for job in bin.running), default=1)
            bin.undercut = is_undercut(own, frozenset(job.needs[0] for job in bin.running), nodes)


def _is_cheaper_alike(other: Offering, own: Offering, inputs: PlanInput) -> bool:
    """Whether `other` is of another pool and the same kind, and costs less both for one job and for its size."""
    if other.pool == own.pool or _kind(other) != _kind(own) or (other.price or 0) > (own.price or 0):
        return False
    pools = list(inputs.pools)
    return (other.weight_for_size, pools.index(other.pool)) < (own.weight_for_size, pools.index(own.pool))


def _kind(offering: Offering) -> tuple[bool, bool]:
    return offering.flavor.high_memory, offering.flavor.size.gpus > 0
