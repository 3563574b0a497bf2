"""Counts the new workers that turn out to be of no use, so that buying one after the other comes to an end.

A worker that becomes able to take a job ends the run of boot failures. It is then on probation, because some faults
show only under a job, or when the scheduler first calls back. Only a worker that passes ends a run of those.
"""

from dataclasses import replace

from controller.model.cloud import WorkerState
from controller.model.cluster import Drain
from controller.model.pools import in_pool
from controller.model.problems import Problem, Trouble
from controller.model.units import MINUTE, format_duration
from controller.policy import Policy
from controller.state.backoff import back_off_flavor, launch_key, without
from controller.state.failures import count_failure, end_failures
from controller.state.lifecycle import LEAVING
from controller.state.records import PoolState
from controller.state.roster import Member
from controller.state.timers import Timer
from controller.state.worker_record import WorkerRecord

PROBATION = 10 * MINUTE


def judge(
    pool: PoolState, member: Member, before: WorkerRecord, policy: Policy, now: float, *, protected: bool
) -> PoolState:
    """Updates the member's record in place, and returns its pool with the failure counted or the count ended.

    A `protected` pool keeps its failures, for the operator to read.
    """
    record, joining = member.record, member.record.joining
    just_joined = record.joined and not before.joined
    if not just_joined and (joining.judged or (record.joined and joining.probation_ends is None)):
        return pool
    # A fault that was there before is from a journal that lacks `judged`, and has been counted. A worker that an
    # operator has withdrawn proves nothing either way.
    if before.health.fault or record.removal.override or record.reclaimed:
        member.record = as_judged(record)
    elif member.refusal:
        member.record = as_judged(record)
        refusal = Problem(Trouble.NO_CAPACITY, record.flavor, member.refusal)
        return back_off_flavor(pool, record.flavor, in_pool(refusal, record.pool), now)
    elif failure := _why_of_no_use(member, policy, now, just_joined=just_joined):
        member.record = as_judged(record)
        return pool if joining.judged else _count(pool, record, f"{record.name}: {failure}", now)
    elif just_joined:
        # Nobody replaces a worker that a person has added, so its failure cannot repeat.
        on_probation = replace(joining, judged=False, probation_ends=Timer(now + PROBATION))
        member.record = as_judged(record) if record.request or record.adopted else replace(record, joining=on_probation)
        for key in (record.flavor, launch_key(record.flavor, spot=record.spot)):
            if key in pool.flavor_backoff and pool.flavor_backoff[key].until <= now:
                pool = replace(pool, flavor_backoff=without(pool.flavor_backoff, key))
        return pool if protected or (record.adopted and joining.judged) else end_failures(pool, record.flavor)
    elif record.phase in LEAVING:
        member.record = as_judged(record)
    elif _has_passed(member, before, now):
        member.record = as_judged(record)
        return pool if protected else end_failures(pool, record.flavor, early=True)
    return pool


def as_judged(record: WorkerRecord) -> WorkerRecord:
    return replace(record, joining=replace(record.joining, judged=True, probation_ends=None))


def _why_of_no_use(member: Member, policy: Policy, now: float, *, just_joined: bool) -> str:
    """Returns why another worker is bought in this one's place, or "" if none is."""
    record, node = member.record, member.node
    if record.health.fault or member.busy:
        return record.health.fault
    if node and node.drain is Drain.ADMIN and (record.joined or not record.joining.inherited_node):
        return f"Its node was drained as soon as it was there ({node.note})."
    if node and node.reserved and just_joined:
        return "Its node is set aside, as by a reservation."
    if member.worker and member.worker.state is WorkerState.UNKNOWN:
        # A spell in which the cloud knows nothing of any worker must pass without a verdict.
        ends = record.joining.probation_ends
        if now >= (record.since + policy.boot_timeout if ends is None else ends + PROBATION):
            age = format_duration(now - record.requested_at)
            return f"The cloud still shows it as {member.worker.status} after {age}."
    return ""


def _has_passed(member: Member, before: WorkerRecord, now: float) -> bool:
    ends, idle_since = member.record.joining.probation_ends, member.record.removal.idle_since
    has_ended_a_job = before.removal.idle_since is None and idle_since is not None
    return ends is not None and member.responds and (has_ended_a_job or (now >= ends and member.healthy))


def _count(pool: PoolState, record: WorkerRecord, error: str, now: float) -> PoolState:
    early = record.joining.probation_ends is not None
    pool = count_failure(pool, record.flavor, error, record.requested_at, early=early)
    return pool if early else back_off_flavor(pool, record.flavor, None, now)
