"""What the fleet has cost today and this month, and what may go into warm workers."""

import math
from dataclasses import replace

from controller.model.phase import Phase
from controller.model.plan import Plan
from controller.model.reasons import NodeReason
from controller.model.schedule import local_time
from controller.model.units import HOUR
from controller.policy import Policy
from controller.state.offerings import price_of, weights
from controller.state.records import Spending, State

RECENT = HOUR


def account(state: State, last_plan: Plan | None, policy: Policy, now: float) -> State:
    """Charge the time since the last pass. Workers also cost money while the controller is down."""
    before = state.spending
    elapsed = 0 if state.at is None else max(0, now - state.at)
    moment = local_time(now, policy.timezone)
    day = moment.date().isoformat()

    spent = before.per_hour * elapsed / HOUR
    today, this_month = before.today + spent, before.this_month + spent
    if day > before.day:
        since_midnight = moment.hour * HOUR + moment.minute * 60 + moment.second
        today = before.per_hour * min(elapsed, since_midnight) / HOUR
        this_month = this_month if day[:7] == before.day[:7] else today

    credit = _warm_credit(state, last_plan, policy, elapsed) if policy.warm_share else 0
    return replace(state, spending=Spending(day, today, this_month, before.per_hour, credit))


def _warm_credit(state: State, last_plan: Plan | None, policy: Policy, elapsed: float) -> float:
    """Workers pay a share of their cost in, warm ones draw theirs out, and what is not used fades."""
    weight, per_hour = weights(state, policy), 0.0
    for row in last_plan.nodes if last_plan else ():
        if row.phase not in (None, Phase.GONE):
            per_hour += weight.get(row.flavor, 0) * (-1 if row.reason is NodeReason.WARM else policy.warm_share)
    kept = math.exp(-elapsed / RECENT)
    return max(0, state.spending.warm_credit * kept + per_hour * (1 - kept) * RECENT / HOUR)


def with_current_rate(state: State, policy: Policy) -> Spending:
    rate = sum(
        price_of(record.flavor, state, policy) or 0
        for record in state.workers.values()
        if record.phase is not Phase.GONE
    )
    return state.spending if rate == state.spending.per_hour else replace(state.spending, per_hour=rate)
