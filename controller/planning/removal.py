"""Decides whether each worker stays or goes, and why."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto

from controller.lifecycle import ARRIVING
from controller.model.cloud import WorkerState
from controller.model.cluster import Drain
from controller.model.memory import Order
from controller.model.phase import Phase
from controller.model.reasons import NodeReason
from controller.planning.placement import STEP, Use
from controller.planning.reserve import Reserve, is_worth_keeping
from controller.planning.scaling import Scaling
from controller.planning.situation import Situation
from controller.planning.supply import Room
from controller.remembering.requests import FOR_EVER
from controller.roster import Member
from controller.units import HOUR, counted, format_duration

# A workflow engine takes a while to submit its next step, and has by then spent too little to earn any credit.
WARM_AT_LEAST = 180


class Course(Enum):
    SERVE = auto()
    LEAVE_ALONE = auto()
    CLOSE = auto()
    """Drain it, but keep it."""
    REMOVE = auto()
    """Drain it, and delete it once it is empty."""
    EVICT = auto()
    """The same, but end its jobs."""


@dataclass(frozen=True, slots=True)
class Fate:
    course: Course
    reason: NodeReason
    detail: str
    until: float | None = None


def decide_fates(situation: Situation, scaling: Scaling, reserve: Reserve) -> dict[str, Fate]:
    fates, idle = {}, []
    rooms = {room.name: room for room in scaling.rooms}
    for member in situation.roster.members:
        room = rooms.get(member.name)
        fate = _if_leaving(member, situation) or _if_out_of_service(member, situation)
        fate = fate or _if_in_the_way(member, scaling)
        fate = fate or _if_in_use(member, room, scaling.uses.get(room) if room else None, situation)
        if fate:
            fates[member.name] = fate
        else:
            idle.append(member)
    closed = {name for name, room in rooms.items() if room.closed_until is not None}
    in_use = sum(name in rooms for name in fates)
    return fates | _fates_of_idle(idle, Reserve(reserve.minimum - in_use, reserve.spares), closed, situation)


def _if_leaving(member: Member, situation: Situation) -> Fate | None:
    record = member.record
    ends_jobs = record.dead or record.order is Order.FORCE_REMOVE or _stop_ends_jobs(situation)
    course = Course.EVICT if ends_jobs else Course.REMOVE
    if record.phase is Phase.GONE:
        course = Course.EVICT if record.dead or not member.responds else course
        return Fate(course, NodeReason.LEFTOVER, "Its worker is gone, and its node is yet to be cleaned up.")
    if record.phase is Phase.DELETING:
        return Fate(course, NodeReason.DELETING, "The cloud is asked to delete it.")
    if not situation.snapshot.sighted:
        return Fate(Course.LEAVE_ALONE, NodeReason.NO_VIEW, "It stays while the scheduler or the cloud cannot be read.")
    if situation.memory.paused:
        return Fate(Course.LEAVE_ALONE, NodeReason.PAUSED, "It stays until `fleetkeeper unpause`.")

    waits = f". It waits for {counted(len(member.jobs), 'job')} to end" if member.jobs and not ends_jobs else ""
    if situation.stopping:
        return Fate(course, NodeReason.STOPPING, f"It goes because the fleet stops{waits}.")
    if record.ordered_away:
        return Fate(course, NodeReason.REMOVED, f"It goes at an operator's request{waits}.")
    if record.fault:
        kept_until = max((record.failed_at or 0) + situation.policy.keep_failed, record.keep_until or 0)
        if not (record.dead and member.busy) and situation.policy.keep_failed and not situation.reached(kept_until):
            return Fate(Course.CLOSE, NodeReason.DEBUGGING, f"{record.fault} It is kept for debugging.", kept_until)
        return Fate(course, NodeReason.FAILED, record.fault)
    return None


def _stop_ends_jobs(situation: Situation) -> bool:
    began, grace = situation.memory.stop_began, situation.fleet_rules.stop_grace
    if began is None:
        return False
    return situation.snapshot.fleet.immediate or (grace is not None and situation.reached(began + grace))


def _if_out_of_service(member: Member, situation: Situation) -> Fate | None:
    record, node = member.record, member.node
    if record.order is Order.DRAIN:
        return Fate(Course.CLOSE, NodeReason.DRAINED, "It takes no job until `fleetkeeper workers resume`.")
    if node and node.drain is Drain.ADMIN and (record.joined or not record.inherited_node):
        detail = f"An administrator drained it ({node.note}). It stays until a stop or `fleetkeeper workers remove`."
        return Fate(Course.LEAVE_ALONE, NodeReason.ADMIN_DRAIN, detail)
    if member.state not in (WorkerState.ACTIVE, WorkerState.BOOTING):
        shown = f"shows it as {member.worker.status or member.worker.state}" if member.worker else "does not list it"
        return Fate(Course.LEAVE_ALONE, NodeReason.SUSPECT, f"The cloud {shown}, but it may be alive.")
    if record.phase in ARRIVING:
        doing = "is booting" if record.phase is Phase.BOOTING else "has booted, and is yet to join"
        return Fate(Course.LEAVE_ALONE, NodeReason.ON_ITS_WAY, f"It {doing}.", record.boot_by)
    if node is None or not member.responds:
        return Fate(Course.LEAVE_ALONE, NodeReason.SUSPECT, "It does not respond to the scheduler.")
    if node.drain is Drain.SCHEDULER:
        return Fate(Course.LEAVE_ALONE, NodeReason.SUSPECT, f"The scheduler drained it ({node.note}).")
    if node.reserved:
        return Fate(Course.SERVE, NodeReason.RESERVED, f"It is set aside ({node.note or 'by a reservation'}).")
    return None


def _if_in_the_way(member: Member, scaling: Scaling) -> Fate | None:
    if job := scaling.in_the_way.get(member.name):
        detail = f"It goes once it is empty, so that the limits allow a worker for job {job}."
        return Fate(Course.REMOVE, NodeReason.IN_THE_WAY, detail)
    return None


def _if_in_use(member: Member, room: Room | None, use: Use | None, situation: Situation) -> Fate | None:
    planned = sum(use.taken.values()) if use else 0
    kept_until = member.record.keep_until
    kept = kept_until is not None and not situation.reached(kept_until)
    if member.busy:
        runs = f"It runs {counted(len(member.jobs), 'job')}" if member.jobs else "It is cleaning up after a job"
        if room and room.closed_until is not None and not (planned or kept):
            return Fate(
                Course.CLOSE, NodeReason.OVERSIZED, f"{runs}, and is closed to small ones that would keep it alive."
            )
        room_for = f", and has room for {counted(planned, 'waiting job')}" if planned else ""
        return Fate(Course.SERVE, NodeReason.BUSY, f"{runs}{room_for}.")
    if planned:
        return Fate(Course.SERVE, NodeReason.NEEDED, f"It has room for {counted(planned, 'waiting job')}.")
    if kept and kept_until == FOR_EVER:
        return Fate(Course.SERVE, NodeReason.KEPT, "It is kept until `fleetkeeper workers resume` or `remove`.")
    if kept:
        return Fate(Course.SERVE, NodeReason.KEPT, "It was added or kept by hand.", kept_until)
    return None


def _fates_of_idle(
    idle: list[Member], lacking: Reserve, closed: Collection[str], situation: Situation
) -> dict[str, Fate]:
    policy, fates = situation.policy, {}
    alike = Counter[str]()
    reserved = 0
    for member in sorted(idle, key=lambda member: _keep_first(member, situation)):
        since, flavor = member.record.idle_since or situation.now, member.record.flavor
        alike[flavor] += 1
        warm_until = since + _warm_for(flavor, alike[flavor], situation)
        waits = Course.CLOSE if member.name in closed else Course.SERVE
        in_reserve = reserved < max(lacking) and is_worth_keeping(situation.offers.get(flavor), situation)
        reserved += in_reserve
        if in_reserve and reserved <= lacking.spares:
            course = Course.CLOSE if policy.drain_spares else Course.SERVE
            fate = Fate(course, NodeReason.SPARE, "It is kept ready as a spare.")
        elif in_reserve:
            fate = Fate(Course.SERVE, NodeReason.MINIMUM, "It is one of the minimum of workers.")
        elif not situation.reached(since + policy.idle_timeout):
            detail = f"It goes if it stays idle for {format_duration(policy.idle_timeout)}."
            fate = Fate(waits, NodeReason.IDLE, detail, since + policy.idle_timeout)
        elif not situation.reached(warm_until):
            fate = Fate(waits, NodeReason.WARM, "It is kept for work that may come back.", warm_until)
        else:
            fate = Fate(Course.REMOVE, NodeReason.UNNEEDED, "It is idle, and no waiting job can use it.")
        fates[member.name] = fate
    return fates


def _warm_for(flavor: str, nth: int, situation: Situation) -> float:
    """The nth idle worker of a flavor is less likely to be needed than the first, so it gets less of the credit."""
    offer = situation.offers.get(flavor)
    affordable = HOUR * situation.memory.spending.warm_credit / offer.weight if offer else 0
    seconds = (
        min(situation.policy.warm_timeout, max(affordable, WARM_AT_LEAST) if situation.policy.warm_share else 0) / nth
    )
    return seconds // STEP * STEP


def _keep_first(member: Member, situation: Situation) -> tuple[bool, float, bool, float]:
    record = member.record
    offer = situation.offers.get(record.flavor)
    is_spare_flavor = record.flavor == situation.policy.spare_flavor
    draining = record.phase is Phase.DRAINING
    return not is_spare_flavor, offer.weight if offer else 0, draining, -(record.idle_since or 0)
