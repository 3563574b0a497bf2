"""Decides whether each worker stays or goes, and why."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto

from controller.model.cloud import WorkerState
from controller.model.cluster import Drain
from controller.model.phase import Phase
from controller.model.reasons import NodeReason
from controller.model.units import HOUR, counted, format_duration
from controller.planning.inputs import PlanInput
from controller.planning.scale_up.placement import STEP, Use
from controller.planning.scale_up.reserve import Reserve, is_worth_keeping
from controller.planning.scale_up.scaling import Scaling
from controller.planning.scale_up.supply import Room
from controller.state.lifecycle import ARRIVING
from controller.state.records import Override
from controller.state.requests import FOR_EVER
from controller.state.roster import Member

# A workflow engine takes a while to submit its next step, and has by then spent too little to earn any credit.
WARM_AT_LEAST = 180


class Disposition(Enum):
    SERVE = auto()
    LEAVE_ALONE = auto()
    CLOSE = auto()
    """Drain it, but keep it."""
    REMOVE = auto()
    """Drain it, and delete it once it is empty."""
    EVICT = auto()
    """The same, but end its jobs."""


@dataclass(frozen=True, slots=True)
class WorkerDecision:
    disposition: Disposition
    reason: NodeReason
    detail: str
    until: float | None = None


def decide_workers(inputs: PlanInput, scaling: Scaling, reserve: Reserve) -> dict[str, WorkerDecision]:
    decisions, idle = {}, []
    rooms = {room.name: room for room in scaling.rooms}
    for member in inputs.roster.members:
        room = rooms.get(member.name)
        decision = _if_leaving(member, inputs) or _if_out_of_service(member, inputs)
        decision = decision or _if_in_the_way(member, scaling)
        decision = decision or _if_in_use(member, room, scaling.uses.get(room) if room else None, inputs)
        if decision:
            decisions[member.name] = decision
        else:
            idle.append(member)
    closed = {name for name, room in rooms.items() if room.closed_until is not None}
    in_use = sum(name in rooms for name in decisions)
    return decisions | _decide_idle(idle, Reserve(reserve.minimum - in_use, reserve.spares), closed, inputs)


def _if_leaving(member: Member, inputs: PlanInput) -> WorkerDecision | None:
    record = member.record
    ends_jobs = record.dead or record.order is Override.FORCE_REMOVE or _stop_ends_jobs(inputs)
    disposition = Disposition.EVICT if ends_jobs else Disposition.REMOVE
    if record.phase is Phase.GONE:
        disposition = Disposition.EVICT if record.dead or not member.responds else disposition
        return WorkerDecision(
            disposition, NodeReason.LEFTOVER, "Its worker is gone, and its node is yet to be cleaned up."
        )
    if record.phase is Phase.DELETING:
        return WorkerDecision(disposition, NodeReason.DELETING, "The cloud is asked to delete it.")
    if not inputs.snapshot.fresh:
        return WorkerDecision(
            Disposition.LEAVE_ALONE, NodeReason.NO_VIEW, "It stays while the scheduler or the cloud cannot be read."
        )
    if inputs.state.paused:
        return WorkerDecision(Disposition.LEAVE_ALONE, NodeReason.PAUSED, "It stays until `fleetkeeper unpause`.")

    waits = f". It waits for {counted(len(member.jobs), 'job')} to end" if member.jobs and not ends_jobs else ""
    if inputs.stopping:
        return WorkerDecision(disposition, NodeReason.STOPPING, f"It goes because the fleet stops{waits}.")
    if record.ordered_away:
        return WorkerDecision(disposition, NodeReason.REMOVED, f"It goes at an operator's request{waits}.")
    if record.fault:
        kept_until = max((record.failed_at or 0) + inputs.policy.keep_failed, record.keep_until or 0)
        if not (record.dead and member.busy) and inputs.policy.keep_failed and not inputs.reached(kept_until):
            return WorkerDecision(
                Disposition.CLOSE, NodeReason.DEBUGGING, f"{record.fault} It is kept for debugging.", kept_until
            )
        return WorkerDecision(disposition, NodeReason.FAILED, record.fault)
    return None


def _stop_ends_jobs(inputs: PlanInput) -> bool:
    began, grace = inputs.state.stop_began, inputs.fleet_rules.stop_grace
    if began is None:
        return False
    return inputs.snapshot.fleet.immediate or (grace is not None and inputs.reached(began + grace))


def _if_out_of_service(member: Member, inputs: PlanInput) -> WorkerDecision | None:
    record, node = member.record, member.node
    if record.order is Override.DRAIN:
        return WorkerDecision(
            Disposition.CLOSE, NodeReason.DRAINED, "It takes no job until `fleetkeeper workers resume`."
        )
    if node and node.drain is Drain.ADMIN and (record.joined or not record.inherited_node):
        detail = f"An administrator drained it ({node.note}). It stays until a stop or `fleetkeeper workers remove`."
        return WorkerDecision(Disposition.LEAVE_ALONE, NodeReason.ADMIN_DRAIN, detail)
    if member.state not in (WorkerState.ACTIVE, WorkerState.BOOTING):
        shown = f"shows it as {member.worker.status or member.worker.state}" if member.worker else "does not list it"
        return WorkerDecision(Disposition.LEAVE_ALONE, NodeReason.SUSPECT, f"The cloud {shown}, but it may be alive.")
    if record.phase in ARRIVING:
        doing = "is booting" if record.phase is Phase.BOOTING else "has booted, and is yet to join"
        return WorkerDecision(Disposition.LEAVE_ALONE, NodeReason.ON_ITS_WAY, f"It {doing}.", record.boot_by)
    if node is None or not member.responds:
        return WorkerDecision(Disposition.LEAVE_ALONE, NodeReason.SUSPECT, "It does not respond to the scheduler.")
    if node.drain is Drain.SCHEDULER:
        return WorkerDecision(Disposition.LEAVE_ALONE, NodeReason.SUSPECT, f"The scheduler drained it ({node.note}).")
    if node.reserved:
        return WorkerDecision(
            Disposition.SERVE, NodeReason.RESERVED, f"It is set aside ({node.note or 'by a reservation'})."
        )
    return None


def _if_in_the_way(member: Member, scaling: Scaling) -> WorkerDecision | None:
    if job := scaling.in_the_way.get(member.name):
        detail = f"It goes once it is empty, so that the limits allow a worker for job {job}."
        return WorkerDecision(Disposition.REMOVE, NodeReason.IN_THE_WAY, detail)
    return None


def _if_in_use(member: Member, room: Room | None, use: Use | None, inputs: PlanInput) -> WorkerDecision | None:
    planned = sum(use.taken.values()) if use else 0
    kept_until = member.record.keep_until
    kept = kept_until is not None and not inputs.reached(kept_until)
    if member.busy:
        runs = f"It runs {counted(len(member.jobs), 'job')}" if member.jobs else "It is cleaning up after a job"
        if room and room.closed_until is not None and not (planned or kept):
            return WorkerDecision(
                Disposition.CLOSE,
                NodeReason.OVERSIZED,
                f"{runs}, and is closed to small ones that would keep it alive.",
            )
        room_for = f", and has room for {counted(planned, 'waiting job')}" if planned else ""
        return WorkerDecision(Disposition.SERVE, NodeReason.BUSY, f"{runs}{room_for}.")
    if planned:
        return WorkerDecision(
            Disposition.SERVE, NodeReason.NEEDED, f"It has room for {counted(planned, 'waiting job')}."
        )
    if kept and kept_until == FOR_EVER:
        return WorkerDecision(
            Disposition.SERVE, NodeReason.KEPT, "It is kept until `fleetkeeper workers resume` or `remove`."
        )
    if kept:
        return WorkerDecision(Disposition.SERVE, NodeReason.KEPT, "It was added or kept by hand.", kept_until)
    return None


def _decide_idle(
    idle: list[Member], lacking: Reserve, closed: Collection[str], inputs: PlanInput
) -> dict[str, WorkerDecision]:
    policy, decisions = inputs.policy, {}
    alike = Counter[str]()
    reserved = 0
    for member in sorted(idle, key=lambda member: _keep_first(member, inputs)):
        since, flavor = member.record.idle_since or inputs.now, member.record.flavor
        alike[flavor] += 1
        warm_until = since + _warm_for(flavor, alike[flavor], inputs)
        waits = Disposition.CLOSE if member.name in closed else Disposition.SERVE
        in_reserve = reserved < max(lacking) and is_worth_keeping(inputs.offerings.get(flavor), inputs)
        reserved += in_reserve
        if in_reserve and reserved <= lacking.spares:
            disposition = Disposition.CLOSE if policy.drain_spares else Disposition.SERVE
            decision = WorkerDecision(disposition, NodeReason.SPARE, "It is kept ready as a spare.")
        elif in_reserve:
            decision = WorkerDecision(Disposition.SERVE, NodeReason.MINIMUM, "It is one of the minimum of workers.")
        elif not inputs.reached(since + policy.idle_timeout):
            detail = f"It goes if it stays idle for {format_duration(policy.idle_timeout)}."
            decision = WorkerDecision(waits, NodeReason.IDLE, detail, since + policy.idle_timeout)
        elif not inputs.reached(warm_until):
            decision = WorkerDecision(waits, NodeReason.WARM, "It is kept for work that may come back.", warm_until)
        else:
            decision = WorkerDecision(
                Disposition.REMOVE, NodeReason.UNNEEDED, "It is idle, and no waiting job can use it."
            )
        decisions[member.name] = decision
    return decisions


def _warm_for(flavor: str, nth: int, inputs: PlanInput) -> float:
    """The nth idle worker of a flavor is less likely to be needed than the first, so it gets less of the credit."""
    offering = inputs.offerings.get(flavor)
    affordable = HOUR * inputs.state.spending.warm_credit / offering.weight if offering else 0
    seconds = min(inputs.policy.warm_timeout, max(affordable, WARM_AT_LEAST) if inputs.policy.warm_share else 0) / nth
    return seconds // STEP * STEP


def _keep_first(member: Member, inputs: PlanInput) -> tuple[bool, float, bool, float]:
    record = member.record
    offering = inputs.offerings.get(record.flavor)
    is_spare_flavor = record.flavor == inputs.policy.spare_flavor
    draining = record.phase is Phase.DRAINING
    return not is_spare_flavor, offering.weight if offering else 0, draining, -(record.idle_since or 0)
