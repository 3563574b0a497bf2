"""`doctor`'s checks that the budgets, and the limits of users and accounts, will do what they seem to say."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from adapters._shared.findings import Finding, Grade
from adapters.service.prices import owners_limits
from adapters.settings.model import Settings
from controller.model.units import format_money
from controller.policy import Policy, SpendingLimits
from controller.state.offerings import Offering


def diagnose(settings: Settings, offerings: Sequence[Offering]) -> Iterator[Finding]:
    policy, scheduler = settings.policy, settings.scheduler.kind
    yield from _budgets(policy, settings.currency)
    for key, entries in (("users", policy.users), ("accounts", policy.accounts)):
        if entries:
            yield from _support(key, scheduler)
            yield from _covered_entries(key, list(entries))
    yield from _hourly_limits(policy, offerings, settings.currency)
    if policy.prefer_cheap_nodes and scheduler != "slurm":
        detail = f"policy.prefer_cheap_nodes has no effect: it sets Slurm's weights, and the scheduler is {scheduler}."
        yield Finding("policy_weights", Grade.WARNING, detail, "Remove it.")


def _budgets(policy: Policy, unit: str) -> Iterator[Finding]:
    amounts = {"day": policy.budget_per_day, "month": policy.budget_per_month}
    stated = [f"{format_money(amount, unit)} a {period}" for period, amount in amounts.items() if amount is not None]
    if not stated:
        return
    budget = f"The budget of {' and '.join(stated)}"
    if policy.budget_action == "drain":
        yield Finding("policy_budget", Grade.OK, f"{budget} is a cap: once it is spent, only running jobs go on.")
    else:
        detail = f"{budget} is no cap: once it is spent, the present workers go on taking jobs, and costing."
        yield Finding("policy_budget", Grade.WARNING, detail, "Set policy.budget_action to drain.")


def _support(key: str, scheduler: str) -> Iterator[Finding]:
    if scheduler == "slurm":
        return
    if (key, scheduler) == ("users", "dq"):
        detail = "dq cannot hold jobs, so a job beyond a limit in policy.users buys no worker, but may take a free one."
        remedy = "Also set a budget for the fleet, with policy.budget_action: drain."
    else:
        detail = f"policy.{key} has no effect: the jobs of {scheduler} have no {key}."
        remedy = "Remove it, and set a budget for the fleet."
    yield Finding("policy_limits", Grade.WARNING, detail, remedy)


def _covered_entries(key: str, names: Sequence[str]) -> Iterator[Finding]:
    for index, name in enumerate(names):
        if earlier := next((pattern for pattern in names[:index] if _covers(pattern, name)), None):
            detail = f'The entry "{name}" in policy.{key} never counts, since "{earlier}" matches first.'
            yield Finding("policy_limits", Grade.WARNING, detail, f'Put it above "{earlier}" in the settings file.')


def _covers(earlier: str, later: str) -> bool:
    """Whether `earlier` surely matches all that `later` does. Only a `*` is taken to cover another wildcard."""
    later = re.sub(r"\[!?.[^]]*\]", "?", later)
    return fnmatchcase(later, earlier) and not (re.search(r"[*?]", later) and re.search(r"[?[]", earlier))


def _hourly_limits(policy: Policy, offerings: Sequence[Offering], unit: str) -> Iterator[Finding]:
    # A new worker counts at its on-demand price toward these limits, also if it is to be bought on spot.
    prices = [(each.price, each.name) for each in offerings if each.allowed and each.price is not None]
    if not prices:
        return
    price, flavor = min(prices)
    sections: dict[str, Policy | SpendingLimits] = {"policy": policy, **owners_limits(policy)}
    for key, limits in sections.items():
        if (limit := limits.max_cost_per_hour) is not None and limit < price:
            detail = (
                f"{key}.max_cost_per_hour is {format_money(limit, unit)}, but the cheapest flavor, {flavor}, costs "
                f"{format_money(price, unit)} an hour. The jobs on a worker pay for all of it, so none would get one."
            )
            yield Finding("policy_limits", Grade.WARNING, detail, "Raise the limit, or allow a cheaper flavor.")
