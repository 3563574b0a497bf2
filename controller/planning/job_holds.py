"""Holds the waiting jobs that are beyond a limit on spending, and releases those that no longer are.

The scheduler starts any job that fits, so without a hold such a job would take the workers that were bought for others.
Only the scheduler's view tells which holds are ours, so a crash or a lost journal leaves none behind.
"""

from collections.abc import Iterator, Mapping

from controller.model.actions import HoldJobs, ReleaseJobs
from controller.model.cluster import Job
from controller.planning.inputs import PlanInput
from controller.planning.scale_up.payers import Payers

# The most jobs in one action. Like every action on the scheduler, it is repeated no sooner than `REPEAT_AFTER`.
JOBS_AT_ONCE = 100


def hold_steps(inputs: PlanInput, startable: Mapping[str, int] | None) -> Iterator[HoldJobs | ReleaseJobs]:
    """`startable` has the jobs of which not all tasks may start. It is None if the jobs could not be planned for."""
    snapshot = inputs.snapshot
    if not (snapshot.holds_jobs and snapshot.cluster.fresh) or inputs.state.paused:
        return
    concerned = [job for job in inputs.cluster.jobs if job.our_hold or (startable and job.id in startable)]
    if startable is None:
        payers = Payers(inputs)
        concerned, startable = [job for job in concerned if not payers.of(job)], {}
    concerned.sort(key=lambda job: -job.priority)
    to_hold = [job for job in concerned if job.id in startable and not job.is_held_by_us]
    if to_hold:
        yield HoldJobs(tuple(job._replace(copies=job.waiting_tasks) for job in to_hold[:JOBS_AT_ONCE]))
    if to_release := tuple(_to_release(concerned, startable)):
        yield ReleaseJobs(to_release)


def _to_release(jobs: list[Job], startable: Mapping[str, int]) -> Iterator[Job]:
    """Each task that is released apart from its array becomes a job of its own, and counts as one."""
    left = JOBS_AT_ONCE
    for job in jobs:
        if left and job.id not in startable:
            left -= 1
            yield job._replace(copies=job.waiting_tasks)
        elif job.is_held_by_us and (tasks := min(left, startable.get(job.id, 0))):
            left -= tasks
            yield job._replace(copies=tasks)
