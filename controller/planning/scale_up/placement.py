"""Simulates the scheduler: puts waiting jobs into free room, then into what running jobs are expected to free."""

import heapq
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from controller.model.cluster import Job
from controller.model.resources import NOTHING, Resources
from controller.planning.inputs import FIRST_BOOT_GUESS, FIRST_JOIN_GUESS
from controller.planning.scale_up.demand import Demand, Shape, Urgency
from controller.planning.scale_up.shortlist import Shortlist
from controller.planning.scale_up.supply import Ending, Room, Standing
from controller.state.offerings import NodeSpec

# Endings within one step are taken together, which bounds the work for very short jobs.
STEP = 10
# Forecasts are rough, so a closed worker stays closed only to jobs that would cost this many times more on it.
PIN_TOLERANCE = 1.5


class Seat(NamedTuple):
    """Some tasks of one demand, assigned to a room from the time `at`."""

    tasks: int
    room: Room
    at: float
    forecast: bool
    """Whether the room is free only once other jobs have ended."""

    def turn(self) -> tuple[bool, Standing]:
        """The sort key that gives earlier jobs the seats that are free sooner, as the scheduler will."""
        return self.forecast, self.room.standing


@dataclass(eq=False, slots=True)
class Line:
    """A demand during placement: the seats that its tasks have got, and how many are `left` without one."""

    demand: Demand
    left: int
    seats: list[Seat] = field(default_factory=list)
    missing: list[Shape] = field(default_factory=list)
    """For multi-node jobs, the nodes that the next one lacks."""

    def turns(self, seats: Sequence[Seat]) -> Iterator[tuple[Job, int]]:
        """Yields each job with the index of the seat that its last task gets. An index past the end means none."""
        served = list(accumulate(seat.tasks for seat in seats))
        wanted = accumulate(job.copies for job in self.demand.jobs)
        return ((job, bisect_left(served, tasks)) for job, tasks in zip(self.demand.jobs, wanted, strict=True))


@dataclass(eq=False, slots=True)
class Use:
    """A room during placement: the tasks of each line that it has `taken`, and what is still `free`."""

    room: Room
    free: Resources
    taken: dict[Line, int] = field(default_factory=dict)
    starts: list[Ending] = field(default_factory=list)
    """When the jobs that start at once are expected to free what."""
    last_end: float = 0

    @property
    def jobs(self) -> int:
        return sum(self.taken.values())


class _Candidates(NamedTuple):
    """The lines that one kind of node could serve, with what a job of each takes of that node."""

    entries: list[tuple[Line, Resources]]
    shortlist: Shortlist


class Placement:
    def __init__(self, lines: Sequence[Line], horizon: float | None) -> None:
        """`horizon` is the latest start that a forecast may plan. None: no forecasts."""
        self.lines = lines
        self._special = {line for line in lines if any(shape.special for shape in line.demand.parts)}
        self.uses: dict[Room, Use] = {}
        self._horizon = horizon
        self._candidates: dict[tuple[NodeSpec, bool], _Candidates] = {}

    def reorder(self, lines: Sequence[Line]) -> None:
        self.lines = lines
        self._candidates.clear()

    def use_of(self, room: Room) -> Use:
        if room not in self.uses:
            self.uses[room] = Use(room, room.free)
        return self.uses[room]

    def fill(self, room: Room, *, pinning: bool = False) -> Use:
        """Places the jobs that fit at once. With `pinning`, also those that keep an oversized worker alive."""
        use = self.use_of(room)
        use.free = self._start(use, use.free, room.ready_at, use.starts, forecast=False, pinning=pinning)
        return use

    def play(self, room: Room) -> None:
        """Places more jobs in the room as others there are expected to end, up to the horizon."""
        if self._horizon is None or not (waiting := self._candidates_for(room).shortlist):
            return
        use = self.use_of(room)
        endings = [ending for ending in (*room.endings, *use.starts) if ending[0] <= self._horizon]
        heapq.heapify(endings)
        free = use.free
        while endings and endings[0][0] <= self._horizon and waiting:
            step_ends = min(endings[0][0] + STEP, self._horizon)
            while endings and endings[0][0] <= step_ends:
                at, freed = heapq.heappop(endings)
                free = free.plus(freed)
            free = self._start(use, free, at, endings, forecast=True, pinning=False)

    def _candidates_for(self, room: Room) -> _Candidates:
        special = room.standing >= Standing.COMING and room.offering is not None and room.offering.special
        candidates = self._candidates.get((room.spec, special))
        if candidates is None:
            singles = (line for line in self.lines if line.left and not line.demand.is_gang)
            entries = [(line, size) for line in singles if (size := line.demand.shape.taken_on(room.spec))]
            if special:
                entries.sort(key=lambda entry: entry[0] not in self._special)
            candidates = _Candidates(entries, Shortlist([size for _, size in entries]))
            self._candidates[room.spec, special] = candidates
        return candidates

    def _start(
        self, use: Use, free: Resources, at: float, endings: list[Ending], *, forecast: bool, pinning: bool
    ) -> Resources:
        (entries, shortlist), start = self._candidates_for(use.room), 0
        while (index := shortlist.first_that_fits(free, start)) is not None:
            (line, size), start = entries[index], index + 1
            wanted = line.left and _admitted(line, use, at, forecast=forecast, pinning=pinning)
            if wanted > 0 and self._may_open(line, use):
                count = free.times_held(size, at_most=wanted)
                free = free.minus(size, count)
                line.left -= count
                line.seats.append(Seat(count, use.room, at, forecast))
                use.taken[line] = use.taken.get(line, 0) + count
                use.last_end = max(use.last_end, at + line.demand.run_time)
                heapq.heappush(endings, (at + line.demand.run_time, NOTHING.plus(size, count)))
            if not line.left:
                shortlist.strike(index)
        return free

    def _may_open(self, line: Line, use: Use) -> bool:
        """Whether the line may be the first in a room. A special worker to come is kept for the jobs that need it."""
        room = use.room
        if use.taken or room.standing < Standing.COMING:
            return True
        if room.standing is Standing.PLANNED and line.demand.urgency is Urgency.GATHERING:
            return False
        if not (room.offering and room.offering.special) or line in self._special:
            return True
        wanted = (shape for other in self._special if other.left for shape in other.demand.parts)
        return room.standing is Standing.COMING and not any(shape.taken_on(room.spec) for shape in wanted)

    def seat_gangs(self, line: Line, rooms: Sequence[Room], out_of_reach: int = 0) -> None:
        """Places multi-node jobs, each with all its nodes. The first to lack some holds the rest, if within reach."""
        while line.left:
            found, line.missing = self._nodes_for(line, rooms)
            if line.left > out_of_reach or not line.missing:
                for use, taken in found.items():
                    use.free = use.free.minus(taken)
                    use.taken[line] = use.taken.get(line, 0) + 1
            if line.missing:
                return
            last = max((use.room for use in found), key=lambda room: room.standing)
            line.seats.append(Seat(1, last, last.ready_at, forecast=False))
            line.left -= 1

    def _nodes_for(self, line: Line, rooms: Sequence[Room]) -> tuple[dict[Use, Resources], list[Shape]]:
        found: dict[Use, Resources] = {}
        missing: list[Shape] = []
        for shape in sorted(line.demand.parts, key=lambda shape: -shape.worth):
            named = shape.needs.named_nodes
            wanted = Counter({True: len(named), False: max(0, shape.needs.nodes - len(named))})
            for use, taken in self._with_room_for(shape, line, rooms):
                if use not in found and wanted[use.room.node in named]:
                    wanted[use.room.node in named] -= 1
                    found[use] = taken
                if not wanted.total():
                    break
            if wanted[True]:
                return {}, [Shape(shape.needs)]
            missing += [shape] * wanted[False]
        return found, missing

    def _with_room_for(self, shape: Shape, line: Line, rooms: Sequence[Room]) -> Iterable[tuple[Use, Resources]]:
        for room in rooms:
            taken = shape.taken_on(room.spec)
            if taken and room.node not in shape.needs.excluded_nodes:
                use = self.use_of(room)
                passed_over = room.running and line.demand.urgency is Urgency.PASSED_OVER
                if use.free.holds(taken) and not passed_over and self._may_open(line, use):
                    yield use, taken


def _admitted(line: Line, use: Use, at: float, *, forecast: bool, pinning: bool) -> int:
    """How many of the line's jobs may go into the room, if it is large enough."""
    demand, room, needs = line.demand, use.room, line.demand.shape.needs
    if forecast and demand.urgency >= Urgency.OVERDUE:
        return 0
    if (room.running and demand.urgency is Urgency.PASSED_OVER) or room.node in needs.excluded_nodes:
        return 0
    if room.closed_until is not None and not pinning and _pins(line, use, at, room.closed_until):
        return 0
    if needs.max_per_node is None:
        return line.left
    placed = sum(n for other, n in use.taken.items() if other.demand.shape is demand.shape)
    sharing = room.limited.get(needs, 0) + placed
    return min(line.left, needs.max_per_node - sharing)


def _pins(line: Line, use: Use, at: float, empty_at: float) -> bool:
    """Whether keeping the worker alive for these jobs would cost more than buying other workers for them."""
    shape, run_time = line.demand.shape, line.demand.run_time
    if not shape.offerings:
        return False
    elsewhere = max(shape.offerings[0].weight, line.left * shape.worth)
    cost_here = (at + run_time - empty_at) * use.room.weight
    return cost_here > PIN_TOLERANCE * elsewhere * (run_time + FIRST_BOOT_GUESS + FIRST_JOIN_GUESS)
