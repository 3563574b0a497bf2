"""Decides which workers have failed. A job counts as lost only when both the cloud and the scheduler say so."""

from collections.abc import Sequence
from dataclasses import replace

from controller.model.cloud import WorkerState
from controller.model.cluster import Drain
from controller.model.units import MINUTE, format_duration
from controller.policy import Policy
from controller.state.lifecycle import LEAVING, Trigger, advance
from controller.state.roster import Member
from controller.state.timers import Timestamp
from controller.state.worker_record import Condition, JoinStage, WorkerRecord

CONFIRMED_AFTER = 2 * MINUTE
# When many workers look broken at once, the view is suspect, and they fail no closer together than this.
MASS_FAILURE_INTERVAL = MINUTE
_LOST_IN_THE_CLOUD = (None, WorkerState.FAILED, WorkerState.OFF, WorkerState.LEAVING)


def many_look_broken(members: Sequence[Member]) -> bool:
    """The workers that the cloud says it has taken back are left out: they cast no doubt on the view."""
    records = (member.record for member in members)
    joined = [record for record in records if record.joined and record.phase not in LEAVING and not record.reclaimed]
    broken = sum(record.health.condition is not Condition.HEALTHY for record in joined)
    return broken >= 3 and broken * 2 >= len(joined)


def with_fault(record: WorkerRecord, fault: str, now: float) -> WorkerRecord:
    return replace(record, health=replace(record.health, fault=fault, failed_at=Timestamp(now)))


def check_health(members: Sequence[Member], policy: Policy, now: float) -> None:
    """Updates the health in the records of one pool's members, in place."""
    checked = [member for member in members if member.record.phase not in LEAVING or member.busy]
    for member in checked:
        member.record = _update_condition(member, now)
    slowed = many_look_broken(members)
    last_failure: float = max((m.record.health.failed_at or 0 for m in members if m.record.joined), default=0)

    for member in checked:
        record, health = member.record, member.record.health
        if slowed and record.joined and now < last_failure + MASS_FAILURE_INTERVAL:
            continue
        # The cloud's word that it has taken a worker back needs no confirmation.
        dead = health.lost_since is not None and (record.reclaimed or now - health.lost_since >= CONFIRMED_AFTER)
        if not health.fault and (fault := _find_fault(member, dead, policy, now)):
            last_failure = now if record.joined else last_failure
            record = with_fault(record, fault, now)
        if dead and health.condition is Condition.LOST and member.busy:
            record = replace(record, health=replace(record.health, lost_a_job=True))
        if dead:
            record = advance(record, Trigger.LOSS_CONFIRMED, now)
        member.record = advance(record, Trigger.VANISHED, now) if dead and member.worker is None else record


def _update_condition(member: Member, now: float) -> WorkerRecord:
    record, lost_in_the_cloud = member.record, member.cloud_state in _LOST_IN_THE_CLOUD
    # The jobs on the node of a worker that never boots are those of an earlier worker of its name.
    never_boots = member.cloud_state is WorkerState.BOOTING and not record.joined and now >= record.joining.deadline
    if (lost_in_the_cloud or (never_boots and member.busy)) and not member.responds:
        record = advance(record, Trigger.LOOKS_LOST, now)
    elif lost_in_the_cloud or (record.joined and not member.responds):
        record = advance(record, Trigger.LOOKS_UNHEALTHY, now)
    else:
        return advance(record, Trigger.LOOKS_HEALTHY, now)
    if member.busy and not member.responds and not record.health.lost_a_job:
        return replace(record, health=replace(record.health, lost_a_job=True))
    return record


def _find_fault(member: Member, dead: bool, policy: Policy, now: float) -> str:
    """Returns why the worker must be replaced, or "" if it need not be."""
    record, node = member.record, member.node
    unhealthy_for = 0 if record.health.unhealthy_since is None else now - record.health.unhealthy_since
    shown = f"shows it as {member.worker.status or member.worker.state}" if member.worker else "no longer lists it"
    admin_drained = node is not None and node.drain is Drain.ADMIN
    in_maintenance = admin_drained and record.joined and member.cloud_state is WorkerState.OFF and not member.busy
    if (dead and not in_maintenance) or (member.cloud_state is WorkerState.FAILED and not record.joined):
        return member.refusal or f"The cloud {shown}."
    if member.busy or member.cloud_state in (None, WorkerState.UNKNOWN) or admin_drained:
        return ""
    if node and node.drain is Drain.SCHEDULER and member.responds and not record.joining.inherited_node:
        return f"The scheduler drained it: {node.note}"
    if not record.joined:
        return _find_boot_fault(record, policy, now)
    if member.cloud_state in _LOST_IN_THE_CLOUD and unhealthy_for >= CONFIRMED_AFTER:
        return f"The cloud {shown}."
    if unhealthy_for >= policy.unresponsive_timeout:
        return f"It has not responded to the scheduler for {format_duration(unhealthy_for)}."
    return ""


def _find_boot_fault(record: WorkerRecord, policy: Policy, now: float) -> str:
    joining = record.joining
    if joining.playbook_failures >= policy.playbook_attempts and joining.stage is JoinStage.WAITING:
        return f"The playbook failed on it {joining.playbook_failures} times, last at {joining.playbook_error}"
    return f"It did not join within {format_duration(policy.boot_timeout)}." if now >= joining.deadline else ""
