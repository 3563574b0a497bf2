"""Tracks jobs that do not start although they have room, so that they do not buy worker after worker.

The scheduler may show the true cause, such as a licence, only once a worker stands idle.
"""

from controller.model.cluster import Hold, Job
from controller.model.plan import Plan
from controller.model.reasons import JobReason
from controller.model.snapshot import Snapshot
from controller.model.units import HOUR, MINUTE
from controller.state.backoff import delay
from controller.state.changes import updated
from controller.state.records import Stall, State
from controller.state.timers import Timer, Timestamp

# How long a job with room may take to start: Slurm's backfill scheduler looks every 30 s, its main one every 60 s.
START_TAKES = 90
_BOUGHT_FOR = (JobReason.HAS_ROOM, JobReason.WORKER_COMING, JobReason.RESUMING)


def update_stalls(state: State, snapshot: Snapshot, last_plan: Plan | None, now: float) -> State:
    overlooked_since = Timer(state.at or now) if state.overlooked_since is None else state.overlooked_since
    state = updated(state, overlooked_since=overlooked_since if last_plan and last_plan.overlooked else None)
    verdicts = last_plan.jobs if last_plan else ()
    had_room = {job for verdict in verdicts if verdict.reason is JobReason.HAS_ROOM for job in verdict.jobs}
    bought_for = {job for verdict in verdicts if verdict.reason in _BOUGHT_FOR for job in verdict.jobs}
    unstarted = set(last_plan.unstarted) if last_plan else set()
    tracked = {*state.stalls, *state.has_room_since, *bought_for, *unstarted}
    if not tracked and not state.evicted:
        return state

    jobs = snapshot.cluster.view.jobs
    running = [job for job in jobs if job.nodes]
    latest_start = {_kind(job): job.started_at for job in sorted(running, key=lambda job: job.started_at)}
    stalls, has_room_since = {}, {}
    for job in jobs:
        if job.nodes or job.id not in tracked:
            continue
        stall = state.stalls.get(job.id)
        if stall and latest_start.get(_kind(job), 0) > stall.at:
            stall = None
        cause_shown = job.hold is Hold.BLOCKED and job.id in bought_for
        if cause_shown or (job.id in unstarted and not (stall and now < stall.until)):
            strikes = stall.strikes + 1 if stall else 1
            stall = Stall(strikes, Timestamp(now), Timestamp(now + delay(strikes, 10 * MINUTE, 6 * HOUR)))
        if stall:
            stalls[job.id] = stall
        since = state.has_room_since.get(job.id, now)
        if job.hold is None and (job.id in had_room or is_passed_over(since, now)):
            has_room_since[job.id] = Timer(max(since, latest_start.get(_kind(job), 0)))

    evicted = {job.id: job.started_at for job in running if state.evicted.get(job.id) == job.started_at}
    return updated(state, stalls=stalls, has_room_since=has_room_since, evicted=evicted)


def is_passed_over(has_room_since: float, now: float) -> bool:
    return now >= has_room_since + START_TAKES


def _kind(job: Job) -> tuple[str, str, float]:
    """Returns what like jobs share. When one of them starts, whatever held the others back has ended."""
    return job.user, job.name, job.needs[0].size.cpus
