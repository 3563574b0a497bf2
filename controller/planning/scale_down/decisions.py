"""Decides whether each worker stays or goes, and why."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial

from controller.model.cloud import WorkerState
from controller.model.cluster import Drain
from controller.model.phase import Phase
from controller.model.pools import OfferingId
from controller.model.reasons import NodeReason
from controller.model.units import HOUR, counted, format_duration
from controller.planning.inputs import PlanInput
from controller.planning.scale_down.other_pools import would_mix_pools
from controller.planning.scale_up.placement import BinUsage
from controller.planning.scale_up.reserve import Reserve, is_worth_keeping
from controller.planning.scale_up.scaling import Scaling
from controller.planning.scale_up.supply import Bin
from controller.state.lifecycle import ARRIVING
from controller.state.requests import FOR_EVER
from controller.state.roster import Member
from controller.state.stalls import SEEN_AGAIN_AFTER
from controller.state.worker_record import Condition, Override

# The least time that a worker stays warm: a workflow engine needs a while for its next step, and has no credit yet.
WARM_AT_LEAST = 180
# The credit changes with every pass, and the time until which a worker is shown as warm should not.
WARM_STEP = 10


class Disposition(Enum):
    """What the planner wants for a worker. `steps` turns that into actions."""

    SERVE = auto()
    """Let the worker take jobs, undoing our drain if need be."""
    LEAVE_ALONE = auto()
    CLOSE = auto()
    """Drain the worker, but keep it."""
    REMOVE = auto()
    """Drain the worker, and delete it once it is empty."""
    EVICT = auto()
    """Drain the worker, end its jobs, and delete it."""


@dataclass(frozen=True, slots=True)
class WorkerDecision:
    disposition: Disposition
    reason: NodeReason
    detail: str
    until: float | None = None


_serve = partial(WorkerDecision, Disposition.SERVE)
_leave_alone = partial(WorkerDecision, Disposition.LEAVE_ALONE)
_close = partial(WorkerDecision, Disposition.CLOSE)
_remove = partial(WorkerDecision, Disposition.REMOVE)


def decide_workers(inputs: PlanInput, scaling: Scaling, reserve: Reserve) -> dict[str, WorkerDecision]:
    """Returns a decision for each worker: that of the first rule that applies to it, or else that for an idle one."""
    decisions, idle = {}, []
    bins = {bin.name: bin for bin in scaling.bins}
    for member in inputs.roster.members:
        bin = bins.get(member.name)
        decision = (
            _if_leaving(member, inputs) or _if_beyond_budget(member, inputs) or _if_out_of_service(member, inputs)
        )
        decision = decision or _if_too_old(member) or _if_in_the_way(member, scaling)
        decision = decision or _if_in_use(member, bin, scaling.capacity.usages.get(bin) if bin else None, inputs)
        if decision:
            decisions[member.name] = decision
        else:
            idle.append(member)
    closed = {name: bin for name, bin in bins.items() if bin.is_closed}
    # If a dearer pool's last jobs made up the minimum, the cheaper workers would go and leave the dear ones for good.
    in_use = sum(name in bins and not bins[name].undercut for name in decisions)
    decisions |= _decide_idle(idle, Reserve(reserve.minimum - in_use, reserve.spares), closed, inputs)
    for bin, meanwhile in _closed_for_a_job(scaling, inputs):
        if (decision := decisions.get(bin.name)) and decision.disposition is Disposition.SERVE:
            detail = f"{decision.detail} It is closed while {meanwhile}."
            decisions[bin.name] = replace(decision, disposition=Disposition.CLOSE, detail=detail)
    return decisions


def _closed_for_a_job(scaling: Scaling, inputs: PlanInput) -> Iterator[tuple[Bin, str]]:
    """Yields the workers on which the scheduler would start a job that is planned for others."""
    for bin, job in would_mix_pools(scaling.capacity, inputs):
        yield bin, f"job {job.id} gets its nodes from another pool"
    for bin, usage in scaling.capacity.usages.items() if scaling.too_dear else ():
        if bin.node in scaling.too_dear and all(each.forecast for each in usage.assignments):
            yield bin, f"job {scaling.too_dear[bin.node]} starts on a worker that its limit on spending allows"


def _if_leaving(member: Member, inputs: PlanInput) -> WorkerDecision | None:
    record, health = member.record, member.record.health
    dead = health.condition is Condition.DEAD
    ends_jobs = dead or record.removal.override is Override.FORCE_REMOVE or _stop_ends_jobs(inputs)
    disposition = Disposition.EVICT if ends_jobs else Disposition.REMOVE
    if record.phase is Phase.GONE:
        disposition = Disposition.EVICT if dead or not member.responds else disposition
        detail = "Its worker is gone, and its node is yet to be cleaned up."
        return WorkerDecision(disposition, NodeReason.LEFTOVER, detail)
    if record.phase is Phase.DELETING:
        return WorkerDecision(disposition, NodeReason.DELETING, "The cloud is asked to delete it.")
    if not inputs.snapshot.is_fresh(record.pool):
        return _leave_alone(NodeReason.NO_VIEW, "It stays while the scheduler or the cloud cannot be read.")
    if inputs.state.paused:
        return _leave_alone(NodeReason.PAUSED, f"It stays: the controller is {inputs.pause_in_words}.")

    waits = "" if ends_jobs else _awaited_jobs(member)
    if inputs.stopping:
        stops = inputs.snapshot.fleet.note.appended_to("It goes because the fleet stops")
        return WorkerDecision(disposition, NodeReason.STOPPING, f"{stops}.{waits}")
    if record.removal.requested:
        return WorkerDecision(disposition, NodeReason.REMOVED, f"It goes at an operator's request.{waits}")
    if inputs.pool_of(member).spec.retired:
        detail = f"It goes because `pools.{record.pool}.max_workers` is 0.{waits}"
        return WorkerDecision(disposition, NodeReason.REMOVED, detail)
    if record.reclaimed:
        return WorkerDecision(disposition, NodeReason.INTERRUPTED, "The cloud takes it back.")
    if health.fault:
        kept_until = max((health.failed_at or 0) + inputs.policy.keep_failed, record.removal.keep_until or 0)
        # A refused worker has nothing to look at, and its share of the quota is needed for another flavor.
        worth_a_look = inputs.policy.keep_failed and not (member.refusal or (dead and member.busy))
        if worth_a_look and not inputs.deadlines.passed_or_add(kept_until):
            return _close(NodeReason.DEBUGGING, f"{health.fault} It is kept for debugging.", kept_until)
        return WorkerDecision(disposition, NodeReason.FAILED, health.fault)
    return None


def _awaited_jobs(member: Member) -> str:
    return f" It waits for {counted(len(member.jobs), 'job')} to end." if member.jobs else ""


def _stop_ends_jobs(inputs: PlanInput) -> bool:
    began, grace = inputs.state.stop_began, inputs.fleet_rules.stop_grace
    if began is None:
        return False
    return inputs.snapshot.fleet.immediate or (grace is not None and inputs.deadlines.passed_or_add(began + grace))


def _if_beyond_budget(member: Member, inputs: PlanInput) -> WorkerDecision | None:
    """A worker that a person has drained, kept or reserved is not deleted for money, but it gets no job either."""
    record, node = member.record, member.node
    if not inputs.is_drained_for_budget(member) or record.removal.override or (node and node.drain is Drain.ADMIN):
        return None
    is_kept = not inputs.deadlines.passed_or_add(record.removal.keep_until or 0)
    if record.joined and (is_kept or (node and (node.reserved or node.reservation))):
        return _close(NodeReason.BUDGET, "It is kept or reserved, but takes no job while the budget is spent.")
    return _remove(NodeReason.BUDGET, f"It goes because the budget is spent.{_awaited_jobs(member)}")


def _if_out_of_service(member: Member, inputs: PlanInput) -> WorkerDecision | None:
    record, node = member.record, member.node
    if record.removal.override is Override.DRAIN:
        return _close(NodeReason.DRAINED, "It takes no job until an operator resumes it.")
    if node and node.drain is Drain.ADMIN and (record.joined or not record.joining.inherited_node):
        detail = f"An administrator drained it ({node.note}). It stays until a stop, or until it is removed."
        return _leave_alone(NodeReason.ADMIN_DRAIN, detail)
    if member.cloud_state not in (WorkerState.ACTIVE, WorkerState.BOOTING):
        shown = f"shows it as {member.worker.status or member.worker.state}" if member.worker else "does not list it"
        return _leave_alone(NodeReason.SUSPECT, f"The cloud {shown}, but it may be alive.")
    if record.phase in ARRIVING:
        doing = "is booting" if record.phase is Phase.BOOTING else "has booted, and is yet to join"
        return _leave_alone(NodeReason.ON_ITS_WAY, f"It {doing}.", record.joining.deadline)
    if node is None or not member.responds:
        return _leave_alone(NodeReason.SUSPECT, "It does not respond to the scheduler.")
    if node.drain is Drain.SCHEDULER:
        return _leave_alone(NodeReason.SUSPECT, f"The scheduler drained it ({node.note}).")
    if node.reserved:
        return _serve(NodeReason.RESERVED, f"It is set aside ({node.reservation or node.note or 'by a reservation'}).")
    return None


def _if_too_old(member: Member) -> WorkerDecision | None:
    if member.record.removal.too_old:
        return _remove(
            NodeReason.TOO_OLD, f"It goes because it has reached `policy.max_worker_age`.{_awaited_jobs(member)}"
        )
    return None


def _if_in_the_way(member: Member, scaling: Scaling) -> WorkerDecision | None:
    if (clearing := scaling.clearing) and any(bin.name == member.name for bin in clearing.in_the_way):
        detail = f"It goes once it is empty, so that the limits allow a worker for job {clearing.group.jobs[0].id}."
        return _remove(NodeReason.IN_THE_WAY, detail)
    return None


def _if_in_use(member: Member, bin: Bin | None, usage: BinUsage | None, inputs: PlanInput) -> WorkerDecision | None:
    planned = usage.jobs if usage else 0
    kept_until = member.record.removal.keep_until
    kept = kept_until is not None and not inputs.deadlines.passed_or_add(kept_until)
    if member.busy:
        runs = f"It runs {counted(len(member.jobs), 'job')}" if member.jobs else "It is cleaning up after a job"
        if bin and bin.oversized and not (planned or kept):
            return _close(NodeReason.OVERSIZED, f"{runs}, and is closed to small ones that would keep it alive.")
        if bin and bin.undercut and not (planned or kept):
            return _close(NodeReason.DEARER_POOL, f"{runs}, and takes no more while a cheaper pool has room.")
        if bin and bin.dearer_than_spot and not (planned or kept):
            return _close(NodeReason.OVERSIZED, f"{runs}, and is closed to those that would cost less on spot.")
        return _serve(NodeReason.BUSY, f"{runs}.{_planned_in_words(usage)}")
    if planned:
        return _serve(NodeReason.NEEDED, _planned_in_words(usage).strip())
    if member.node and member.node.reservation:
        return _serve(NodeReason.RESERVED, f"It stays for the reservation {member.node.reservation}.")
    if (since := member.record.joining.blocked_since) is not None and _is_unconfirmed(since, inputs):
        return _serve(NodeReason.NEEDED, "It stays until the scheduler repeats why its job does not start.")
    if kept and kept_until == FOR_EVER:
        return _serve(NodeReason.KEPT, "It is kept until an operator resumes or removes it.")
    if kept:
        return _serve(NodeReason.KEPT, "It was added or kept by hand.", kept_until)
    return None


def _planned_in_words(usage: BinUsage | None) -> str:
    later = sum(each.tasks for each in usage.assignments if each.forecast) if usage else 0
    now = usage.jobs - later if usage else 0
    has_room = f" It has room for {counted(now, 'waiting job')}." if now else ""
    return has_room + (f" As jobs end, it should take {counted(later, 'further job')}." if later else "")


def _is_unconfirmed(blocked_since: float, inputs: PlanInput) -> bool:
    if (inputs.snapshot.cluster.read_at or 0) >= blocked_since + SEEN_AGAIN_AFTER:
        return False
    # A read that shows no change begins no pass.
    inputs.deadlines.add(max(inputs.now + 1, blocked_since + SEEN_AGAIN_AFTER))
    return True


def _decide_idle(
    idle: list[Member], lacking: Reserve, closed: Mapping[str, Bin], inputs: PlanInput
) -> dict[str, WorkerDecision]:
    """Keeps idle workers for the spares and the minimum, then for `idle_timeout`, then warm. The rest go."""
    policy, decisions, alike, kept = inputs.policy, {}, Counter[OfferingId](), 0
    for member in sorted(idle, key=lambda member: _keep_first(member, inputs)):
        since, offering_id = member.record.removal.idle_since or inputs.now, member.record.offering
        alike[offering_id] += 1
        warm_until = since + _warm_for(offering_id, alike[offering_id], inputs)
        in_reserve = kept < max(lacking) and is_worth_keeping(inputs.offerings.get(offering_id), inputs)
        kept += in_reserve
        bin = closed.get(member.name)
        waits = Disposition.CLOSE if bin else Disposition.SERVE
        may_stay_warm = not (bin and bin.could_be_pinned)
        if in_reserve and kept <= lacking.spares:
            disposition = Disposition.CLOSE if policy.drain_spares else Disposition.SERVE
            decision = WorkerDecision(disposition, NodeReason.SPARE, "It is kept ready as a spare.")
        elif in_reserve:
            decision = _serve(NodeReason.MINIMUM, "It is one of the minimum of workers.")
        elif not inputs.deadlines.passed_or_add(since + policy.idle_timeout):
            detail = f"It goes if it stays idle for {format_duration(policy.idle_timeout)}."
            decision = WorkerDecision(waits, NodeReason.IDLE, detail, since + policy.idle_timeout)
        elif may_stay_warm and not inputs.deadlines.passed_or_add(warm_until):
            decision = WorkerDecision(waits, NodeReason.WARM, "It is kept for work that may come back.", warm_until)
        else:
            decision = _remove(NodeReason.UNNEEDED, "It is idle, and no waiting job can use it.")
        decisions[member.name] = decision
    return decisions


def _warm_for(offering_id: OfferingId, nth: int, inputs: PlanInput) -> float:
    """How long the nth idle worker of an offering stays warm. Each further one is less likely to be needed again."""
    offering = inputs.offerings.get(offering_id)
    affordable = HOUR * inputs.state.spending.warm_credit / offering.weight if offering else 0
    seconds = min(inputs.policy.warm_timeout, max(affordable, WARM_AT_LEAST) if inputs.policy.warm_share else 0) / nth
    return seconds // WARM_STEP * WARM_STEP


def _keep_first(member: Member, inputs: PlanInput) -> tuple[bool, float, bool, float]:
    """Sorts the idle workers that are best to keep first: the spare flavor, cheap, most recently used.

    Before the last comes whether a worker is drained as a spare should be, or two would swap roles in every pass.
    """
    record = member.record
    offering = inputs.offerings.get(record.offering)
    is_spare_flavor = record.offering.is_named(inputs.policy.spare_flavor)
    must_change = (record.phase is Phase.DRAINING) != (inputs.policy.drain_spares and inputs.policy.spare_workers > 0)
    return not is_spare_flavor, offering.weight if offering else 0, must_change, -(record.removal.idle_since or 0)
