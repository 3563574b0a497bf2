"""Groups like waiting jobs, so that planning takes time for each distinct request and not for each job."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum, auto

from controller.model.cluster import Job
from controller.model.resources import Needs, Resources
from controller.planning.inputs import PlanInput
from controller.planning.scale_up.fit import share_of, spread_to_fit, taken_on
from controller.planning.scale_up.forecast import Forecast
from controller.state.offerings import NodeSpec, Offering
from controller.state.stalls import is_passed_over

# This far into the queue, a change of shape starts a new group, so that the order of priority is kept exactly.
EXACT_GROUPS = 100
# Without forecasts all jobs count as equally long, and the length only weighs a worker's boot against its work.
NOMINAL_RUN_TIME = 1800


class Urgency(IntEnum):
    GATHERING = auto()
    """The job may use free room, but buys no worker yet."""
    NORMAL = auto()
    OVERDUE = auto()
    """The job has waited `max_wait`, and is no longer asked to wait for a forecast."""
    PASSED_OVER = auto()
    """The scheduler did not give the job the room that a busy node seemed to have, so it needs an empty one."""


@dataclass(eq=False, slots=True)
class Shape:
    """The needs of one node's part of a job, and the offerings that can meet them."""

    needs: Needs
    offerings: list[Offering] = field(default_factory=list)
    """The allowed flavors to choose from, cheapest first: special ones only if no plainer one fits."""
    worth: float = 0
    """The weight of the cheapest share of a worker that meets the needs."""
    _taken: dict[NodeSpec, Resources | None] = field(default_factory=dict)

    def taken_on(self, spec: NodeSpec) -> Resources | None:
        if spec not in self._taken:
            self._taken[spec] = taken_on(spec, self.needs)
        return self._taken[spec]

    @property
    def special(self) -> bool:
        return any(offering.special for offering in self.offerings)


@dataclass(eq=False, slots=True)
class Demand:
    """Waiting jobs that are planned as one: they have the same needs and urgency, and like run times."""

    parts: tuple[Shape, ...]
    jobs: list[Job]
    tasks: int
    urgency: Urgency
    run_time: float

    @property
    def shape(self) -> Shape:
        return self.parts[0]

    @property
    def is_gang(self) -> bool:
        """Whether each job needs several nodes at once, or particular ones."""
        return len(self.parts) > 1 or self.shape.needs.nodes > 1 or bool(self.shape.needs.named_nodes)


class Shapes:
    """A cache of the `Shape` of each distinct request, for one pass."""

    def __init__(self, offerings: Iterable[Offering], is_to_be_had: Callable[[Offering], bool]) -> None:
        self._is_to_be_had = is_to_be_had
        self._offerings = [offering for offering in offerings if offering.allowed]
        self._known: dict[Needs, Shape] = {}

    def of(self, needs: Needs) -> Shape:
        shape = self._known.get(needs)
        if shape is None:
            shape = self._known[needs] = self._work_out(needs)
        return shape

    def _work_out(self, needs: Needs) -> Shape:
        plain = [offering for offering in self._offerings if not offering.flavor.special]
        without_gpus = [offering for offering in self._offerings if not offering.flavor.size.gpus]
        for offerings in (plain, without_gpus, self._offerings):
            shape = Shape(self._spread(needs, offerings))
            if any(shape.taken_on(offering.spec) for offering in offerings):
                choices = (offering for offering in self._offerings if offering.preferred or offering in offerings)
                shares = {o: share_of(o.spec, taken) for o in choices if (taken := shape.taken_on(o.spec))}
                shape.offerings = list(shares)
                shape.worth = min(offering.weight * max(share, 1e-6) for offering, share in shares.items())
                return shape
        return Shape(needs)

    def _spread(self, needs: Needs, offerings: list[Offering]) -> Needs:
        if needs.tasks <= 1:
            return needs
        to_be_had = spread_to_fit(needs, (offering.spec for offering in offerings if self._is_to_be_had(offering)))
        return to_be_had or spread_to_fit(needs, (offering.spec for offering in offerings)) or needs


def waiting_jobs(inputs: PlanInput) -> tuple[list[Job], list[Job], list[Job]]:
    """Returns the jobs that count as demand, in order of priority, the held jobs, and the stalled ones."""
    free, held, stalled = [], [], []
    stalls, probed = inputs.state.stalls, set()
    for job in inputs.cluster.jobs:
        if job.nodes:
            continue
        if job.hold:
            held.append(job)
        elif job.id not in stalls:
            free.append(job)
        elif inputs.reached(stalls[job.id].until) and (job.user, job.needs) not in probed:
            # One task is enough to find out whether the cause has gone.
            probed.add((job.user, job.needs))
            free.append(job._replace(copies=1))
        else:
            stalled.append(job)
    free.sort(key=lambda job: -job.priority)
    return free, held, stalled


@dataclass(slots=True)
class _Group:
    jobs: list[Job] = field(default_factory=list)
    seconds: float = 0


def gather(jobs: list[Job], shapes: Shapes, forecast: Forecast | None, inputs: PlanInput) -> list[Demand]:
    """Groups the jobs into demands, in the order of each demand's first job."""
    policy, now, had_room = inputs.policy, inputs.now, inputs.state.has_room_since
    overdue_before = now - policy.max_wait
    counts_before = now - policy.launch_delay if policy.launch_delay and inputs.roster.members else math.inf

    groups: dict[tuple[Urgency, int, int, tuple[Needs, ...]], _Group] = defaultdict(_Group)
    run, previous, run_time = 0, None, float(NOMINAL_RUN_TIME)
    for job in jobs:
        if had_room and job.id in had_room and is_passed_over(had_room[job.id], now):
            urgency = Urgency.PASSED_OVER
        elif job.submitted_at <= overdue_before:
            urgency = Urgency.OVERDUE
        else:
            urgency = Urgency.NORMAL if job.submitted_at <= counts_before else Urgency.GATHERING
        if run < EXACT_GROUPS and job.needs != previous:
            run, previous = run + 1, job.needs
        if forecast:
            run_time = forecast.run_time(job)
        # Run times within a factor of four are planned as one.
        group = groups[urgency, run, int(run_time).bit_length() // 2, job.needs]
        group.jobs.append(job)
        group.seconds += run_time

    demands: list[Demand] = []
    for (urgency, _, _, needs), group in groups.items():
        parts, tasks = tuple(map(shapes.of, needs)), sum(job.copies for job in group.jobs)
        demands += _within_share(Demand(parts, group.jobs, tasks, urgency, group.seconds / len(group.jobs)), inputs)
    return demands


def _within_share(demand: Demand, inputs: PlanInput) -> Iterator[Demand]:
    counted = math.ceil(len(demand.jobs) * inputs.policy.launch_share)
    if demand.urgency is not Urgency.NORMAL or counted == len(demand.jobs):
        yield demand
        return
    for jobs, urgency in ((demand.jobs[:counted], Urgency.NORMAL), (demand.jobs[counted:], Urgency.GATHERING)):
        yield Demand(demand.parts, jobs, sum(job.copies for job in jobs), urgency, demand.run_time)
