"""Notices jobs that the scheduler leaves waiting beside idle nodes that fit them."""

from controller.model.actions import Dispatch
from controller.model.cluster import Job
from controller.planning.inputs import PlanInput
from controller.planning.scale_up.demand import PendingGroup
from controller.planning.scale_up.gangs import Gang
from controller.planning.scale_up.placement import BinUsage
from controller.planning.scale_up.supply import Bin, Standing
from controller.state.stalls import START_TAKES

# An old job and a long-idle node may only just have met: after a pause, a stop, or an operator's drain. So the last
# part of `START_TAKES` is counted from the plan that first finds them together.
CONFIRMED_AFTER = 30
_SUSPECTED_AFTER = START_TAKES - CONFIRMED_AFTER


def is_confirmed(inputs: PlanInput) -> bool:
    """Whether jobs have been overlooked for so long that they will not start."""
    since = inputs.state.overlooked_since
    return inputs.deadlines.passed_or_add((inputs.now if since is None else since) + CONFIRMED_AFTER)


def overlooked_jobs(groups: list[PendingGroup], bins: list[Bin], inputs: PlanInput) -> list[Job]:
    """Returns every job that fits a long-idle node, not only the first: any that could start there would have."""
    if not groups or Dispatch.kind in inputs.state.retries:
        return []
    records = inputs.roster.records
    ready = (bin for bin in bins if bin.standing is Standing.READY and bin.name in records)
    idle_since = ((bin, records[bin.name].removal.idle_since) for bin in ready)
    idle = [
        BinUsage(bin)
        for bin, at in idle_since
        if at is not None and inputs.deadlines.passed_or_add(at + _SUSPECTED_AFTER)
    ]
    overlooked: list[Job] = []
    for group in groups if idle else ():
        missing = Gang(group, idle).next_nodes().missing
        if not missing:
            overlooked += (
                job for job in group.jobs if inputs.deadlines.passed_or_add(job.submitted_at + _SUSPECTED_AFTER)
            )
        elif group.is_gang and all(shape.offerings for shape in missing):
            # The scheduler may keep idle nodes for this job, and so from the jobs behind it.
            idle = [usage for usage in idle if not any(shape.taken_on(usage.bin.spec) for shape in group.parts)]
    return overlooked
