"""Gives each waiting job its one reason."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from controller.model.actions import Launch
from controller.model.cluster import Hold, Job
from controller.model.plan import JobVerdict
from controller.model.reasons import JobReason
from controller.model.schedule import local_time
from controller.model.units import format_duration
from controller.planning.explain.no_flavor import no_flavor
from controller.planning.inputs import PlanInput
from controller.planning.scale_up.demand import PendingGroup, Urgency
from controller.planning.scale_up.placement import Assignment
from controller.planning.scale_up.scaling import Scaling
from controller.planning.scale_up.supply import Bin, Standing
from controller.planning.scale_up.trials import in_words
from controller.state.backoff import retry_key

# A reason, and the rest of a sentence that begins with the job.
Why = tuple[JobReason, str]

# These reasons can change with time alone, as when a job outlives its forecast.
_CHANGE_WITH_TIME = (JobReason.HAS_ROOM, JobReason.FORECAST, JobReason.GATHERING)
LOOK_AGAIN_AFTER = 30
_HOLDS: dict[Hold, Why] = {
    Hold.HELD: (JobReason.HELD, "is held, and gets no worker until it is released"),
    Hold.DEFERRED: (JobReason.DEFERRED, "may not start yet"),
    Hold.DEPENDENCY: (JobReason.DEPENDENCY, "waits for another job"),
    Hold.THROTTLED: (JobReason.THROTTLED, "runs as many tasks at once as its array allows"),
    Hold.QUEUE_CLOSED: (JobReason.QUEUE_CLOSED, "waits for its partition to be opened"),
    Hold.BLOCKED: (JobReason.BLOCKED, "waits for something that a new worker would not give it"),
}


def job_verdicts(inputs: PlanInput, scaling: Scaling) -> tuple[JobVerdict, ...]:
    if why := _for_all(inputs, scaling):
        waiting = [job for job in inputs.cluster.jobs if not job.nodes]
        return (_verdict(waiting, why),) if waiting else ()
    withheld = (((reason, detail), jobs) for reason, detail, jobs in scaling.withheld)
    reasons = [*_for_demand(scaling, inputs).items(), *withheld, *_for_held(scaling.held)]
    verdicts = tuple(_verdict(jobs, why) for why, jobs in _each_job_once(reasons))
    if any(verdict.reason in _CHANGE_WITH_TIME for verdict in verdicts):
        inputs.deadlines.add(inputs.now + LOOK_AGAIN_AFTER)
    return verdicts


def _each_job_once(reasons: list[tuple[Why, list[Job]]]) -> Iterator[tuple[Why, list[Job]]]:
    """A job can be beyond a limit on spending and have another reason too. The limit counts."""
    limited = {job.id for (reason, _), jobs in reasons if reason is JobReason.SPENDING_LIMIT for job in jobs}
    for why, jobs in reasons:
        if limited and why[0] is not JobReason.SPENDING_LIMIT:
            jobs = [job for job in jobs if job.id not in limited]
        if jobs:
            yield why, jobs


def _verdict(jobs: Sequence[Job], why: Why) -> JobVerdict:
    return JobVerdict(tuple(job.id for job in jobs), why[0], f"{why[1]}.", sum(job.copies for job in jobs))


def _for_all(inputs: PlanInput, scaling: Scaling) -> Why | None:
    """Returns the reason that no job at all gets a worker, if there is one."""
    snapshot = inputs.snapshot
    if not snapshot.fresh:
        problem = snapshot.read_problem
        cause = problem.detail.rstrip(".") if problem else "there is no fresh view of the scheduler and the cloud"
        return JobReason.NO_VIEW, f"cannot be planned for: {cause}"
    if inputs.stopping:
        return JobReason.FLEET_STOPPED, f"waits for `fleetkeeper start`: the fleet is {snapshot.fleet.status}"
    if inputs.state.paused:
        return JobReason.PAUSED, "gets no worker until `fleetkeeper unpause`"
    if scaling.crashed:
        return JobReason.NO_VIEW, "cannot be planned for: the planner has met a bug"
    return None


def _for_held(jobs: Iterable[Job]) -> Iterator[tuple[Why, list[Job]]]:
    groups = defaultdict(list)
    for job in jobs:
        groups[job.hold or Hold.BLOCKED, job.note].append(job)
    for (hold, note), alike in groups.items():
        reason, detail = _HOLDS[hold]
        yield (reason, f"{detail} ({note})" if note else detail), alike


def _for_demand(scaling: Scaling, inputs: PlanInput) -> dict[Why, list[Job]]:
    capacity, alike = scaling.capacity, defaultdict[Why, list[Job]](list)
    for group in capacity.groups:
        assignments = capacity.assignments.get(group, ())
        forecast = _forecast(group, assignments, inputs) if assignments and assignments[-1].forecast else None
        for each, jobs in groupby(capacity.assignment_of_each(group), key=itemgetter(1)):
            if each is None:
                why = _unserved(group, scaling, inputs)
            else:
                why = forecast if forecast and each.forecast else _placed(each.bin, inputs)
            for job in (job for job, _ in jobs if not (job.nodes or job.hold)):
                stall = scaling.trying.get(job.id)
                alike[(why[0], f"{why[1]}. It is a trial: {in_words(stall)}") if stall else why].append(job)
    return alike


def _forecast(group: PendingGroup, assignments: Sequence[Assignment], inputs: PlanInput) -> Why:
    policy = inputs.policy
    start = local_time(max(each.at for each in assignments), policy.timezone)
    detail = f"should get room by {start:%H:%M %Z} as other jobs end"
    if group.shape.offerings:
        detail += f". Once it has waited {format_duration(policy.max_wait)}, it gets a worker in any case"
    return JobReason.FORECAST, detail


def _placed(bin: Bin, inputs: PlanInput) -> Why:
    flavor = inputs.name_of(bin.offering) if bin.offering else "its"
    match bin.standing:
        case Standing.READY:
            return JobReason.HAS_ROOM, f"has room on {bin.name}"
        case Standing.DRAINED:
            return JobReason.RESUMING, f"gets {bin.name}, which is taken back from draining"
        case Standing.COMING:
            return JobReason.WORKER_COMING, f"has room on a {flavor} worker that is on its way"
        case Standing.PLANNED:
            retry = inputs.state.retries.get(retry_key(Launch.kind, bin.offering.pool if bin.offering else ""))
            if retry and retry.problem:
                cause = retry.problem.detail.rstrip(".")
                return JobReason.LAUNCHING, f"is to get a new {flavor} worker, but the last launch failed: {cause}"
            return JobReason.LAUNCHING, f"gets a new {flavor} worker"


def _unserved(group: PendingGroup, scaling: Scaling, inputs: PlanInput) -> Why:
    if refusal := scaling.capacity.refusals.get(group):
        cleared_for = scaling.clearing and scaling.clearing.group is group
        soon = ". Workers that it cannot use are going, to make room" if cleared_for else ""
        return refusal.reason, f"needs {_wanted(group)}, but {refusal.detail}{soon}"
    if group.urgency is Urgency.GATHERING and all(shape.offerings for shape in group.parts):
        return JobReason.GATHERING, "buys no worker yet, by `policy.launch_delay` or `policy.launch_share`"
    if named := sorted(name for shape in group.parts for name in shape.needs.named_nodes):
        return JobReason.NAMED_NODE, f"asks for {', '.join(named)}, and no new worker can stand in for that"
    if not (impossible := next((shape for shape in group.parts if not shape.offerings), None)):
        return JobReason.NO_FLAVOR, "gets all of its nodes from one pool, and no pool has flavors for all of its parts"
    if impossible.needs.max_price is not None:
        return JobReason.NODES_BUSY, "waits for room: the limits on spending allow it no worker of its own"
    if not group.is_gang and any(impossible.taken_on(bin.spec) for bin in scaling.bins):
        return JobReason.NODES_BUSY, "waits for a node to come free: there is no flavor that could help it"
    return no_flavor(impossible.needs, group.jobs[0].limits, inputs)


def _wanted(group: PendingGroup) -> str:
    nodes = sum(shape.needs.nodes for shape in group.parts)
    return f"a worker with {group.shape.needs.size}" if nodes == 1 else f"{nodes} workers at once"
