"""A workload from the jobs that a real cluster has finished."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from adapters.simulation.readers.lines import within_range
from adapters.simulation.virtual_time import EPOCH
from adapters.simulation.workload import WorkloadJob
from controller.errors import Misconfigured
from controller.model.cluster import FinishedJob


class Workload(NamedTuple):
    jobs: list[WorkloadJob]
    epoch: float = EPOCH
    """The date of second 0. Only accounting tells it."""


def workload_of(finished: Iterable[FinishedJob], source: str) -> Workload:
    """Each job is submitted when it became eligible, counted from the first."""
    # Listings that overlap show a run twice. A requeued job has several runs, and each was paid for.
    runs = sorted({(job.id, job.started_at): job for job in finished}.values(), key=lambda job: job.submitted_at)
    seen: Counter[str] = Counter()
    jobs = []
    for run in runs:
        seen[run.id] += 1
        try:
            submit_s = within_range("submit_s", round(run.submitted_at - runs[0].submitted_at))
            runtime_s = within_range("runtime_s", max(1, round(run.ended_at - run.started_at)))
        except ValueError as error:
            raise Misconfigured(
                f"{source}, job {run.id}: {error}.", f"Check its times, and those of the first job, {runs[0].id}."
            ) from None
        jobs.append(
            WorkloadJob(
                id=run.id if seen[run.id] == 1 else f"{run.id}#{seen[run.id]}",
                name=run.name,
                submit_s=submit_s,
                runtime_s=runtime_s,
                size=run.size,
                time_limit_s=round(run.time_limit or 0),
                nodes=run.nodes,
                user=run.user,
                comment=run.comment,
            )
        )
    return Workload(jobs, runs[0].submitted_at if runs else EPOCH)
