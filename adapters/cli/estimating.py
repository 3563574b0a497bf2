"""Finds the waiting job that a user means, and estimates it."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

from adapters._shared.errors import Failure
from adapters._shared.output import note
from adapters.cli.job_names import Part, with_its_parts
from controller.model.cluster import Job
from controller.model.plan import JobVerdict
from controller.model.snapshot import Snapshot
from controller.model.units import format_duration, some_of
from controller.planning.estimate.basis import Basis
from controller.planning.estimate.gathering import basis_of
from controller.planning.estimate.ranges import Estimate, estimate
from controller.planning.inputs import PlanInput
from controller.policy import Rules
from controller.ports import Publication

_SEE_COST = "`fleetkeeper cost --by job` shows what jobs have cost."


@dataclass(frozen=True)
class JobEstimate:
    job: str
    verdict: JobVerdict
    left_out: tuple[str, ...]
    """The tasks of its array that run already, or ask for something else."""
    basis: Basis
    estimate: Estimate
    at: float
    unit: str
    timezone: str


def estimate_job(name: str, seen: Publication, rules: Rules, among: Sequence[Job] | None = None) -> JobEstimate:
    """A job that is not `among` those given answers like one that does not exist."""
    meant = _jobs_called(name, seen.snapshot.cluster.view.jobs if among is None else among)
    running, waiting = [job for job in meant if job.nodes], [job for job in meant if not job.nodes]
    if not meant:
        raise Failure(f"There is no job {name} in the queue: it has ended, or was never submitted.", _SEE_COST)
    if not waiting:
        since = format_duration(seen.at - min(job.started_at or seen.at for job in running))
        raise Failure(f"Job {name} has been running for {since}, and only waiting jobs are estimated.", _SEE_COST)
    # A task that was requeued, held or changed by itself is listed apart from the rest of its array.
    first = max(waiting, key=lambda job: job.waiting_tasks)
    asks = first.needs, first.time_limit
    alike = {job.id: job.waiting_tasks for job in waiting if (job.needs, job.time_limit) == asks}
    whole = first._replace(copies=sum(alike.values()))
    verdict = next(verdict for verdict in seen.plan.jobs if first.id in verdict.jobs)
    inputs = PlanInput.of(_with_one_entry(seen.snapshot, whole, alike), seen.state, rules, seen.at)
    if not (basis := basis_of(whole, verdict.reason, inputs, seen.plan.jobs)):
        parts = " and ".join(
            f"{needs.size} on {some_of(sorted(needs.named_nodes)) or 'a node'}" for needs in first.needs
        )
        detail = f"Job {name} has no estimate. It needs {parts}, and no worker can be bought for that."
        own = " The site's own nodes cost nothing, and are not estimated." if inputs.roster.others else ""
        raise Failure(detail + own, verdict.sentence(first.id))
    left_out = tuple(job.id for job in meant if job.id not in alike)
    id = name if len(alike) > 1 and "_" not in name else first.id
    return JobEstimate(id, verdict, left_out, basis, estimate(basis), seen.at, rules.currency, rules.policy.timezone)


def _jobs_called(name: str, jobs: Sequence[Job]) -> list[Job]:
    """`7` means all its tasks and components. `7_3`, `7_[1-9]` and `7+1` mean the `7` in which they wait."""
    ids, part = set(with_its_parts(name, (job.id for job in jobs))), Part.called(name)
    if not ids and part and any(map(part.waits_in, jobs)):
        note(f"{name} is not listed by itself. This is for all that waits of job {part.job}.")
        return _jobs_called(part.job, jobs)
    return [job for job in jobs if job.id in ids]


def _with_one_entry(snapshot: Snapshot, whole: Job, entries: Container[str]) -> Snapshot:
    view = snapshot.cluster.view
    jobs = tuple(
        whole if job.id == whole.id else job for job in view.jobs if job.id == whole.id or job.id not in entries
    )
    return replace(snapshot, cluster=replace(snapshot.cluster, view=replace(view, jobs=jobs)))
