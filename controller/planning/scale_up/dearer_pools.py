"""Finds the workers that a cheaper pool could stand in for.

The scheduler knows no prices. Left open, a dear worker could get every new job while a cheap one idles and goes.
"""

from collections.abc import Sequence
from functools import cache

from controller.model.resources import Needs
from controller.planning.inputs import PlanInput
from controller.planning.scale_up.fit import taken_on
from controller.planning.scale_up.limits import Headroom
from controller.planning.scale_up.supply import Bin, Standing
from controller.state.offerings import Offering


def mark_undercut(bins: Sequence[Bin], headroom: Headroom, inputs: PlanInput) -> None:
    """Sets `undercut` on each worker whose jobs would fit a cheaper pool's worker that is empty or can be bought."""
    if len(inputs.pools) == 1:
        return
    joined = [bin for bin in bins if bin.standing < Standing.COMING and not bin.reservation]
    empty = {bin.offering for bin in joined if not bin.running}
    to_be_had = [o for o in inputs.offerings.values() if o in empty or (o.allowed and headroom.room_for(o))]
    places = {pool: place for place, pool in enumerate(inputs.pools)}

    def dearness(offering: Offering) -> tuple[float, int]:
        return offering.weight_for_size, places[offering.pool]

    @cache
    def is_undercut(own: Offering, jobs: frozenset[Needs]) -> bool:
        cheaper = (other for other in to_be_had if other.pool != own.pool and dearness(other) < dearness(own))
        return any(_kind(other) == _kind(own) and all(taken_on(other.spec, job) for job in jobs) for other in cheaper)

    for bin in joined:
        if bin.offering:
            bin.undercut = is_undercut(bin.offering, frozenset(job.needs[0] for job in bin.running))


def _kind(offering: Offering) -> tuple[bool, bool]:
    return offering.flavor.high_memory, offering.flavor.size.gpus > 0
