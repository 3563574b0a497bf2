"""Decides which workers are broken. One source's word never ends a job."""

from collections.abc import Sequence
from dataclasses import replace

from controller.model.cloud import WorkerState
from controller.model.cluster import Drain
from controller.model.units import MINUTE, format_duration
from controller.policy import Policy
from controller.state.backoff import count_boot_failure, rest_flavor
from controller.state.lifecycle import LEAVING, Trigger, advance
from controller.state.records import State, WorkerRecord
from controller.state.roster import Member

CONFIRMED_AFTER = 2 * MINUTE
SLOWED_TO_ONE_IN = MINUTE
_LOST = (None, WorkerState.FAILED, WorkerState.OFF, WorkerState.LEAVING)


def many_look_broken(members: Sequence[Member]) -> bool:
    joined = [member for member in members if member.record.joined and member.record.phase not in LEAVING]
    broken = sum(member.record.odd_since is not None for member in joined)
    return broken >= 3 and broken * 2 >= len(joined)


def condemn(state: State, members: Sequence[Member], policy: Policy, now: float) -> State:
    """Updates the members' records in place, and gives the memory with their boot failures counted."""
    for member in members:
        if member.record.phase not in LEAVING or member.busy:
            member.record = _time_oddness(member, now)
    slowed = many_look_broken(members)
    last_failure = max((m.record.failed_at or 0 for m in members if m.record.joined), default=0)

    for member in members:
        record = member.record
        if record.phase in LEAVING and not member.busy:
            continue
        if slowed and record.joined and now < last_failure + SLOWED_TO_ONE_IN:
            continue
        odd_for = 0 if record.odd_since is None else now - record.odd_since
        dead = record.lost_since is not None and now - record.lost_since >= CONFIRMED_AFTER
        fault = record.fault or _fault(member, dead, odd_for, policy, now)
        if fault and not record.fault:
            last_failure = now if record.joined else last_failure
            record = replace(record, fault=fault, failed_at=now)
            state = _count(state, member, fault, now)
        if dead and not record.dead:
            record = replace(record, dead=True, lost_a_job=record.lost_a_job or member.busy)
        member.record = advance(record, Trigger.VANISHED, now) if dead and member.worker is None else record
    return state


def _time_oddness(member: Member, now: float) -> WorkerRecord:
    record = member.record
    # The jobs on the node of a worker that never boots are those of an earlier worker of its name.
    never_boots = member.state is WorkerState.BOOTING and not record.joined and now >= record.boot_by
    lost = (member.state in _LOST or (never_boots and member.busy)) and not member.responds
    if lost != (record.lost_since is not None):
        record = replace(record, lost_since=now if lost else None, dead=False)
    odd = lost or member.state in _LOST or (record.joined and not member.responds)
    if odd and member.busy and not member.responds and not record.lost_a_job:
        record = replace(record, lost_a_job=True)
    if odd == (record.odd_since is not None):
        return record
    return replace(record, odd_since=now) if odd else replace(record, odd_since=None, lost_a_job=False)


def _fault(member: Member, dead: bool, odd_for: float, policy: Policy, now: float) -> str:
    record, node = member.record, member.node
    shown = f"shows it as {member.worker.status or member.worker.state}" if member.worker else "no longer lists it"
    admin_drained = node is not None and node.drain is Drain.ADMIN
    in_maintenance = admin_drained and record.joined and member.state is WorkerState.OFF and not member.busy
    if (dead and not in_maintenance) or (member.state is WorkerState.FAILED and not record.joined):
        return f"The cloud {shown}."
    if member.busy or member.state in (None, WorkerState.UNKNOWN) or admin_drained:
        return ""
    if node and node.drain is Drain.SCHEDULER and member.responds and not record.inherited_node:
        return f"The scheduler drained it: {node.note}"
    if not record.joined:
        return _boot_fault(record, policy, now)
    if member.state in _LOST and odd_for >= CONFIRMED_AFTER:
        return f"The cloud {shown}."
    if odd_for >= policy.unresponsive_timeout:
        return f"It has not responded to the scheduler for {format_duration(odd_for)}."
    return ""


def _boot_fault(record: WorkerRecord, policy: Policy, now: float) -> str:
    if record.playbook_failures >= policy.playbook_attempts and not record.configured:
        return f"The playbook failed on it {record.playbook_failures} times, last at {record.playbook_error}"
    if now >= record.boot_by:
        return f"It did not join within {format_duration(policy.boot_timeout)}."
    return ""


def _count(state: State, member: Member, fault: str, now: float) -> State:
    record = member.record
    if record.joined or record.adopted or member.state in (WorkerState.OFF, WorkerState.LEAVING):
        return state
    state = count_boot_failure(state, f"{record.name}: {fault}", record.requested_at)
    return rest_flavor(state, record.flavor, None, now)
