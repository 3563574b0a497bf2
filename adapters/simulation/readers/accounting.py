"""Builds a workload from the jobs that a real cluster has finished."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence

from adapters.simulation.readers.lines import RANGES
from adapters.simulation.virtual_time import EPOCH
from adapters.simulation.workload import SkippedRow, Workload, WorkloadJob
from controller.model.cluster import FinishedJob


def workload_of(finished: Iterable[FinishedJob], *, tells_waits: bool = True) -> Workload:
    """Build a workload in which each job is submitted when it became eligible, in seconds after the first job.

    Without `tells_waits`, a job's arrival stands in for its start or the reverse, and its real wait is not known.
    """
    # Listings that overlap show a run twice. A requeued job has several runs, and each was paid for.
    runs = sorted({(job.id, job.started_at): job for job in finished}.values(), key=lambda job: job.submitted_at)
    epoch = _epoch([run.submitted_at for run in runs if not _skip_reason(run, run.submitted_at)])
    seen: Counter[str] = Counter()
    jobs, skipped = [], []
    for run in runs:
        if reason := _skip_reason(run, epoch):
            skipped.append(reason)
            continue
        seen[run.id] += 1
        jobs.append(
            WorkloadJob(
                id=run.id if seen[run.id] == 1 else f"{run.id}#{seen[run.id]}",
                name=run.name,
                submit_s=round(run.submitted_at - epoch),
                runtime_s=max(1, round(run.ended_at - run.started_at)),
                size=run.size,
                time_limit_s=round(run.time_limit or 0),
                nodes=run.nodes,
                user=run.user,
                comment=run.comment,
                account=run.account,
                real_wait_s=max(0, round(run.started_at - run.submitted_at)) if tells_waits else None,
            )
        )
    return Workload(jobs, epoch, skipped)


def _epoch(times: Sequence[float]) -> float:
    """Return the start of the allowed span that holds the most jobs, so that one job dated 1970 excludes no others."""
    longest = RANGES["submit_s"][1]
    best = max(reversed(range(len(times))), key=lambda at: bisect_right(times, times[at] + longest) - at, default=None)
    return EPOCH if best is None else times[best]


def _skip_reason(run: FinishedJob, epoch: float) -> SkippedRow | None:
    if run.ended_at - run.started_at > RANGES["runtime_s"][1]:
        return SkippedRow("End", "the job ran for more than a year", job=run.id)
    if run.nodes > RANGES["nodes"][1]:
        return SkippedRow("NNodes", f"the job has more than {RANGES['nodes'][1]:,} nodes", job=run.id)
    if not 0 <= run.submitted_at - epoch <= RANGES["submit_s"][1]:
        return SkippedRow("Submit", "the job is not within the three years that hold most jobs", job=run.id)
    return None
