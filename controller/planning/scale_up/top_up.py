"""Joins the workers for jobs and those for the reserve into one order, to which the next pass adds nothing."""

from dataclasses import dataclass, replace

from controller.planning.inputs import PlanInput
from controller.planning.scale_up.capacity import MAX_ROUNDS, Capacity, find_capacity
from controller.planning.scale_up.demand import Demand
from controller.planning.scale_up.limits import Headroom
from controller.planning.scale_up.reserve import Reserve, reserve_launches
from controller.planning.scale_up.supply import Room, Standing, offerings_of, planned_room


@dataclass
class TopUp:
    inputs: PlanInput
    demands: list[Demand]
    rooms: list[Room]
    headroom: Headroom
    reserve: Reserve

    def complete(self, capacity: Capacity) -> Capacity:
        """Only the reserve's workers, or gangs under a limit, can make the next pass place the jobs differently."""
        ordered = self._with_reserve(capacity.planned, capacity)
        gangs_under_a_limit = capacity.refusals and any(demand.is_gang for demand in self.demands)
        if len(ordered) > len(capacity.planned) or (ordered and gangs_under_a_limit):
            for _ in range(MAX_ROUNDS):
                capacity = self._next_pass(ordered)
                before, ordered = ordered, self._with_reserve([*ordered, *capacity.planned], capacity)
                if offerings_of(before) == offerings_of(ordered):
                    break
        return replace(capacity, planned=ordered)

    def _with_reserve(self, planned: list[Room], capacity: Capacity) -> list[Room]:
        needed = [room for room in planned if room in capacity.uses and capacity.uses[room].taken]
        left = self.headroom.after(offerings_of(needed))
        lacking = reserve_launches(self.reserve, [*self.rooms, *needed], capacity.uses, left, self.inputs)
        return [*needed, *(planned_room(offering, self.inputs) for offering in lacking)]

    def _next_pass(self, ordered: list[Room]) -> Capacity:
        """It will see these workers as on their way."""
        for room in ordered:
            room.standing = Standing.COMING
        left = self.headroom.after(offerings_of(ordered))
        capacity = find_capacity(self.demands, [*self.rooms, *ordered], left, self.inputs)
        for room in ordered:
            room.standing = Standing.PLANNED
        return capacity
