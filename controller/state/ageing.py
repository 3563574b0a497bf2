"""Chooses the workers to replace for their age, a few at a time, so that the fleet never lacks more than those."""

from dataclasses import replace

from controller.model.actions import Launch
from controller.model.cluster import Drain
from controller.model.phase import Phase
from controller.model.snapshot import Snapshot
from controller.model.status import FleetStatus
from controller.model.units import MINUTE
from controller.policy import Rules
from controller.state.backoff import retry_key
from controller.state.budgets import fleet_budgets
from controller.state.failures import failing_flavors
from controller.state.lifecycle import ARRIVING, LEAVING
from controller.state.offerings import list_offerings
from controller.state.records import State
from controller.state.roster import Member, build_roster
from controller.state.workers import GONE_IS_REMEMBERED

# One worker is replaced at a time, and one more for every so many that the fleet has.
ONE_IN = 10
# Launches count as working again once this has passed since the last back-off. It outlasts a retry and its boot.
SOUND_AFTER = 30 * MINUTE


def mark_old_workers(state: State, snapshot: Snapshot, rules: Rules, now: float) -> State:
    """Sets `too_old` on the workers whose turn it is, and takes it back if the reason for it has gone."""
    marked = {name for name, record in state.workers.items() if record.removal.too_old}
    if (max_age := rules.policy.max_worker_age) is None:
        return _with_marks(state, marked, too_old=False)
    members = build_roster(snapshot, state, rules.policy.ignore_workers).members
    old = [each for each in members if each.record.requested_at + max_age <= now and not _is_in_human_hands(each, now)]
    # An old worker is better than none.
    one_of_each = {each.record.offering: each for each in old if each.record.phase not in LEAVING}
    replaceable = {id for id, each in one_of_each.items() if _has_a_successor(each, state, snapshot, rules, now)}
    old = [each for each in old if each.record.phase in LEAVING or each.record.offering in replaceable]
    state = _with_marks(state, marked - {each.name for each in old}, too_old=False)
    if state.paused or snapshot.fleet.status is not FleetStatus.RUNNING:
        return state

    in_turn = [each for each in old if each.name in marked and not _is_long_gone(each, now)]
    arriving = sum(each.record.phase in ARRIVING for each in members) + sum(n.awaited for n in state.pending_launches)
    draining = sum(each.busy for each in in_turn)
    # A long job holds up only the other busy workers. The empty ones, which need no draining, take turns of their own.
    turns, chosen = 1 + len(members) // ONE_IN - arriving - (len(in_turn) - draining), set[str]()
    waiting = (each for each in old if each.name not in marked and _serves(each, snapshot))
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


def _is_long_gone(member: Member, now: float) -> bool:
    """A turn lasts beyond the deletion, since a limit may allow the successor only then."""
    return member.record.phase is Phase.GONE and now >= member.record.since + GONE_IS_REMEMBERED


def _serves(member: Member, snapshot: Snapshot) -> bool:
    record = member.record
    return record.joined and record.phase not in LEAVING and not record.health.fault and snapshot.is_fresh(record.pool)


def _has_a_successor(member: Member, state: State, snapshot: Snapshot, rules: Rules, now: float) -> bool:
    """Whether a worker that is at least as large may be bought, and its launch can be expected to work."""
    record, pool = member.record, state.pools[member.record.pool]
    backoffs = *pool.flavor_backoff.values(), state.retries.get(retry_key(Launch.kind, record.pool))
    if pool.protected or failing_flavors(pool, rules.fleet) or any(b and now < b.until + SOUND_AFTER for b in backoffs):
        return False
    if not all(budget.left for budget in fleet_budgets(rules.policy, state.spending, now)):
        return False
    offerings = list_offerings(state, snapshot.pools, snapshot.cluster.view, rules.policy).values()
    allowed = (each for each in offerings if each.allowed and each.max_workers != 0)
    return any(
        each.id == record.offering or (member.node and each.spec.size.holds(member.node.size)) for each in allowed
    )
