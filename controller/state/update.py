"""Brings the memory up to date with a snapshot, one stage after the other."""

from collections.abc import Sequence
from dataclasses import replace

from controller.model.actions import Evict, Result
from controller.model.cluster import FinishedJob
from controller.model.plan import Plan
from controller.model.snapshot import Snapshot
from controller.model.status import START_STATUSES, STOP_STATUSES
from controller.policy import Rules
from controller.state import history, listing, requests, results, spending, stalls, unwatched, workers
from controller.state.records import State


def update_state(
    state: State, snapshot: Snapshot, last_plan: Plan | None, ended: Sequence[Result], rules: Rules, now: float
) -> State:
    policy = rules.policy
    state = spending.account(state, last_plan, policy, now)
    state = unwatched.discount_unwatched_time(state, snapshot, now)
    state = _follow_fleet_status(state, snapshot, now)
    for result in ended:
        state = results.note(state, result, snapshot, now)
    ran_to_the_end = _not_evicted(snapshot, state)
    if snapshot.cloud.fresh:
        state = listing.note(state, snapshot, policy, now)
    if snapshot.fresh:
        state = workers.follow(state, snapshot, policy, now)
    if snapshot.cluster.fresh:
        state = stalls.follow(state, snapshot, last_plan, now)
        state = _follow_queues(state, snapshot, now)
    state = requests.take_up(state, snapshot, policy, now)
    return replace(
        state,
        at=now,
        watching=snapshot.fresh and not state.paused,
        history=history.learn(state.history, ran_to_the_end, policy.history),
        spending=spending.with_current_rate(state, policy),
    )


def _not_evicted(snapshot: Snapshot, state: State) -> list[FinishedJob]:
    evicting = {job.id for action in snapshot.under_way if isinstance(action, Evict) for job in action.jobs}
    return [job for job in snapshot.finished if job.id not in evicting and job.id not in state.evicted]


def _follow_fleet_status(state: State, snapshot: Snapshot, now: float) -> State:
    fleet = snapshot.fleet
    if fleet.status in START_STATUSES:
        return replace(state, fleet=fleet, started_at=now, stop_began=None, boot_failures=(), resting={}, retries={})
    if fleet.status in STOP_STATUSES and state.stop_began is None:
        return replace(state, fleet=fleet, stop_began=now)
    if fleet.status not in STOP_STATUSES and state.stop_began is not None:
        return replace(state, fleet=fleet, stop_began=None)
    return state if fleet == state.fleet else replace(state, fleet=fleet)


def _follow_queues(state: State, snapshot: Snapshot, now: float) -> State:
    cluster = snapshot.cluster.view
    closed = frozenset(queue.name for queue in cluster.queues if not queue.open)
    known = cluster.queue_names

    ours, admins = state.closed_queues & known, state.admin_closed_queues & known
    if state.stop_began is None and not snapshot.under_way:
        ours &= closed
    if snapshot.playbook_runs or state.stop_began is not None or ours:
        admins |= closed - ours
    elif admins <= closed:
        admins = frozenset()

    empty_since = None if cluster.jobs else now if state.queue_empty_since is None else state.queue_empty_since
    if (ours, admins, empty_since) == (state.closed_queues, state.admin_closed_queues, state.queue_empty_since):
        return state
    return replace(state, closed_queues=ours, admin_closed_queues=admins, queue_empty_since=empty_since)
