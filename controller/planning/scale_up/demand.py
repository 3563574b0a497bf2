"""Groups like waiting jobs, so that planning takes time for each distinct request and not for each job."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cache
from itertools import groupby, islice
from statistics import fmean
from typing import NamedTuple

from controller.model.cluster import Hold, Job
from controller.model.reasons import JobReason
from controller.model.resources import Needs, memory_class
from controller.model.units import MINUTE
from controller.planning.inputs import PlanInput
from controller.planning.scale_up.forecast import Forecast
from controller.planning.scale_up.job_limits import Allowances
from controller.planning.scale_up.shapes import Shape, Shapes
from controller.state.passed_over import is_passed_over

# This far into the queue, a change of request starts a new group, so that the order of priority is kept exactly.
# Further back, the jobs of one `memory_class` are planned as the largest of them.
EXACT_GROUPS = 100
# Without forecasts all jobs count as equally long, and the length only weighs a worker's boot against its work.
NOMINAL_RUN_TIME = 1800
# A job that has lost its work this often buys only on-demand workers.
MOST_RESTARTS_ON_SPOT = 2
# Slurm defers a requeued job for two minutes, and may take one more to look at it again.
REQUEUE_DELAY = 3 * MINUTE


class Urgency(IntEnum):
    GATHERING = auto()
    """The job may use free room, but buys no worker yet."""
    NORMAL = auto()
    OVERDUE = auto()
    """The job is interactive, loses its worker or has waited `max_wait`, and so is not asked to wait for a forecast."""
    PASSED_OVER = auto()
    """The scheduler did not give the job the room that a node seemed to have, so it needs an empty worker."""


@dataclass(eq=False, slots=True)
class PendingGroup:
    """Waiting jobs that are planned as one: they have the same urgency, and like needs and run times."""

    parts: tuple[Shape, ...]
    jobs: list[Job]
    tasks: int
    urgency: Urgency
    run_time: float
    avoids_spot: bool = False
    suits_spot: bool = False
    """Whether the jobs are expected to cost less on spot. `Markets.judge` sets it."""

    @property
    def shape(self) -> Shape:
        return self.parts[0]

    @property
    def may_buy(self) -> bool:
        return self.urgency is not Urgency.GATHERING and all(shape.offerings for shape in self.parts)

    @property
    def is_malleable(self) -> bool:
        """Whether each job needs several nodes, and takes any split of its tasks among them."""
        return len(self.parts) == 1 and self.shape.with_tasks is not None

    def part(self, number: int) -> Shape:
        """Returns one of `parts`, or for a malleable job, the part that has this many tasks."""
        with_tasks = self.shape.with_tasks if len(self.parts) == 1 else None
        # A worker's purpose can date from before the job was changed, or was known to be malleable.
        return with_tasks(max(1, number)) if with_tasks else self.parts[min(number, len(self.parts) - 1)]

    @property
    def is_gang(self) -> bool:
        """Whether each job needs several nodes at once, or particular ones."""
        return len(self.parts) > 1 or self.shape.needs.nodes > 1 or bool(self.shape.needs.named_nodes)


class Withheld(NamedTuple):
    """Waiting jobs that count as no demand, although the scheduler does not hold them."""

    reason: JobReason
    detail: str
    """The rest of a sentence that begins with one of the jobs."""
    jobs: list[Job]
    setting: str = ""


def waiting_jobs(inputs: PlanInput) -> tuple[list[Job], list[Job], list[Withheld]]:
    """Returns the jobs that a new worker could help, in order of priority, the held jobs, and those that are late."""
    free, held, late = [], [], []
    for job in inputs.cluster.jobs:
        if job.nodes:
            continue
        if job.hold:
            held.append(job)
        elif job.latest_start and _is_too_late(job.latest_start, inputs):
            late.append(job)
        else:
            free.append(job)
    free.sort(key=lambda job: -job.priority)
    detail = "could not end before a reservation of all nodes, if it had to wait for a new worker"
    return free, held, [Withheld(JobReason.BLOCKED, detail, late)] if late else []


def jobs_to_restart(held: Iterable[Job], inputs: PlanInput) -> list[Job]:
    """Returns the jobs that are about to lose a worker, or to come back from a requeue.

    They count as demand, so that their new workers are there in time. But they keep their `nodes` or their `hold`.
    """
    running = {job.id: job for member in inputs.roster.members if member.record.reclaimed for job in member.jobs}
    requeued = (job for job in held if job.restarts and job.hold is Hold.DEFERRED)
    return [
        *(job._replace(restarts=job.restarts + 1) for job in running.values() if job.requeueable),
        *(job for job in requeued if abs(job.submitted_at - inputs.now) <= REQUEUE_DELAY),
    ]


def must_avoid_spot(job: Job) -> bool:
    return job.restarts >= MOST_RESTARTS_ON_SPOT or not job.requeueable


def _is_too_late(latest_start: float, inputs: PlanInput) -> bool:
    return inputs.deadlines.passed_or_add(latest_start - min(pool.lead_time for pool in inputs.pools.values()))


def group_jobs(
    jobs: list[Job], shapes: Shapes, allowances: Allowances, forecast: Forecast | None, inputs: PlanInput
) -> tuple[list[PendingGroup], list[Withheld]]:
    """Returns the groups in the order of their first jobs, and the jobs that the scheduler's limits leave out."""
    policy, now, had_room = inputs.policy, inputs.now, inputs.state.has_room_since
    overdue_before = now - policy.max_wait
    counts_before = now - policy.launch_delay if policy.launch_delay and inputs.roster.members else math.inf

    alike: dict[tuple[_Request, Urgency, int, bool], tuple[list[Job], list[float]]] = defaultdict(lambda: ([], []))
    over_limits: dict[str, list[Job]] = defaultdict(list)
    offers_spot = inputs.offers_spot
    requests = zip(jobs, _requests(jobs, shapes, inputs), strict=True)
    for job, request in _within_limits(requests, shapes, allowances, over_limits):
        if had_room and job.id in had_room and is_passed_over(had_room[job.id], now):
            urgency = Urgency.PASSED_OVER
        elif job.submitted_at <= overdue_before or job.interactive or job.nodes:
            urgency = Urgency.OVERDUE
        else:
            urgency = Urgency.NORMAL if job.submitted_at <= counts_before else Urgency.GATHERING
        run_time = forecast.run_time(job) if forecast else NOMINAL_RUN_TIME
        avoids_spot = offers_spot and must_avoid_spot(job)
        # Run times within a factor of four are planned as one.
        members, run_times = alike[request, urgency, int(run_time).bit_length() // 2, avoids_spot]
        members.append(job)
        run_times.append(run_time)

    groups: list[PendingGroup] = []
    for (request, urgency, _, avoids_spot), (members, run_times) in alike.items():
        parts, run_time = tuple(map(shapes.of, request.needs)), fmean(run_times)
        for some, their_urgency in _within_share(members, urgency, policy.launch_share):
            tasks = sum(job.copies for job in some)
            groups.append(PendingGroup(parts, some, tasks, their_urgency, run_time, avoids_spot))
    detail = "would exceed the scheduler's limit {}, so a new worker would not start it"
    return groups, [Withheld(JobReason.BLOCKED, detail.format(name), over) for name, over in over_limits.items()]


@dataclass(eq=False, slots=True)
class _Request:
    """What is planned for each of the jobs that share this object."""

    needs: tuple[Needs, ...]


def _requests(jobs: list[Job], shapes: Shapes, inputs: PlanInput) -> list[_Request]:
    """Returns each job's request: its own at the head of the queue, and then the largest of its class of memory."""
    requests: list[_Request] = []
    for needs, run in islice(groupby(job.needs for job in jobs), EXACT_GROUPS):
        requests += [_Request(needs)] * len(list(run))
    if len(requests) == len(jobs):
        return requests
    node_sizes, classes = sorted({node.size.mem_mib for node in inputs.cluster.nodes}), dict[object, _Request]()
    rest_of_queue, tasks = jobs[len(requests) :], Counter[tuple[Needs, ...]]()
    for job in rest_of_queue:
        tasks[job.needs] += job.copies
    # For a request that many jobs make, a little more memory can mean many more workers.
    known = {needs: _Request(needs) for needs, count in tasks.most_common(EXACT_GROUPS) if count > 1}

    def of_its_class(needs: tuple[Needs, ...]) -> _Request:
        memory, rest = needs[0].size.mem_mib, needs[0]._replace(size=needs[0].size._replace(mem_mib=0))
        # The same nodes must hold all jobs of a class, or one could be given a dearer flavor than it needs, or none.
        holders = bisect_left(node_sizes, memory), bisect_left(shapes.memory_limits(rest), memory)
        request = classes.setdefault((memory_class(memory), holders, rest, needs[1:]), _Request(needs))
        if memory > request.needs[0].size.mem_mib:
            request.needs = needs
        return request

    known |= {needs: of_its_class(needs) for needs in tasks if needs not in known}
    return requests + [known[job.needs] for job in rest_of_queue]


def _within_limits(
    requests: Iterable[tuple[Job, _Request]], shapes: Shapes, allowances: Allowances, over_limits: dict[str, list[Job]]
) -> Iterator[tuple[Job, _Request]]:
    """Yields the jobs with the tasks that may start, and adds each other job to `over_limits` by the limit's name."""
    parts = cache(lambda request: tuple(map(shapes.of, request.needs)))
    for job, request in requests:
        tasks, limit = allowances.grant(job, parts(request)) if job.limits else (job.copies, None)
        if tasks:
            yield job._replace(copies=tasks) if limit else job, request
        elif limit:
            over_limits[limit.name].append(job)


def _within_share(jobs: list[Job], urgency: Urgency, share: float) -> Iterator[tuple[list[Job], Urgency]]:
    counted = math.ceil(len(jobs) * share) if urgency is Urgency.NORMAL else len(jobs)
    yield jobs[:counted], urgency
    if counted < len(jobs):
        yield jobs[counted:], Urgency.GATHERING
