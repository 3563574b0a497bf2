"""Adds the minimum and spare workers to the launches planned for jobs."""

from dataclasses import replace

from controller.planning.inputs import PlanInput
from controller.planning.scale_up.capacity import MAX_ROUNDS, Capacity, find_capacity
from controller.planning.scale_up.demand import Demand
from controller.planning.scale_up.limits import Headroom
from controller.planning.scale_up.reserve import Reserve, reserve_launches
from controller.planning.scale_up.supply import Room, Standing, offerings_of, planned_room


def top_up(
    capacity: Capacity,
    demands: list[Demand],
    rooms: list[Room],
    headroom: Headroom,
    reserve: Reserve,
    inputs: PlanInput,
) -> Capacity:
    """Returns the capacity with the reserve's launches, corrected until the next pass would add none to them."""

    def with_reserve(planned: list[Room], capacity: Capacity) -> list[Room]:
        needed = list(filter(capacity.is_used, planned))
        left = headroom.after(offerings_of(needed))
        lacking = reserve_launches(reserve, [*rooms, *needed], capacity.uses, left, inputs)
        return [*needed, *(planned_room(offering, inputs) for offering in lacking)]

    def next_pass(ordered: list[Room]) -> Capacity:
        for room in ordered:
            room.standing = Standing.COMING
        capacity = find_capacity(demands, [*rooms, *ordered], headroom.after(offerings_of(ordered)), inputs)
        for room in ordered:
            room.standing = Standing.PLANNED
        return capacity

    ordered = with_reserve(capacity.planned, capacity)
    # Only the reserve's workers, or gangs under a limit, can make the next pass place the jobs differently.
    gangs_under_a_limit = capacity.refusals and any(demand.is_gang for demand in demands)
    if len(ordered) > len(capacity.planned) or (ordered and gangs_under_a_limit):
        for _ in range(MAX_ROUNDS):
            capacity = next_pass(ordered)
            before, ordered = ordered, with_reserve([*ordered, *capacity.planned], capacity)
            if offerings_of(before) == offerings_of(ordered):
                break
    return replace(capacity, planned=ordered)
