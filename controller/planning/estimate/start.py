"""How much is ahead of a waiting task, and when it should start. `why` asks for it; no pass does."""

import heapq
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from controller.model.cluster import Hold, Job
from controller.model.plan import JobVerdict
from controller.model.reasons import JobReason, Why
from controller.planning.estimate.bottlenecks import SharedLimit, ahead_of, budgets_for, shared_limits
from controller.planning.estimate.gathering import rivals_of, shapes_of
from controller.planning.explain.jobs import THROTTLED, is_in_doubt, why_of
from controller.planning.inputs import PlanInput
from controller.planning.scale_up.forecast import Forecast
from controller.planning.scale_up.limits import Headroom
from controller.planning.scale_up.reserve import wanted_reserve
from controller.planning.scale_up.scaling import scale_up
from controller.planning.scale_up.supply import Standing

# A job that waits for one of these gets its turn as others end.
_IN_LINE = (
    JobReason.LIMIT,
    JobReason.QUOTA,
    JobReason.SPENDING_LIMIT,
    JobReason.THROTTLED,
    JobReason.BUDGET,
    JobReason.GATHERING,
)
_SERVED = (JobReason.HAS_ROOM, JobReason.WORKER_COMING, JobReason.RESUMING, JobReason.LAUNCHING, JobReason.FORECAST)
# A start is foretold from run times only if those of this share of the tasks ahead have been learnt.
KNOWN_SHARE = 0.9
_ROUNDING = 1e-5


class Outlook(NamedTuple):
    ahead: int
    """The waiting tasks that come first and compete with this one."""
    expected: float | None = None
    """When the task should start, if that can be told."""
    latest: float | None = None
    """Otherwise, when it starts if all jobs ahead use up their time limits."""
    place: Why | None = None
    """The task's place in the plan, if it has one. An array's verdict is only that of its last task."""


class Outlooks:
    """Plans the scale-up once more, since a plan keeps only its verdicts."""

    def __init__(self, inputs: PlanInput, verdicts: Sequence[JobVerdict]) -> None:
        self._inputs, self._verdicts, self._forecast = inputs, verdicts, Forecast(inputs)
        self._scaling = scale_up(inputs, Headroom(inputs), wanted_reserve(inputs))

    def of(self, job: Job, reason: JobReason, position: int = 0) -> Outlook | None:
        """`position` counts among an array's waiting tasks. None means that the task is in no line yet."""
        inputs = self._inputs
        if job.hold and reason is not JobReason.THROTTLED:
            return None
        queue = [each if each is job else _as_one_wave(each) for each in rivals_of(job, self._verdicts, inputs)]
        ahead = position + sum(other.copies for other in ahead_of(job, queue) if not other.nodes)
        if planned := self._scaling.capacity.assignment_of(job.id, position):
            start = None if is_in_doubt(planned.bin, inputs) else max(inputs.now, planned.at)
            return Outlook(ahead, start, place=why_of(planned, inputs))
        if reason in (JobReason.NODES_BUSY, JobReason.FLAVOR_RESTING):
            return Outlook(ahead)
        is_throttled = job.throttle is not None and position >= job.copies
        is_in_line = reason in _IN_LINE or (is_throttled and reason in _SERVED)
        if not (is_in_line and (shapes := shapes_of(job, inputs))):
            return None
        limits = shared_limits(job, reason, queue, shapes, inputs)
        if binding := [each for each in limits if position + 1 + sum(j.copies * n for j, n in each.others) > each.room]:
            outlook = self._behind(job, position, binding, reason) or Outlook(ahead)
        else:
            outlook = Outlook(ahead, latest=self._end_of_gathering(job) if reason is JobReason.GATHERING else None)
        return outlook._replace(place=THROTTLED) if is_throttled and reason in _SERVED else outlook

    def _end_of_gathering(self, job: Job) -> float:
        inputs, policy = self._inputs, self._inputs.policy
        wait = min(policy.launch_delay, policy.max_wait) if policy.launch_share == 1 else policy.max_wait
        return max(inputs.now, job.submitted_at + wait) + max(pool.lead_time for pool in inputs.pools.values())

    def _behind(self, job: Job, position: int, limits: Sequence[SharedLimit], reason: JobReason) -> Outlook | None:
        """Returns the outlook under the limit that delays the task most, or None if one has no room for it at all."""
        if not all(each.room for each in limits):
            return None
        forecast = self._forecast
        starts = [self._start(job, position, each, forecast.run_time, forecast.end_of) for each in limits]
        start = max(starts)
        tasks = [(other, other.copies) for other, _ in limits[starts.index(start)].others] + [(job, position)]
        ahead = sum(count for other, count in tasks if not other.nodes)
        if self._budget_changes_before(start, job, reason):
            return Outlook(ahead)
        if sum(count for other, count in tasks if forecast.knows(other)) >= KNOWN_SHARE * sum(n for _, n in tasks):
            return Outlook(ahead, start)
        latest = max(self._start(job, position, each, _time_limit, _end_by_time_limit) for each in limits)
        return Outlook(ahead, latest=latest if latest < math.inf else None)

    def _budget_changes_before(self, start: float, job: Job, reason: JobReason) -> bool:
        """Whether a budget, of the fleet or of the job's payers, leaves another room by then than the limits do."""
        for budget in (budget for _, budget in budgets_for(job, self._inputs)):
            # While a budget that only stops launches is spent, the present workers are the room.
            only_stops_launches = reason is JobReason.BUDGET and not budget.drains
            changes_at = budget.runs_out_at if budget.left else budget.renews_at if only_stops_launches else 0
            if changes_at is not None and changes_at < start:
                return True
        return False

    def _start(
        self, job: Job, position: int, limit: SharedLimit, run_time: Callable[[Job], float], end: Callable[[Job], float]
    ) -> float:
        """Plays the queue in the order of priority, on the limit's room as one pool."""
        running = [(end(other), size) for other, size in limit.others if other.nodes]
        waiting = sorted((each for each in limit.others if not each[0].nodes), key=lambda each: -each[0].priority)
        unused = limit.room - sum(size for _, size in running)
        # The room that no job has yet is there once the workers on their way are.
        endings = sorted([*running, (self._all_ready_at, unused)] if unused > 0 else running)
        clock, free = self._inputs.now, min(0, unused)
        for other, size, tasks in (*((each, size, each.copies) for each, size in waiting), (job, 1, position + 1)):
            waves = math.ceil(other.waiting_tasks / other.copies) if other is not job else 1
            while tasks:
                while free + _ROUNDING < size:
                    at, freed = heapq.heappop(endings)
                    clock, free = max(clock, at), free + freed
                started = min(tasks, math.floor((free + _ROUNDING) / size))
                tasks, free = tasks - started, free - started * size
                heapq.heappush(endings, (clock + waves * run_time(other), started * size))
        return clock

    @property
    def _all_ready_at(self) -> float:
        bins = (*self._scaling.bins, *self._scaling.capacity.planned)
        return max((bin.ready_at for bin in bins if bin.standing >= Standing.COMING), default=self._inputs.now)


def _as_one_wave(job: Job) -> Job:
    """Another's throttled array takes as many places as it may, and keeps them until its last task has ended."""
    if not job.throttle or job.hold not in (None, Hold.THROTTLED):
        return job
    return job._replace(hold=None, copies=min(job.throttle.at_once, job.throttle.waiting))


def _time_limit(job: Job) -> float:
    return job.time_limit or math.inf


def _end_by_time_limit(job: Job) -> float:
    return job.started_at + _time_limit(job)
