"""Runs the scale-up stages, from the waiting jobs to the workers to launch."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from controller.model.actions import Launch
from controller.model.cluster import Job
from controller.planning.inputs import PlanInput
from controller.planning.scale_up.capacity import Capacity, find_capacity
from controller.planning.scale_up.demand import Shapes, gather, waiting_jobs
from controller.planning.scale_up.forecast import Forecast
from controller.planning.scale_up.limits import Headroom
from controller.planning.scale_up.making_room import find_clearing
from controller.planning.scale_up.placement import Seat
from controller.planning.scale_up.reserve import Reserve
from controller.planning.scale_up.supply import Room, is_dependable, offerings_of, present_rooms
from controller.planning.scale_up.top_up import top_up
from controller.planning.scale_up.unstarted import is_confirmed, overlooked_jobs


@dataclass
class Scaling:
    """Where the waiting jobs are planned to run, and which of them count as no demand."""

    rooms: Sequence[Room]
    """The room on the nodes and workers that are present or on their way."""
    capacity: Capacity = field(default_factory=Capacity)
    held: Sequence[Job] = ()
    stalled: Sequence[Job] = ()
    unstarted: Sequence[Job] = ()
    """The jobs that this pass finds stalled."""
    in_the_way: Mapping[str, str] = field(default_factory=dict)
    """The workers that must go to free a limit, each with the job that it makes room for."""
    overlooked: bool = False
    crashed: bool = False
    """Whether a bug has ended the scale-up, so that nothing is known of the waiting jobs."""

    def launches(self, inputs: PlanInput) -> Iterator[Launch]:
        """Yields a launch for each offering, cheapest first: a scheduler tends to fill nodes in order of arrival."""
        planned = self.capacity.planned
        for offering in sorted(offerings_of(planned), key=lambda offering: offering.weight):
            most = inputs.pools[offering.pool].state.largest_launch.get(offering.name)
            rooms = [room for room in planned if room.offering is offering][:most]
            jobs = tuple(islice(self._jobs_on(set(rooms)), 20))
            yield Launch(offering.name, len(rooms), jobs=jobs, pool=offering.pool)

    def needs_all_ordered(self, pool: str, flavor: str) -> bool:
        """Whether jobs are planned on each worker of the flavor that is ordered and not yet listed."""
        ordered = (r for r in self.rooms if not r.name and r.offering and r.offering.id == (pool, flavor))
        return all(map(self.capacity.is_used, ordered))

    def _jobs_on(self, rooms: set[Room]) -> Iterator[str]:
        lines = dict.fromkeys(line for room, use in self.capacity.uses.items() if room in rooms for line in use.taken)
        for line in lines:
            seats = sorted(line.seats, key=Seat.turn)
            yield from (job.id for job, turn in line.turns(seats) if turn < len(seats) and seats[turn].room in rooms)


def scale_up(inputs: PlanInput, headroom: Headroom, reserve: Reserve) -> Scaling:
    shapes = Shapes(inputs.offerings.values(), headroom.is_to_be_had)
    forecast = Forecast(inputs) if inputs.policy.forecast else None
    rooms = present_rooms(inputs, shapes, forecast)
    if inputs.stopping or not inputs.may_act:
        return Scaling(rooms)
    rooms = [room for room in rooms if is_dependable(room, inputs)]

    free, held, stalled = waiting_jobs(inputs)
    demands = gather(free, shapes, forecast, inputs)
    overlooked = overlooked_jobs(demands, rooms, inputs)
    unstarted = {job.id: job for job in overlooked} if overlooked and is_confirmed(inputs) else {}
    if unstarted:
        demands = gather([job for job in free if job.id not in unstarted], shapes, forecast, inputs)

    capacity = find_capacity(demands, rooms, headroom, inputs)
    in_the_way = {}
    if clearing := find_clearing(capacity, rooms, inputs):
        in_the_way = {room.name: clearing.demand.jobs[0].id for room in clearing.in_the_way}
        rooms = [room for room in rooms if room.name not in in_the_way]
        # What those workers free belongs to that job, and neither later jobs nor the reserve may take it.
        headroom = headroom.after(clearing.to_buy)
        capacity = find_capacity(demands, rooms, headroom, inputs)
    capacity = top_up(capacity, demands, rooms, headroom, reserve, inputs)
    capacity.making_room_for = clearing.demand if clearing else None
    return Scaling(rooms, capacity, held, stalled, list(unstarted.values()), in_the_way, bool(overlooked))
