"""What `status` and `why` say of the fleet's budgets, and of the users and accounts that are at a limit."""

from collections.abc import Iterator, Sequence

from adapters.cli.views.text import Cell, iso_time, local, priced, text
from adapters.storage.published_status import LimitedJobs, PublishedStatus
from controller.model.budgets import Budget

_RED_FROM_PERCENT = 80
_MAX_LIMITED = 5
_NO_CAP = (
    "A spent budget only stops launches: the present workers go on taking jobs, and costing. "
    "`policy.budget_action: drain` makes it a cap."
)


def _resumes_at(budgets: Sequence[Budget]) -> float | None:
    """When the last spent budget is renewed. None if none is spent, or if one is 0 and so stays spent."""
    if not all(budget.amount for budget in budgets):
        return None
    return max((budget.renews_at for budget in budgets if not budget.left), default=None)


def _standing(budget: Budget, unit: str | None, zone: str) -> str:
    spent = f"{priced(budget.spent, unit)} of {priced(budget.amount, unit)}"
    standing = f"The {budget.period}'s budget is {budget.percent}% spent: {spent}."
    if not budget.left:
        return f"{standing} The overshoot is {priced(budget.overshoot, unit)}."
    if budget.runs_out_at is None:
        return f"{standing} At the present rate, it lasts until it is renewed."
    return f"{standing} At the present rate, it runs out at {local(budget.runs_out_at, zone)}."


def resumption(budgets: Sequence[Budget], zone: str) -> list[str]:
    """Return the sentence on when work resumes, if a budget is spent."""
    if all(budget.left for budget in budgets):
        return []
    at = _resumes_at(budgets)
    when = "once the budget is raised" if at is None else f"at {local(at, zone)}, or once the budget is raised"
    return [f"{'Work resumes' if budgets[0].drains else 'Launches resume'} {when}."]


def budget_rows(published: PublishedStatus, zone: str, *, for_operator: bool = True) -> Iterator[tuple[Cell, Cell]]:
    for budget in published.budgets:
        style = "bold red" if budget.percent >= _RED_FROM_PERCENT else "bold yellow"
        label = text("Warning", style) if budget.warning else text("Budget", "bold")
        yield label, _standing(budget, published.unit, zone)
    for sentence in resumption(published.budgets, zone):
        yield "", sentence
    if for_operator and not all(budget.drains for budget in published.budgets):
        yield text("No cap", "bold yellow"), _NO_CAP


def limited_rows(limited: Sequence[LimitedJobs]) -> Iterator[tuple[Cell, Cell]]:
    for index, each in enumerate(limited[:_MAX_LIMITED]):
        owner = f"{each.user} (account {each.account})" if each.account else each.user
        yield text("" if index else "At a limit", "bold"), f"{owner}: {each.tasks:,} waiting. {each.detail}"
    if len(limited) > _MAX_LIMITED:
        yield "", f"and {len(limited) - _MAX_LIMITED} more, which --json lists"


def budgets_json(budgets: Sequence[Budget]) -> list[dict[str, object]]:
    return [
        {
            "period": budget.period,
            "amount": budget.amount,
            "spent": budget.spent,
            "percent": budget.percent,
            "warning": budget.warning,
            "overshoot": budget.overshoot,
            "runs_out_at": iso_time(budget.runs_out_at),
            "renews_at": iso_time(budget.renews_at),
            "resumes_at": None if budget.left else iso_time(_resumes_at(budgets)),
            "is_cap": budget.drains,
        }
        for budget in budgets
    ]


def limited_json(each: LimitedJobs) -> dict[str, object]:
    return {"user": each.user, "account": each.account or None, "waiting_jobs": each.tasks, "detail": each.detail}
