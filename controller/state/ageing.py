"""Chooses the workers to replace for their age, a few at a time, so that the fleet never lacks more than those."""

from dataclasses import replace

from controller.model.actions import Launch
from controller.model.cluster import Drain
from controller.model.snapshot import Snapshot
from controller.model.status import FleetStatus
from controller.model.units import MINUTE
from controller.policy import Rules
from controller.state.backoff import retry_key
from controller.state.budgets import fleet_budgets
from controller.state.failures import failing_flavors
from controller.state.lifecycle import ARRIVING, LEAVING
from controller.state.records import State
from controller.state.roster import Member, build_roster

# One worker is replaced at a time, and one more for every so many that the fleet has.
ONE_IN = 10
# Launches count as working again once this has passed since the last back-off. It outlasts a retry and its boot.
SOUND_AFTER = 30 * MINUTE


def mark_old_workers(state: State, snapshot: Snapshot, rules: Rules, now: float) -> State:
    """Sets `too_old` on the workers whose turn it is. A mark goes if the worker is kept, or the age is raised."""
    marked = {name for name, record in state.workers.items() if record.removal.too_old}
    if (max_age := rules.policy.max_worker_age) is None:
        return _with_marks(state, marked, too_old=False)
    members = build_roster(snapshot, state, rules.policy.ignore_workers).members
    old = [each for each in members if each.record.requested_at + max_age <= now and not _is_in_human_hands(each, now)]
    state = _with_marks(state, marked - {each.name for each in old}, too_old=False)

    # A long job holds up only the other busy workers. The empty ones, which cost no draining, take turns of their own.
    draining = sum(each.busy for each in old if each.name in marked)
    # A worker that is gone counts for as long as it is remembered, by when its successor is on its way.
    away = sum(not each.busy for each in old if each.name in marked)
    away += sum(each.record.phase in ARRIVING for each in members) + sum(
        each.awaited for each in state.pending_launches
    )
    turns, chosen = 1 + len(members) // ONE_IN - away, set[str]()
    waiting = (each for each in old if each.name not in marked and _may_be_replaced(each, state, snapshot, rules, now))
    for member in sorted(waiting, key=lambda each: (each.busy, each.record.requested_at, each.name)):
        if len(chosen) + draining * member.busy < turns:
            chosen.add(member.name)
    return _with_marks(state, chosen, too_old=True)


def _with_marks(state: State, names: set[str], *, too_old: bool) -> State:
    if not names:
        return state
    return state.with_workers(names, lambda record: replace(record, removal=replace(record.removal, too_old=too_old)))


def _is_in_human_hands(member: Member, now: float) -> bool:
    removal, node = member.record.removal, member.node
    is_set_aside = node is not None and (node.drain is Drain.ADMIN or node.reserved or bool(node.reservation))
    return is_set_aside or removal.override is not None or now < (removal.keep_until or 0)


def _may_be_replaced(member: Member, state: State, snapshot: Snapshot, rules: Rules, now: float) -> bool:
    """An old worker is better than none, so it stays while no new one could be had."""
    record = member.record
    pool = state.pools[record.pool]
    if not record.joined or record.phase in LEAVING or record.health.fault or not snapshot.is_fresh(record.pool):
        return False
    backoffs = *pool.flavor_backoff.values(), state.retries.get(retry_key(Launch.kind, record.pool))
    failed_lately = any(each and now < each.until + SOUND_AFTER for each in backoffs)
    launches_fail = failed_lately or pool.protected or failing_flavors(pool, rules.fleet)
    has_money = all(budget.left for budget in fleet_budgets(rules.policy, state.spending, now))
    return snapshot.fleet.status is FleetStatus.RUNNING and not state.paused and has_money and not launches_fail
