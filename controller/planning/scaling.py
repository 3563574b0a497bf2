"""From the waiting jobs to the workers to launch."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from controller.model.actions import Launch
from controller.model.plan import JobVerdict
from controller.model.reasons import JobReason
from controller.planning import verdicts
from controller.planning.capacity import find_capacity
from controller.planning.demand import Shapes, gather, waiting_jobs
from controller.planning.forecast import Forecast
from controller.planning.limits import Allowance
from controller.planning.making_room import find_clearing
from controller.planning.order import Order
from controller.planning.placement import Seat, Use
from controller.planning.reserve import Reserve
from controller.planning.situation import Situation
from controller.planning.supply import Room, present_rooms
from controller.planning.unstarted import unstarted_jobs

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
            by_flavor[room.offer.name if room.offer else ""].append(room)
        for flavor, rooms in by_flavor.items():
            ordered = rooms[: largest.get(flavor)]
            yield Launch(flavor, len(ordered), jobs=tuple(islice(self._jobs_on(set(ordered)), 20)))

    def needs_all_ordered(self, flavor: str) -> bool:
        """Whether jobs are planned on each worker of the flavor that is ordered and not yet listed."""
        ordered = (room for room in self.rooms if not room.name and room.offer and room.offer.name == flavor)
        return all(room in self.uses and self.uses[room].taken for room in ordered)

    def _jobs_on(self, rooms: set[Room]) -> Iterator[str]:
        lines = dict.fromkeys(line for room, use in self.uses.items() if room in rooms for line in use.taken)
        for line in lines:
            seats = sorted(line.seats, key=Seat.turn)
            yield from (job.id for job, turn in line.turns(seats) if turn < len(seats) and seats[turn].room in rooms)


def scale(situation: Situation, allowance: Allowance, reserve: Reserve) -> Scaling:
    shapes = Shapes(situation.offers.values(), allowance.is_to_be_had)
    forecast = Forecast(situation) if situation.policy.forecast else None
    rooms = present_rooms(situation, shapes, forecast)
    if why := verdicts.for_all(situation):
        waiting = [job for job in situation.cluster.jobs if not job.nodes]
        return Scaling(rooms, [verdicts.verdict(waiting, why)] if waiting else [])

    free, held, stalled = waiting_jobs(situation)
    demands = gather(free, shapes, forecast, situation)
    unstarted = {job.id: job for job in unstarted_jobs(demands, rooms, situation)}
    if unstarted:
        demands = gather([job for job in free if job.id not in unstarted], shapes, forecast, situation)

    capacity = find_capacity(demands, rooms, allowance, situation)
    in_the_way = {}
    if clearing := find_clearing(capacity, rooms, situation):
        in_the_way = {room.name: clearing.demand.jobs[0].id for room in clearing.in_the_way}
        rooms = [room for room in rooms if room.name not in in_the_way]
        # What comes free is the job's, and neither later jobs nor the reserve may take it.
        allowance = allowance.after(clearing.to_buy)
        capacity = find_capacity(demands, rooms, allowance, situation)
    capacity = Order(situation, demands, rooms, allowance, reserve).complete(capacity)
    capacity.making_room_for = clearing.demand if clearing else None
    jobs = [
        *verdicts.for_demand(capacity, situation),
        *verdicts.for_stalled([*stalled, *unstarted.values()]),
        *verdicts.for_held(held),
    ]
    if any(verdict.reason in _PASSING for verdict in jobs):
        situation.wake_at(situation.now + LOOK_AGAIN_AFTER)
    return Scaling(rooms, jobs, capacity.planned, capacity.uses, tuple(unstarted), in_the_way)
