"""Gives each waiting job its one reason."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from controller.model.actions import Launch
from controller.model.cluster import Hold, Job
from controller.model.plan import JobVerdict
from controller.model.reasons import JobReason, Why
from controller.model.schedule import local_time
from controller.model.units import format_duration
from controller.planning.explain.no_flavor import no_flavor
from controller.planning.inputs import PlanInput
from controller.planning.scale_up.demand import PendingGroup, Urgency
from controller.planning.scale_up.limits import Headroom, Refusal
from controller.planning.scale_up.placement import Assignment
from controller.planning.scale_up.scaling import Scaling
from controller.planning.scale_up.supply import Bin, Standing
from controller.planning.scale_up.trials import in_words
from controller.state.backoff import retry_key

# These reasons can change with time alone, as when a job outlives its forecast.
_CHANGE_WITH_TIME = (JobReason.HAS_ROOM, JobReason.FORECAST, JobReason.GATHERING)
LOOK_AGAIN_AFTER = 30
_HOLDS: dict[Hold, Why] = {
    Hold.HELD: Why(JobReason.HELD, "is held, and gets no worker until it is released"),
    Hold.DEFERRED: Why(JobReason.DEFERRED, "may not start yet"),
    Hold.DEPENDENCY: Why(JobReason.DEPENDENCY, "waits for another job"),
    Hold.THROTTLED: Why(JobReason.THROTTLED, "runs as many tasks at once as its array allows"),
    Hold.QUEUE_CLOSED: Why(JobReason.QUEUE_CLOSED, "waits for its partition to be opened"),
    Hold.BLOCKED: Why(JobReason.BLOCKED, "waits for something that a new worker would not give it"),
}
THROTTLED = _HOLDS[Hold.THROTTLED]._replace(detail="waits for its turn: its array runs only so many tasks at once")
_OWN_HOLDS = (Hold.HELD, Hold.DEFERRED, Hold.DEPENDENCY)


def job_verdicts(inputs: PlanInput, scaling: Scaling) -> tuple[JobVerdict, ...]:
    if why := _for_all(inputs, scaling):
        return tuple(_verdict(jobs, each) for each, jobs in _while_none_is_served(why, inputs) if jobs)
    withheld = ((Why(each.reason, each.detail, each.setting), each.jobs) for each in scaling.withheld)
    reasons = [*_for_demand(scaling, inputs).items(), *withheld, *_for_held(scaling.held)]
    verdicts = tuple(_verdict(jobs, why) for why, jobs in _each_job_once(reasons))
    if any(verdict.reason in _CHANGE_WITH_TIME for verdict in verdicts):
        inputs.deadlines.add(inputs.now + LOOK_AGAIN_AFTER)
    return verdicts


def why_of(task: Assignment, inputs: PlanInput) -> Why:
    """Returns the reason of one task, which may differ from that of its array."""
    return _forecast(task.group, [task], inputs) if task.forecast else _placed(task.bin, inputs)


def _each_job_once(reasons: list[tuple[Why, list[Job]]]) -> Iterator[tuple[Why, list[Job]]]:
    """A job can be beyond a limit on spending and have another reason too. The limit counts."""
    limited = {job.id for why, jobs in reasons if why.reason is JobReason.SPENDING_LIMIT for job in jobs}
    for why, jobs in reasons:
        if limited and why.reason is not JobReason.SPENDING_LIMIT:
            jobs = [job for job in jobs if job.id not in limited]
        if jobs:
            yield why, jobs


def _verdict(jobs: Sequence[Job], why: Why) -> JobVerdict:
    ids, tasks = tuple(job.id for job in jobs), sum(job.copies for job in jobs)
    return JobVerdict(ids, why.reason, f"{why.detail}.", tasks, why.setting)


def _for_all(inputs: PlanInput, scaling: Scaling) -> Why | None:
    """Returns the reason that no job at all gets a worker, if there is one."""
    snapshot = inputs.snapshot
    if not snapshot.fresh:
        problem = snapshot.read_problem
        cause = problem.detail.rstrip(".") if problem else "there is no fresh view of the scheduler and the cloud"
        return Why(JobReason.NO_VIEW, f"cannot be planned for: {cause}")
    if inputs.stopping:
        return Why(JobReason.FLEET_STOPPED, f"waits for the fleet to be started: it is {snapshot.fleet}")
    if inputs.state.paused:
        return Why(JobReason.PAUSED, f"gets no new worker: the controller is {inputs.pause_in_words}")
    if scaling.crashed:
        return Why(JobReason.NO_VIEW, "cannot be planned for: the planner has met a bug")
    return None


def _while_none_is_served(why: Why, inputs: PlanInput) -> Iterator[tuple[Why, list[Job]]]:
    """A job that could not start anyway keeps its own reason, as long as the scheduler can be read."""
    own = _OWN_HOLDS if inputs.snapshot.cluster.fresh else ()
    waiting = [job for job in inputs.cluster.jobs if not job.nodes]
    yield why, [job for job in waiting if job.hold not in own]
    yield from _for_held(job for job in waiting if job.hold in own)


def _for_held(jobs: Iterable[Job]) -> Iterator[tuple[Why, list[Job]]]:
    groups = defaultdict(list)
    for job in jobs:
        groups[job.hold or Hold.BLOCKED, job.note].append(job)
    for (hold, note), alike in groups.items():
        why = _HOLDS[hold]
        yield why._replace(detail=f"{why.detail} ({note})") if note else why, alike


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
                own = why._replace(detail=f"{why.detail}. It is a trial: {in_words(stall)}") if stall else why
                alike[own].append(job)
    return alike


def _forecast(group: PendingGroup, assignments: Sequence[Assignment], inputs: PlanInput) -> Why:
    policy = inputs.policy
    start = local_time(max(each.at for each in assignments), policy.timezone)
    detail = f"should get room by {start:%H:%M %Z} as other jobs end"
    if not group.shape.offerings:
        return Why(JobReason.FORECAST, detail)
    longest = f"`policy.max_wait` ({format_duration(policy.max_wait)})"
    detail += f". Once it has waited {longest}, it gets a worker if the limits allow one"
    return Why(JobReason.FORECAST, detail, "policy.max_wait")


def _placed(bin: Bin, inputs: PlanInput) -> Why:
    flavor = inputs.name_of(bin.offering) if bin.offering else "its"
    match bin.standing:
        case Standing.READY:
            return Why(JobReason.HAS_ROOM, f"has room on {bin.name}")
        case Standing.DRAINED:
            return Why(JobReason.RESUMING, f"gets {bin.name}, which is taken back from draining")
        case Standing.COMING if is_in_doubt(bin, inputs):
            return Why(
                JobReason.WORKER_COMING, f"is to get a {flavor} worker, but the cloud has not confirmed its order"
            )
        case Standing.COMING:
            return Why(JobReason.WORKER_COMING, f"has room on a {flavor} worker that is on its way")
        case Standing.PLANNED:
            retry = inputs.state.retries.get(retry_key(Launch.kind, bin.offering.pool if bin.offering else ""))
            if retry and retry.problem:
                cause = retry.problem.detail.rstrip(".")
                return Why(JobReason.LAUNCHING, f"is to get a new {flavor} worker, but the last launch failed: {cause}")
            return Why(JobReason.LAUNCHING, f"gets a new {flavor} worker")


def is_in_doubt(bin: Bin, inputs: PlanInput) -> bool:
    """Whether the bin is a worker whose launch has failed, or has had no reply, so that it may never come."""
    if bin.name or not (offering := bin.offering):
        return False
    if bin.standing is Standing.PLANNED:
        return retry_key(Launch.kind, offering.pool) in inputs.state.retries
    launches = inputs.pools[offering.pool].state.pending_launches
    return any(each.flavor == offering.name and each.unknown_since is not None for each in launches)


def _unserved(group: PendingGroup, scaling: Scaling, inputs: PlanInput) -> Why:
    is_gathering = group.urgency is Urgency.GATHERING and all(shape.offerings for shape in group.parts)
    if refusal := scaling.capacity.refusals.get(group) or (is_gathering and _lasting_refusal(group, inputs)):
        cleared_for = scaling.clearing and scaling.clearing.group is group
        soon = ". Workers that it cannot use are going, to make room" if cleared_for else ""
        return Why(refusal.reason, f"needs {_wanted(group)}, but {refusal.detail}{soon}", refusal.setting)
    if is_gathering:
        is_delayed = group.jobs[0].submitted_at > inputs.now - inputs.policy.launch_delay and inputs.roster.members
        setting = "policy.launch_delay" if is_delayed else "policy.launch_share"
        return Why(JobReason.GATHERING, f"buys no worker yet, by `{setting}`", setting)
    if named := sorted(name for shape in group.parts for name in shape.needs.named_nodes):
        return Why(JobReason.NAMED_NODE, f"asks for {', '.join(named)}, and no new worker can stand in for that")
    if not (impossible := next((shape for shape in group.parts if not shape.offerings), None)):
        return Why(
            JobReason.NO_FLAVOR, "gets all of its nodes from one pool, and no pool has flavors for all of its parts"
        )
    if impossible.needs.max_price is not None:
        return Why(JobReason.NODES_BUSY, "waits for room: the limits on spending allow it no worker of its own")
    if not group.is_gang and any(impossible.taken_on(bin.spec) for bin in scaling.bins):
        return Why(JobReason.NODES_BUSY, "waits for a node to come free: there is no flavor that could help it")
    return no_flavor(impossible.needs, group.jobs[0].limits, inputs)


def _lasting_refusal(group: PendingGroup, inputs: PlanInput) -> Refusal | None:
    """Returns what would still keep a worker from the group if it had gathered for long enough."""
    refusals = list(map(Headroom(inputs).refusal, group.shape.offerings))
    return refusals[0] if all(each and not each.passing for each in refusals) else None


def _wanted(group: PendingGroup) -> str:
    nodes = sum(shape.needs.nodes for shape in group.parts)
    return f"a worker with {group.shape.needs.size}" if nodes == 1 else f"{nodes} workers at once"
