"""The users and accounts that have limits on spending, and what those still allow."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from controller.model.cluster import Job
from controller.model.schedule import local_time
from controller.planning.inputs import PlanInput
from controller.policy import SpendingLimits
from controller.state.budgets import budgets_of
from controller.state.spending_record import Spent

# Shares of a price need not add up exactly.
_ROUNDING = 1e-9


@dataclass(eq=False, slots=True)
class Payer:
    hourly_limit: float
    left: float
    """How much more the payer's jobs may cost an hour. A plan takes off what it lets them start."""
    refusal: str
    """Why a job that is beyond the limits waits, as the rest of a sentence that begins with the job."""
    is_over: bool
    """Whether a budget is spent, or the running jobs cost more than the hourly limit already."""
    setting: str = ""
    """The key of the limit that `refusal` names."""


class LimitedOwner(NamedTuple):
    """A job's user or account, with its entry in the policy."""

    field: str
    """`user` or `account`."""
    name: str
    setting: str
    limits: SpendingLimits
    spent: Spent


def limited_owners(job: Job, inputs: PlanInput) -> Iterator[LimitedOwner]:
    policy, spending = inputs.policy, inputs.state.spending
    both = (
        ("user", job.user, policy.users, spending.users),
        ("account", job.account, policy.accounts, spending.accounts),
    )
    for field, name, entries, totals in both:
        pattern = next((each for each in entries if name and (name == each or fnmatchcase(name, each))), None)
        if pattern is not None and entries[pattern].limits_anything:
            yield LimitedOwner(field, name, f"policy.{field}s.{pattern}", entries[pattern], totals.get(name, Spent()))


class Payers:
    """Gives all jobs of one user or account the same `Payer`, for one pass."""

    def __init__(self, inputs: PlanInput) -> None:
        self._inputs = inputs
        self._payer = cache(self._new_payer)
        self._known: dict[tuple[str, str], tuple[Payer, ...]] = {}

    def of(self, job: Job) -> tuple[Payer, ...]:
        names = job.user, job.account
        if names not in self._known:
            self._known[names] = tuple(map(self._payer, limited_owners(job, self._inputs)))
        return self._known[names]

    def _new_payer(self, owner: LimitedOwner) -> Payer:
        field, name, setting, limits, spent = owner
        who = f"the {field} {name}"
        inputs, zone = self._inputs, self._inputs.policy.timezone
        # The month's budget comes first: while it is spent, a new day does not help.
        for budget in reversed(list(budgets_of(limits, spent, local_time(inputs.now, zone)))):
            inputs.deadlines.add(budget.runs_out_at or budget.renews_at)
            if not budget.left:
                key = f"{setting}.budget_per_{budget.period}"
                renewed = f"{local_time(budget.renews_at, zone):%Y-%m-%d %H:%M %Z}"
                until = renewed if budget.amount else "the budget is raised"
                refusal = f"waits until {until}: {who} has spent `{key}` ({inputs.money(budget.amount)})"
                return Payer(0, 0, refusal, is_over=True, setting=key)
        if (most := limits.max_cost_per_hour) is None:
            return Payer(math.inf, math.inf, "", is_over=False)
        key, left = f"{setting}.max_cost_per_hour", most - spent.per_hour + _ROUNDING
        refusal = f"would take {who} beyond `{key}` ({inputs.money(most)})"
        return Payer(most + _ROUNDING, left, refusal, is_over=left < 0, setting=key)
