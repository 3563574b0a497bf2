"""Writes each waiting job's reason beside it in the scheduler, where its owner looks anyway."""

from collections.abc import Iterator, Sequence
from heapq import nsmallest

from controller.model.actions import CommentOnJobs
from controller.model.plan import JobVerdict
from controller.model.reasons import JobReason
from controller.planning.inputs import PlanInput

# Each change takes the scheduler's write lock, so a long queue gets its comments little by little.
JOBS_AT_ONCE, EVERY = 100, 30
# The scheduler shows these itself, or they last only seconds.
_WITHOUT_COMMENT = {
    JobReason.HAS_ROOM,
    JobReason.RESUMING,
    JobReason.HELD,
    JobReason.DEFERRED,
    JobReason.DEPENDENCY,
    JobReason.THROTTLED,
    JobReason.QUEUE_CLOSED,
}


def comment_steps(inputs: PlanInput, verdicts: Sequence[JobVerdict]) -> Iterator[CommentOnJobs]:
    """The first jobs in the queue come first. Then the comments of those that have started are taken off."""
    if not (inputs.snapshot.comments_on_jobs and inputs.snapshot.cluster.fresh) or inputs.state.paused:
        return
    wanted = {job: comment for verdict in verdicts if (comment := _comment(verdict)) for job in verdict.jobs}
    stale = [job for job in inputs.cluster.jobs if job.reason_comment not in (None, wanted.get(job.id, ""))]
    if stale and inputs.deadlines.passed_or_add((inputs.state.commented_at or 0) + EVERY):
        due = nsmallest(JOBS_AT_ONCE, stale, key=lambda job: (bool(job.nodes), -job.priority))
        yield CommentOnJobs(tuple(job._replace(reason_comment=wanted.get(job.id, "")) for job in due))


def _comment(verdict: JobVerdict) -> str:
    """It has no times or names, which would need another change whenever the plan shifts."""
    if verdict.reason in _WITHOUT_COMMENT:
        return ""
    # A launch takes seconds, and the wait for its worker minutes.
    reason = JobReason.WORKER_COMING if verdict.reason is JobReason.LAUNCHING else verdict.reason
    return f"{reason} ({verdict.setting})" if verdict.setting else reason
