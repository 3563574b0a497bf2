"""Finds the evidence that a kind of job does not start on a flavor, from which `controller.state.stalls` pauses it."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from controller.model.actions import Dispatch
from controller.model.cluster import Job
from controller.model.plan import Unstarted
from controller.model.resources import Needs
from controller.planning.inputs import PlanInput
from controller.planning.scale_up.demand import PendingGroup
from controller.planning.scale_up.fit import tasks_held
from controller.planning.scale_up.gangs import gangs_of
from controller.planning.scale_up.placement import BinUsage
from controller.planning.scale_up.supply import Bin, Standing
from controller.state.offerings import Offering
from controller.state.passed_over import START_TAKES
from controller.state.stalls import kind_of

# An old job and a long-idle node may only just have met: after a pause, a stop, or an operator's drain. So the last
# part of `START_TAKES` is counted from the plan that first finds them together.
CONFIRMED_AFTER = 30
_SUSPECTED_AFTER = START_TAKES - CONFIRMED_AFTER


class Overlooked(NamedTuple):
    """Jobs that wait beside long-idle workers which seem to fit them."""

    jobs: list[Job]
    bins: list[Bin]


def find_overlooked(groups: list[PendingGroup], bins: list[Bin], inputs: PlanInput) -> Iterator[Overlooked]:
    """Yields every job that fits a long-idle worker, not only the first: any that could start there would have."""
    if not groups or Dispatch.kind in inputs.state.retries:
        return
    records, passed = inputs.roster.records, inputs.deadlines.passed_or_add
    ready = (bin for bin in bins if bin.standing is Standing.READY and bin.name in records)
    idle_since = ((bin, records[bin.name].removal.idle_since) for bin in ready)
    idle = [BinUsage(bin) for bin, at in idle_since if at is not None and passed(at + _SUSPECTED_AFTER)]
    for group in groups if idle else ():
        missing = {gang: gang.next_nodes().missing for gang in gangs_of(group, idle, inputs)}
        if whole := [gang for gang, nodes in missing.items() if not nodes]:
            startable = (job for job in group.jobs if not (job.nodes or job.hold))
            if jobs := [job for job in startable if passed(job.submitted_at + _SUSPECTED_AFTER)]:
                yield Overlooked(jobs, [bin for gang in whole for bin in gang.bins])
        elif group.is_gang and any(all(shape.offerings for shape in nodes) for nodes in missing.values()):
            # The scheduler may keep idle nodes for this job, and so from the jobs behind it.
            idle = [usage for usage in idle if not any(_has_use_for(usage.bin, shape.asked) for shape in group.parts)]


def once_confirmed(overlooked: Sequence[Overlooked], inputs: PlanInput) -> Iterator[Unstarted]:
    """Yields the evidence, if jobs have been overlooked for so long that they will not start."""
    since = inputs.state.overlooked_since
    if not (overlooked and inputs.deadlines.passed_or_add((inputs.now if since is None else since) + CONFIRMED_AFTER)):
        return
    # A job on trial is planned with other needs than its own, which make its kind.
    own = {job.id: job for job in inputs.cluster.jobs}
    for jobs, bins in overlooked:
        failed = {bin.offering for bin in bins if bin.offering}
        excluded = frozenset(id for id, each in inputs.offerings.items() if not _is_worth_a_trial(each, failed))
        workers, by_kind = tuple(bin.name for bin in bins), dict[str, Job]()
        for job in sorted(jobs, key=lambda job: not job.lacks_nodes):
            by_kind.setdefault(kind_of(own[job.id]), job)
        yield from (Unstarted(kind, workers, excluded, job.note, job.lacks_nodes) for kind, job in by_kind.items())


def _is_worth_a_trial(offering: Offering, failed: Collection[Offering]) -> bool:
    """It must have more CPUs or memory than each that has failed, and be of no dearer kind."""
    size = offering.spec.size
    is_larger = all(size.cpus > each.spec.size.cpus or size.mem_mib > each.spec.size.mem_mib for each in failed)
    has_no_more_gpus = any(size.gpus <= each.spec.size.gpus for each in failed)
    is_as_plain = not offering.flavor.high_memory or any(each.flavor.high_memory for each in failed)
    return is_larger and has_no_more_gpus and is_as_plain


def find_misfits(jobs: Iterable[Job], bins: list[Bin], inputs: PlanInput) -> Iterator[Unstarted]:
    """Yields the evidence of each new worker whose node has turned out unable to run a job that it was bought for."""
    records = inputs.roster.records
    joined = ((bin, records[bin.name]) for bin in bins if bin.name in records and records[bin.name].joined)
    bought = [(bin, record, tasks) for bin, record in joined for tasks in record.joining.purpose.tasks]
    waiting = {job.id: job for job in jobs} if bought else {}
    for bin, record, (job_id, part, _) in bought:
        job = waiting.get(job_id)
        if job and not _has_use_for(bin, job.needs[min(part, len(job.needs) - 1)]):
            yield Unstarted(kind_of(job), (bin.name,), frozenset({record.offering}), job.note, another_may_do=True)


def _has_use_for(bin: Bin, needs: Needs) -> bool:
    return tasks_held(bin.spec, needs, at_most=1) > 0
