"""What the fleet has cost today and this month, and what may still be spent on keeping idle workers warm."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from controller.model.cluster import Job
from controller.model.phase import Phase
from controller.model.plan import Plan
from controller.model.pools import OfferingId
from controller.model.reasons import NodeReason
from controller.model.schedule import local_time
from controller.model.shares import shares_of_price
from controller.model.snapshot import Snapshot
from controller.model.units import HOUR
from controller.policy import Policy
from controller.state.changes import updated
from controller.state.offerings import price_paid, weights
from controller.state.records import State
from controller.state.spending_record import Spending, Spent
from controller.state.timers import Timestamp

# The time constant with which unused credit for warm workers fades.
CREDIT_FADES_IN = HOUR
# A clock that is wrong for a moment must not begin a new day or month, so the calendar follows a jump only after this.
JUMP_IS_BELIEVED_AFTER = HOUR


def charge_elapsed_time(state: State, last_plan: Plan | None, policy: Policy, now: float) -> State:
    """Adds the cost since the last pass, watched or not: workers also cost money while the controller is down."""
    before = state.spending
    if before.jumped_at is not None and now >= before.jumped_at + JUMP_IS_BELIEVED_AFTER:
        before = replace(before, jumped_by=0, jumped_at=None)
    elapsed = 0 if state.at is None else now - state.at
    moment = local_time(now - before.jumped_by, policy.timezone)
    day = moment.date().isoformat()

    def totals(old: Spending | Spent) -> tuple[float, float]:
        spent = old.per_hour * elapsed / HOUR
        if day <= before.day:
            return old.today + spent, old.this_month + spent
        today = old.per_hour * min(elapsed, moment.hour * HOUR + moment.minute * 60 + moment.second) / HOUR
        return today, old.this_month + spent if day[:7] == before.day[:7] else today

    users, accounts = (
        {name: Spent(*totals(old), old.per_hour) for name, old in each.items()}
        for each in (before.users, before.accounts)
    )
    today, this_month = totals(before)
    credit = _warm_credit(state, last_plan, policy, elapsed) if policy.warm_share else 0
    after = replace(before, day=day, today=today, this_month=this_month, users=users, accounts=accounts)
    return replace(state, spending=replace(after, warm_credit=credit))


def charge_new_workers(state: State, snapshot: Snapshot, policy: Policy, now: float) -> State:
    """Adds what the ordered workers that are listed for the first time have cost while no listing was to be had."""
    spending, all_listed = state.spending, all(cloud.fresh for cloud in snapshot.clouds.values())
    since = (state.at or now) if spending.unlisted_since is None else spending.unlisted_since
    new = (record for record in state.workers.values() if record.since == now and record.phase is Phase.BOOTING)
    hours = ((record, (now - max(since, record.requested_at)) / HOUR) for record in new)
    cost = sum((price_paid(record, state, policy) or 0) * each for record, each in hours)
    spending = updated(spending, today=spending.today + cost, this_month=spending.this_month + cost)
    return updated(state, spending=updated(spending, unlisted_since=None if all_listed else Timestamp(since)))


def _warm_credit(state: State, last_plan: Plan | None, policy: Policy, elapsed: float) -> float:
    """Every worker adds `warm_share` of its cost to the credit, except a warm one, whose whole cost is taken off."""
    weight, per_hour = weights(state, policy), 0.0
    for row in last_plan.nodes if last_plan else ():
        if row.phase not in (None, Phase.GONE):
            share = -1 if row.reason is NodeReason.WARM else policy.warm_share
            per_hour += weight.get(OfferingId(row.pool, row.flavor), 0) * share
    kept = math.exp(-elapsed / CREDIT_FADES_IN)
    return max(0, state.spending.warm_credit * kept + per_hour * (1 - kept) * CREDIT_FADES_IN / HOUR)


def with_current_rate(state: State, snapshot: Snapshot, policy: Policy) -> Spending:
    present = [record for record in state.workers.values() if record.phase is not Phase.GONE]
    prices = [price_paid(record, state, policy) or 0 for record in present]
    spending = replace(state.spending, per_hour=sum(prices))
    if not snapshot.cluster.fresh:
        return spending
    cluster = snapshot.cluster.view
    sizes = {node.name: node.size for node in cluster.nodes if node.busy}
    jobs_on: defaultdict[str, list[Job]] = defaultdict(list)
    for job in cluster.jobs if sizes else ():
        for node in job.nodes:
            jobs_on[node].append(job)
    users, accounts = defaultdict[str, float](float), defaultdict[str, float](float)
    for record, price in zip(present, prices, strict=True):
        if record.node in sizes:
            jobs = jobs_on[record.node]
            shares = shares_of_price([job.needs[0].size for job in jobs], sizes[record.node])
            for job, share in zip(jobs, shares, strict=True):
                users[job.user] += price * share
                accounts[job.account] += price * share
    return replace(spending, users=_at_rates(spending.users, users), accounts=_at_rates(spending.accounts, accounts))


def _at_rates(spent: Mapping[str, Spent], rates: Mapping[str, float]) -> dict[str, Spent]:
    kept = {name: replace(old, per_hour=0) for name, old in spent.items() if old.this_month}
    return kept | {name: replace(spent.get(name, Spent()), per_hour=rate) for name, rate in rates.items() if rate}
