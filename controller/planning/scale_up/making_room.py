"""Removes workers that fill a limit, when the job whose turn it is can run on none of them.

The scheduler cannot keep room for such a job, so later jobs would pass it for ever.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from controller.model.pools import OfferingId
from controller.planning.inputs import STUCK_AFTER, PlanInput
from controller.planning.scale_up.capacity import Capacity
from controller.planning.scale_up.demand import Demand, Shape
from controller.planning.scale_up.limits import Headroom
from controller.planning.scale_up.packing import Shopper
from controller.planning.scale_up.placement import Line, Placement
from controller.planning.scale_up.supply import Room, Standing
from controller.state.lifecycle import LEAVING
from controller.state.offerings import Offering


@dataclass(frozen=True, slots=True)
class Clearing:
    """The workers that must go so that the first job of `demand` can get its own."""

    demand: Demand
    in_the_way: Sequence[Room]
    to_buy: Counter[Offering]
    """The workers that the job gets once those in the way have gone."""


def find_clearing(capacity: Capacity, rooms: Sequence[Room], inputs: PlanInput) -> Clearing | None:
    """Finds a clearing for the first refused job that one would help, unless it or an earlier job is being served."""
    if not capacity.refusals:
        return None
    ahead: set[Room] = set()
    for line in capacity.lines:
        if any(seat.room.standing is Standing.PLANNED for seat in line.seats):
            return None
        if line.demand in capacity.refusals:
            missing, held = _on_the_emptied_fleet(line.demand, rooms)
            if not missing:
                return None
            free_to_go = (room for room in rooms if room not in ahead and room not in held)
            candidates = [room for room in free_to_go if _may_go(room, line.demand, capacity, inputs)]
            if clearing := _fewest_to_go(line.demand, missing, candidates, inputs):
                return clearing
        ahead.update(seat.room for seat in line.seats)
    return None


def _on_the_emptied_fleet(demand: Demand, rooms: Sequence[Room]) -> tuple[list[Shape], set[Room]]:
    """Returns the nodes that the demand's first job would lack if all workers were empty, and those it would get."""
    emptied = {replace(room, free=room.spec.size, running=()): room for room in rooms}
    line = Line(demand, 1)
    placement = Placement([line], None)
    placement.seat_gangs(line, list(emptied))
    return line.missing, {emptied[room] for room, use in placement.uses.items() if use.taken}


def _may_go(room: Room, demand: Demand, capacity: Capacity, inputs: PlanInput) -> bool:
    record = inputs.roster.records.get(room.name)
    if record is None or room.standing >= Standing.COMING or not inputs.pools[record.pool].may_act:
        return False
    if not inputs.reached(record.removal.keep_until or 0):
        return False
    in_use = room.running or capacity.is_used(room)
    return not in_use or inputs.reached(demand.jobs[0].submitted_at + inputs.policy.max_wait)


def _fewest_to_go(demand: Demand, missing: list[Shape], rooms: list[Room], inputs: PlanInput) -> Clearing | None:
    deleting = (
        record for record in inputs.state.workers.values() if record.phase in LEAVING and not record.removal.surely_gone
    )
    going = Counter(record.offering for record in deleting if inputs.now < record.since + STUCK_AFTER)

    def bought_without(gone: Counter[OfferingId]) -> Counter[Offering] | None:
        return Shopper(inputs, Headroom(inputs, gone), None, largest=False).within_reach(missing)

    if (
        not (rooms or going)
        or bought_without(Counter())
        or not (to_buy := bought_without(going + _offering_ids(rooms)))
    ):
        return None
    for room in sorted(rooms, key=_stays_first):
        others = [other for other in rooms if other is not room]
        if bought := bought_without(going + _offering_ids(others)):
            rooms, to_buy = others, bought
    return Clearing(demand, rooms, to_buy)


def _offering_ids(rooms: Iterable[Room]) -> Counter[OfferingId]:
    return Counter(room.offering.id for room in rooms if room.offering)


def _stays_first(room: Room) -> tuple[bool, bool, float]:
    """Sorts the workers to spare first: busy ones, then undrained ones, or the drain would move on and none empty."""
    empty_at = room.endings[-1][0] if room.endings else math.inf
    return not room.running, room.standing is Standing.DRAINED, -empty_at
