"""Times how long each job has had room on a ready node without starting there."""

from controller.model.cluster import Job
from controller.model.plan import Plan
from controller.model.reasons import JobReason
from controller.model.snapshot import Snapshot
from controller.state.changes import updated
from controller.state.records import State
from controller.state.timers import Timer

# How long a job with room may take to start: Slurm's backfill scheduler looks every 30 s, its main one every 60 s.
START_TAKES = 90


def time_waits_with_room(state: State, snapshot: Snapshot, last_plan: Plan | None, now: float) -> State:
    overlooked_since = Timer(state.at or now) if state.overlooked_since is None else state.overlooked_since
    state = updated(state, overlooked_since=overlooked_since if last_plan and last_plan.overlooked else None)
    verdicts = last_plan.jobs if last_plan else ()
    had_room = {job for verdict in verdicts if verdict.reason is JobReason.HAS_ROOM for job in verdict.jobs}
    if not (had_room or state.has_room_since):
        return state

    jobs = snapshot.cluster.view.jobs
    running = sorted((job for job in jobs if job.nodes), key=lambda job: job.started_at)
    latest_start = {_batch(job): job.started_at for job in running}
    has_room_since = {}
    for job in jobs:
        since = state.has_room_since.get(job.id, now)
        if not (job.nodes or job.hold or job.our_hold) and (job.id in had_room or is_passed_over(since, now)):
            has_room_since[job.id] = Timer(max(since, latest_start.get(_batch(job), 0)))
    return updated(state, has_room_since=has_room_since)


def is_passed_over(has_room_since: float, now: float) -> bool:
    return now >= has_room_since + START_TAKES


def _batch(job: Job) -> tuple[str, str, float]:
    """Returns what the jobs of one batch share. While some of them start, the others only wait for their turn."""
    return job.user, job.name, job.needs[0].size.cpus
