"""Finds every waiting job a place: in the room that we have, and then on workers to buy."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from controller.planning.inputs import PlanInput
from controller.planning.scale_up.demand import Demand
from controller.planning.scale_up.limits import Headroom, Refusal
from controller.planning.scale_up.packing import Shopper
from controller.planning.scale_up.placement import Line, Placement, Use
from controller.planning.scale_up.reserve import is_worth_keeping, spare_offerings, wanted_reserve
from controller.planning.scale_up.supply import Room, Standing, offerings_of, planned_room
from controller.state.offerings import Offering

MAX_ROUNDS = 16


@dataclass
class Capacity:
    """The waiting jobs as placed, the workers to launch for them, and why the rest get none."""

    lines: Sequence[Line] = ()
    uses: Mapping[Room, Use] = field(default_factory=dict)
    planned: list[Room] = field(default_factory=list)
    refusals: Mapping[Demand, Refusal] = field(default_factory=dict)
    making_room_for: Demand | None = None

    def is_used(self, room: Room) -> bool:
        return room in self.uses and bool(self.uses[room].taken)


def find_capacity(demands: list[Demand], rooms: list[Room], headroom: Headroom, inputs: PlanInput) -> Capacity:
    """Places the largest jobs first, which packs best. If not all can be served, it starts over by priority."""
    if not demands:
        return Capacity()
    by_size = sorted(demands, key=lambda demand: (not demand.is_gang, -demand.shape.worth))
    capacity = _Search(inputs, demands, by_size, rooms).run(headroom, largest=False, settle=False)
    if capacity.refusals:
        largest = any(refusal.by_count for refusal in capacity.refusals.values())
        order = by_size if inputs.policy.order == "largest_first" else demands
        capacity = _Search(inputs, demands, order, rooms).run(headroom, largest=largest, settle=True)
    return capacity


@dataclass
class _Search:
    """Buys workers, places the jobs on them as the next pass will, and buys again for the jobs that are left over.

    That way the next pass, which sees those workers on their way, launches nothing more.
    """

    inputs: PlanInput
    by_priority: list[Demand]
    order: list[Demand]
    rooms: list[Room]
    out_of_reach: dict[Demand, int] = field(default_factory=dict)
    """For each demand of multi-node jobs, how many of them cannot get all of their nodes, and so hold none."""

    def run(self, headroom: Headroom, *, largest: bool, settle: bool) -> Capacity:
        """Searches until nothing more is bought. Without `settle`, the search ends at the first refusal."""
        bought = Counter[Offering]()
        self.out_of_reach = {d: d.tasks for d in self.order if not all(shape.offerings for shape in d.parts)}
        # Gangs are bought for one by one, so only placing them shows whether they share workers and all fit.
        settle = settle or any(demand.is_gang for demand in self.order)
        for _ in range(MAX_ROUNDS):
            planned = [planned_room(offering, self.inputs) for offering in bought.elements()]
            placement = self._place([*self.rooms, *planned])
            planned = [room for room in planned if placement.use_of(room).taken]
            bought = offerings_of(planned)
            left = headroom.after(bought)
            basket = Shopper(self.inputs, left, self._horizon, largest=largest).shop(placement.lines)
            if basket.refusals and not settle:
                break
            if basket.workers:
                bought += basket.workers
            elif given_up := {
                line.demand: line.left
                for line in basket.out_of_reach
                if line.left > self.out_of_reach.get(line.demand, 0)
            }:
                # These gangs let go of what they held, which may spare others a purchase.
                self.out_of_reach |= given_up
                bought.clear()
            else:
                break

        if any(line.left for line in basket.refusals):
            for room in self.rooms:
                if room.closed_until is not None:
                    placement.fill(room, pinning=True)
        refusals = {line.demand: refusal for line, refusal in basket.refusals.items()}
        return Capacity(placement.lines, placement.uses, planned, refusals)

    @property
    def _horizon(self) -> float | None:
        """The latest forecast start that is still better than waiting for a new worker."""
        policy, lead_time = self.inputs.policy, min(pool.lead_time for pool in self.inputs.pools.values())
        return self.inputs.now + lead_time + policy.patience if policy.forecast else None

    def _place(self, rooms: list[Room]) -> Placement:
        # Small workers first, so that small jobs leave the large ones to those that need them.
        rooms = sorted(rooms, key=_turn)
        if wanted := wanted_reserve(self.inputs).spares:
            # Spares are the last that a job is planned on, or each pass would use one up and buy another.
            idle = (room for room in reversed(rooms) if not room.running)
            empty = (room for room in idle if is_worth_keeping(room.offering, self.inputs))
            meant = spare_offerings(self.inputs)
            spares = sorted(empty, key=lambda room: (room.offering not in meant, room.weight, -room.standing))[:wanted]
            rooms.sort(key=lambda room: room in spares)
        lines = {demand: Line(demand, demand.tasks) for demand in self.order}
        placement = Placement(list(lines.values()), self._horizon)
        stretches = [list(run) for _, run in groupby(lines.values(), key=lambda line: line.demand.is_gang)]
        for stretch in stretches:
            if stretch[0].demand.is_gang:
                for line in stretch:
                    placement.seat_gangs(line, rooms, self.out_of_reach.get(line.demand, 0))
            else:
                self._seat_singles(placement, stretch, rooms, last=stretch is stretches[-1])
        placement.reorder(list(lines.values()))
        return placement

    def _seat_singles(self, placement: Placement, lines: list[Line], rooms: list[Room], *, last: bool) -> None:
        # What the scheduler can start now, it starts by priority.
        rank = {demand: index for index, demand in enumerate(self.by_priority)}
        placement.reorder(sorted(lines, key=lambda line: rank[line.demand]))
        for room in rooms:
            if room.standing is Standing.READY:
                placement.fill(room, pinning=True)
        placement.reorder(lines)
        for room in rooms:
            if room.standing is Standing.DRAINED:
                placement.fill(room)
        for room in rooms:
            if room.standing >= Standing.COMING:
                placement.fill(room)
            if last:
                placement.play(room)


def _turn(room: Room) -> tuple[int, float, str, Standing]:
    return min(room.standing, Standing.COMING), room.weight, room.offering.name if room.offering else "", room.standing
