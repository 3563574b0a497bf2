"""Notices jobs that the scheduler leaves waiting beside idle nodes that fit them."""

from controller.model.actions import Dispatch
from controller.model.cluster import Job
from controller.planning.inputs import PlanInput
from controller.planning.scale_up.demand import Demand
from controller.planning.scale_up.placement import Line, Placement
from controller.planning.scale_up.supply import Room, Standing
from controller.state.stalls import START_TAKES

# An old job and a long-idle node may only just have met: after a pause, a stop, or an operator's drain. So the last
# part of `START_TAKES` is counted from the plan that first finds them together.
CONFIRMED_AFTER = 30
_SUSPECTED_AFTER = START_TAKES - CONFIRMED_AFTER


def is_confirmed(inputs: PlanInput) -> bool:
    """Whether jobs have been overlooked for so long that they will not start."""
    since = inputs.state.overlooked_since
    return inputs.reached((inputs.now if since is None else since) + CONFIRMED_AFTER)


def overlooked_jobs(demands: list[Demand], rooms: list[Room], inputs: PlanInput) -> list[Job]:
    """Returns every job that fits a long-idle node, not only the first: any that could start there would have."""
    if not demands or Dispatch.kind in inputs.state.retries:
        return []
    records = inputs.roster.records
    ready = (room for room in rooms if room.standing is Standing.READY and room.name in records)
    idle_since = {room: records[room.name].removal.idle_since for room in ready}
    idle = [
        room for room, since in idle_since.items() if since is not None and inputs.reached(since + _SUSPECTED_AFTER)
    ]
    overlooked: list[Job] = []
    for demand in demands if idle else ():
        line = Line(demand, 1)
        Placement([line], None).seat_gangs(line, idle)
        if not line.left:
            overlooked += (job for job in demand.jobs if inputs.reached(job.submitted_at + _SUSPECTED_AFTER))
        elif demand.is_gang and all(shape.offerings for shape in line.missing):
            # The scheduler may keep idle nodes for this job, and so from the jobs behind it.
            idle = [room for room in idle if not any(shape.taken_on(room.spec) for shape in demand.parts)]
    return overlooked
