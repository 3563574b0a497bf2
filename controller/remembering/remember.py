"""Brings the memory up to date with a snapshot, one stage after the other."""

from collections.abc import Sequence
from dataclasses import replace

from controller.fleet import START_STATUSES, STOP_STATUSES
from controller.model.actions import Evict, Result
from controller.model.cluster import FinishedJob
from controller.model.memory import Memory
from controller.model.plan import Plan
from controller.model.snapshot import Snapshot
from controller.policy import Rules
from controller.remembering import clocks, history, listing, outcomes, requests, spending, stalls, workers


def remember(
    memory: Memory, snapshot: Snapshot, last_plan: Plan | None, results: Sequence[Result], rules: Rules, now: float
) -> Memory:
    policy = rules.policy
    memory = spending.account(memory, last_plan, policy, now)
    memory = clocks.discount_unwatched_time(memory, snapshot, now)
    memory = _follow_fleet_status(memory, snapshot, now)
    for result in results:
        memory = outcomes.note(memory, result, snapshot, now)
    ran_to_the_end = _not_evicted(snapshot, memory)
    if snapshot.cloud.fresh:
        memory = listing.note(memory, snapshot, policy, now)
    if snapshot.sighted:
        memory = workers.follow(memory, snapshot, policy, now)
    if snapshot.cluster.fresh:
        memory = stalls.follow(memory, snapshot, last_plan, now)
        memory = _follow_queues(memory, snapshot, now)
    memory = requests.take_up(memory, snapshot, policy, now)
    return replace(
        memory,
        at=now,
        watching=snapshot.sighted and not memory.paused,
        history=history.learn(memory.history, ran_to_the_end, policy.history),
        spending=spending.with_current_rate(memory, policy),
    )


def _not_evicted(snapshot: Snapshot, memory: Memory) -> list[FinishedJob]:
    evicting = {job.id for action in snapshot.under_way if isinstance(action, Evict) for job in action.jobs}
    return [job for job in snapshot.finished if job.id not in evicting and job.id not in memory.evicted]


def _follow_fleet_status(memory: Memory, snapshot: Snapshot, now: float) -> Memory:
    fleet = snapshot.fleet
    if fleet.status in START_STATUSES:
        return replace(memory, fleet=fleet, started_at=now, stop_began=None, boot_failures=(), resting={}, retries={})
    if fleet.status in STOP_STATUSES and memory.stop_began is None:
        return replace(memory, fleet=fleet, stop_began=now)
    if fleet.status not in STOP_STATUSES and memory.stop_began is not None:
        return replace(memory, fleet=fleet, stop_began=None)
    return memory if fleet == memory.fleet else replace(memory, fleet=fleet)


def _follow_queues(memory: Memory, snapshot: Snapshot, now: float) -> Memory:
    cluster = snapshot.cluster.view
    closed = frozenset(queue.name for queue in cluster.queues if not queue.open)
    known = cluster.queue_names

    ours, admins = memory.closed_queues & known, memory.admin_closed_queues & known
    if memory.stop_began is None and not snapshot.under_way:
        ours &= closed
    if snapshot.playbook_runs or memory.stop_began is not None or ours:
        admins |= closed - ours
    elif admins <= closed:
        admins = frozenset()

    empty_since = None if cluster.jobs else now if memory.queue_empty_since is None else memory.queue_empty_since
    if (ours, admins, empty_since) == (memory.closed_queues, memory.admin_closed_queues, memory.queue_empty_since):
        return memory
    return replace(memory, closed_queues=ours, admin_closed_queues=admins, queue_empty_since=empty_since)
