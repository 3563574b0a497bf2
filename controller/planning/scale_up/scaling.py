"""From the waiting jobs to the workers to launch."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from controller.model.actions import Launch
from controller.model.plan import JobVerdict
from controller.model.reasons import JobReason
from controller.planning.explain import jobs as verdicts
from controller.planning.inputs import PlanInput
from controller.planning.scale_up.capacity import find_capacity
from controller.planning.scale_up.demand import Shapes, gather, waiting_jobs
from controller.planning.scale_up.forecast import Forecast
from controller.planning.scale_up.limits import Headroom
from controller.planning.scale_up.making_room import find_clearing
from controller.planning.scale_up.placement import Seat, Use
from controller.planning.scale_up.reserve import Reserve
from controller.planning.scale_up.supply import Room, present_rooms
from controller.planning.scale_up.top_up import TopUp
from controller.planning.scale_up.unstarted import unstarted_jobs

# Some reasons change with time alone, as when a job outlives its forecast.
LOOK_AGAIN_AFTER = 15
_PASSING = (JobReason.HAS_ROOM, JobReason.FORECAST, JobReason.GATHERING)


@dataclass
class Scaling:
    rooms: Sequence[Room]
    jobs: Sequence[JobVerdict]
    planned: Sequence[Room] = ()
    uses: Mapping[Room, Use] = field(default_factory=dict)
    unstarted: tuple[str, ...] = ()
    in_the_way: Mapping[str, str] = field(default_factory=dict)
    """The job that each of these workers makes room for."""

    def launches(self, largest: Mapping[str, int]) -> Iterator[Launch]:
        """Small workers first: a scheduler tends to fill nodes in the order in which they came."""
        by_flavor = defaultdict(list)
        for room in sorted(self.planned, key=lambda room: room.weight):
            by_flavor[room.offering.name if room.offering else ""].append(room)
        for flavor, rooms in by_flavor.items():
            ordered = rooms[: largest.get(flavor)]
            yield Launch(flavor, len(ordered), jobs=tuple(islice(self._jobs_on(set(ordered)), 20)))

    def needs_all_ordered(self, flavor: str) -> bool:
        """Whether jobs are planned on each worker of the flavor that is ordered and not yet listed."""
        ordered = (room for room in self.rooms if not room.name and room.offering and room.offering.name == flavor)
        return all(room in self.uses and self.uses[room].taken for room in ordered)

    def _jobs_on(self, rooms: set[Room]) -> Iterator[str]:
        lines = dict.fromkeys(line for room, use in self.uses.items() if room in rooms for line in use.taken)
        for line in lines:
            seats = sorted(line.seats, key=Seat.turn)
            yield from (job.id for job, turn in line.turns(seats) if turn < len(seats) and seats[turn].room in rooms)


def scale(inputs: PlanInput, headroom: Headroom, reserve: Reserve) -> Scaling:
    shapes = Shapes(inputs.offerings.values(), headroom.is_to_be_had)
    forecast = Forecast(inputs) if inputs.policy.forecast else None
    rooms = present_rooms(inputs, shapes, forecast)
    if why := verdicts.for_all(inputs):
        waiting = [job for job in inputs.cluster.jobs if not job.nodes]
        return Scaling(rooms, [verdicts.verdict(waiting, why)] if waiting else [])

    free, held, stalled = waiting_jobs(inputs)
    demands = gather(free, shapes, forecast, inputs)
    unstarted = {job.id: job for job in unstarted_jobs(demands, rooms, inputs)}
    if unstarted:
        demands = gather([job for job in free if job.id not in unstarted], shapes, forecast, inputs)

    capacity = find_capacity(demands, rooms, headroom, inputs)
    in_the_way = {}
    if clearing := find_clearing(capacity, rooms, inputs):
        in_the_way = {room.name: clearing.demand.jobs[0].id for room in clearing.in_the_way}
        rooms = [room for room in rooms if room.name not in in_the_way]
        # What comes free is the job's, and neither later jobs nor the reserve may take it.
        headroom = headroom.after(clearing.to_buy)
        capacity = find_capacity(demands, rooms, headroom, inputs)
    capacity = TopUp(inputs, demands, rooms, headroom, reserve).complete(capacity)
    capacity.making_room_for = clearing.demand if clearing else None
    jobs = [
        *verdicts.for_demand(capacity, inputs),
        *verdicts.for_stalled([*stalled, *unstarted.values()]),
        *verdicts.for_held(held),
    ]
    if any(verdict.reason in _PASSING for verdict in jobs):
        inputs.wake_at(inputs.now + LOOK_AGAIN_AFTER)
    return Scaling(rooms, jobs, capacity.planned, capacity.uses, tuple(unstarted), in_the_way)
