"""Jobs that do not start although they have room. The scheduler can mask why until a worker stands idle."""

from dataclasses import replace

from controller.model.cluster import Hold, Job
from controller.model.plan import Plan
from controller.model.reasons import JobReason
from controller.model.snapshot import Snapshot
from controller.model.units import HOUR, MINUTE
from controller.state.backoff import delay
from controller.state.records import Stall, State

# Slurm's backfill scheduler looks every 30 s, and its main scheduler every 60 s.
START_TAKES = 90
_BOUGHT_FOR = (JobReason.HAS_ROOM, JobReason.WORKER_COMING, JobReason.RESUMING)


def follow(state: State, snapshot: Snapshot, last_plan: Plan | None, now: float) -> State:
    verdicts = last_plan.jobs if last_plan else ()
    had_room = {job for verdict in verdicts if verdict.reason is JobReason.HAS_ROOM for job in verdict.jobs}
    bought_for = {job for verdict in verdicts if verdict.reason in _BOUGHT_FOR for job in verdict.jobs}
    unstarted = set(last_plan.unstarted) if last_plan else set()
    followed = {*state.stalls, *state.has_room_since, *bought_for, *unstarted}
    if not followed and not state.evicted:
        return state

    jobs = snapshot.cluster.view.jobs
    running = [job for job in jobs if job.nodes]
    latest_start = {_kind(job): job.started_at for job in sorted(running, key=lambda job: job.started_at)}
    stalls, has_room_since = {}, {}
    for job in jobs:
        if job.nodes or job.id not in followed:
            continue
        stall = state.stalls.get(job.id)
        if stall and latest_start.get(_kind(job), 0) > stall.at:
            stall = None
        unmasked = job.hold is Hold.BLOCKED and job.id in bought_for
        if unmasked or (job.id in unstarted and not (stall and now < stall.until)):
            strikes = stall.strikes + 1 if stall else 1
            stall = Stall(strikes, now, now + delay(strikes, 10 * MINUTE, 6 * HOUR))
        if stall:
            stalls[job.id] = stall
        since = state.has_room_since.get(job.id, now)
        if job.hold is None and (job.id in had_room or is_passed_over(since, now)):
            has_room_since[job.id] = max(since, latest_start.get(_kind(job), 0))

    evicted = {job.id: job.started_at for job in running if state.evicted.get(job.id) == job.started_at}
    return replace(state, stalls=stalls, has_room_since=has_room_since, evicted=evicted)


def is_passed_over(has_room_since: float, now: float) -> bool:
    return now >= has_room_since + START_TAKES


def _kind(job: Job) -> tuple[str, str, float]:
    """When one of its kind starts, whatever held a job back has ended."""
    return job.user, job.name, job.needs[0].size.cpus
