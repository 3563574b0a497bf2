"""How the budgets stand, and when they will be spent or renewed."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Literal

from controller.model.budgets import Budget
from controller.model.schedule import local_time
from controller.model.units import HOUR
from controller.policy import Policy, SpendingLimits
from controller.state.spending_record import Spending, Spent


def budgets_of(limits: Policy | SpendingLimits, spent: Spending | Spent, moment: datetime) -> Iterator[Budget]:
    drains = isinstance(limits, Policy) and limits.budget_action == "drain"

    def budget(period: Literal["day", "month"], amount: float, so_far: float) -> Budget:
        renews_at = _next_start_of(period, moment)
        lasts = (amount - so_far) / spent.per_hour * HOUR if spent.per_hour else 0
        # What rounding leaves of a budget lasts for less than a timestamp can tell, and would bring on no pass.
        ends_at = moment.timestamp() + max(lasts, 0.001)
        return Budget(period, amount, so_far, renews_at, ends_at if lasts > 0 and ends_at < renews_at else None, drains)

    if limits.budget_per_day is not None:
        yield budget("day", limits.budget_per_day, spent.today)
    if limits.budget_per_month is not None:
        yield budget("month", limits.budget_per_month, spent.this_month)


def fleet_budgets(policy: Policy, spending: Spending, now: float) -> tuple[Budget, ...]:
    if not policy.has_budget:
        return ()
    return tuple(budgets_of(policy, spending, local_time(now, policy.timezone)))


def budget_warnings(budgets: Iterable[Budget]) -> dict[str, int]:
    return {each.key: level for each in budgets if (level := each.warning)}


def _next_start_of(period: Literal["day", "month"], moment: datetime) -> float:
    midnight = moment.replace(hour=0, minute=0, second=0, microsecond=0)
    if period == "day":
        return (midnight + timedelta(days=1)).timestamp()
    return (midnight.replace(day=28) + timedelta(days=4)).replace(day=1).timestamp()
