"""Brings the state up to date with a snapshot, one stage after the other."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from controller.model.actions import Result
from controller.model.guard import UNGUARDED, Guard
from controller.model.plan import Plan
from controller.model.snapshot import Snapshot
from controller.model.status import START_STATUSES, STOP_STATUSES
from controller.policy import Rules
from controller.state.ageing import mark_old_workers
from controller.state.changes import updated
from controller.state.clock import follow_clock
from controller.state.dropped_pools import update_dropped_pools
from controller.state.failures import has_too_many_boot_failures
from controller.state.history import learn_run_times
from controller.state.lasting import time_problems
from controller.state.listing import apply_listings
from controller.state.passed_over import time_waits_with_room
from controller.state.records import PoolState, State
from controller.state.requests import end_pause_when_due, take_up_requests
from controller.state.results import apply_result
from controller.state.spending import update_spending
from controller.state.stalls import update_stalls
from controller.state.timers import Timer, Timestamp
from controller.state.unwatched import discount_unwatched_time
from controller.state.warm_credit import update_warm_credit
from controller.state.workers import update_workers


def update_state(
    state: State,
    snapshot: Snapshot,
    last_plan: Plan | None,
    results: Sequence[Result],
    rules: Rules,
    now: float,
    guard: Guard = UNGUARDED,
) -> State:
    policy = rules.policy
    state = updated(state, pools={**dict.fromkeys(snapshot.pools, PoolState()), **state.pools})
    before = state = follow_clock(state, snapshot.boot, now)
    state = time_problems(state, last_plan, rules.fleet.alert_after, now)
    state = update_warm_credit(state, last_plan, policy, now)
    state = discount_unwatched_time(state, snapshot, now)
    state = _update_fleet_status(state, snapshot, now)
    for result in results:
        state = apply_result(state, result, snapshot, now)
    state = update_dropped_pools(state, snapshot, now)
    state = apply_listings(state, snapshot, policy, now)
    if snapshot.fresh:
        state = update_workers(state, snapshot, policy, now)
    if snapshot.cluster.fresh:
        state = guard.run("stalls", partial(time_waits_with_room, state, snapshot, last_plan, now), state)
        state = guard.run("stalls", partial(update_stalls, state, snapshot, last_plan, rules.digest, now), state)
        state = _without_ended_evictions(state, snapshot)
        state = _update_queues(state, snapshot, now)
    state = take_up_requests(end_pause_when_due(state, now), snapshot, policy, now)
    if snapshot.fresh:
        state = guard.run("ageing", partial(mark_old_workers, state, snapshot, rules, now), state)
    for name in snapshot.pools:
        pool = state.pools[name]
        protected = pool.protected or (len(snapshot.pools) > 1 and has_too_many_boot_failures(pool, rules.fleet))
        watching = snapshot.is_fresh(name) and not state.paused
        stale_since = None if snapshot.clouds[name].fresh else pool.stale_since or Timestamp(now)
        state = state.with_pool(name, updated(pool, watching=watching, protected=protected, stale_since=stale_since))
    history = guard.run(
        "history", partial(learn_run_times, state.history, snapshot.finished, policy.history), state.history
    )
    return replace(state, at=now, history=history, spending=update_spending(before, state, snapshot, policy, now))


def _update_fleet_status(state: State, snapshot: Snapshot, now: float) -> State:
    fleet = snapshot.fleet
    if fleet.status in START_STATUSES:
        # The operator has mended what failed, so no earlier failure holds anything back.
        pools = {name: _started_afresh(pool, Timestamp(now)) for name, pool in state.pools.items()}
        state = replace(state, pools=pools, retries={}, stalls={})
    stop_began = Timer(now) if state.stop_began is None else state.stop_began
    return updated(state, fleet=fleet, stop_began=stop_began if fleet.status in STOP_STATUSES else None)


def _started_afresh(pool: PoolState, now: Timestamp) -> PoolState:
    pool = replace(pool, boot_failures=(), early_failures=(), flavor_failures={}, flavor_backoff={})
    return replace(pool, started_at=now, protected=False)


def _without_ended_evictions(state: State, snapshot: Snapshot) -> State:
    running = (job for job in snapshot.cluster.view.jobs if job.nodes) if state.evicted else ()
    return updated(state, evicted={j.id: j.started_at for j in running if state.evicted.get(j.id) == j.started_at})


def _update_queues(state: State, snapshot: Snapshot, now: float) -> State:
    """Tracks who closed which queue, so that we reopen only ours, and close others' again after a restart."""
    cluster = snapshot.cluster.view
    closed = frozenset(queue.name for queue in cluster.queues if not queue.open)
    ours, admins = state.closed_queues & cluster.queue_names, state.admin_closed_queues & cluster.queue_names
    if state.stop_began is None and not snapshot.under_way:
        ours &= closed
    if snapshot.playbook_is_running or state.stop_began is not None or ours:
        admins |= closed - ours
    elif admins <= closed:
        admins = frozenset()
    empty_since = None if cluster.jobs else Timer(now) if state.queue_empty_since is None else state.queue_empty_since
    return updated(state, closed_queues=ours, admin_closed_queues=admins, queue_empty_since=empty_since)
