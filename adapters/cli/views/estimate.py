"""What `estimate` answers."""

import math
from collections.abc import Iterator

from rich.table import Table

from adapters.cli.estimating import JobEstimate
from adapters.cli.views.text import iso_time, labelled
from controller.model.reasons import JobReason
from controller.model.schedule import local_time
from controller.model.units import DAY, format_duration, format_money, some_of
from controller.planning.estimate.basis import Basis, Bottleneck, Likeness, NodePrice, Range
from controller.state.histogram import runs_in

# For these reasons, the wait is part of the estimate. Any other has no end that can be foreseen.
_FORESEEN = {
    *(JobReason.HAS_ROOM, JobReason.WORKER_COMING, JobReason.RESUMING, JobReason.LAUNCHING),
    *(JobReason.FORECAST, JobReason.GATHERING, JobReason.LIMIT, JobReason.QUOTA),
}
_IN_COMMON = {
    Likeness.KIND: "with this name and size",
    Likeness.NAME: "with this name, but of other sizes",
    Likeness.SIZE: "of this size, but with other names",
}
# The calendar ends, and a time beyond this would mean nothing anyway.
_FURTHEST = 3650 * DAY


def estimate_json(answer: JobEstimate) -> dict[str, object]:
    basis, estimate, like = answer.basis, answer.estimate, answer.basis.like_runs
    ends = estimate.seconds and [iso_time(answer.at + each) if each < _FURTHEST else None for each in estimate.seconds]
    return {
        "id": answer.job,
        "tasks": basis.tasks,
        "left_out": answer.left_out,
        "reason": answer.verdict.reason,
        "detail": answer.verdict.sentence(answer.job),
        "unit": answer.unit,
        "cost": _range_json(estimate.cost),
        "ends": dict(zip(Range._fields, ends, strict=True)) if ends else None,
        "assumes": _assumption(answer) or None,
        "cost_per_task_hour": _range_json(estimate.per_hour),
        "run_seconds": _range_json(estimate.run_time),
        "likeness": like.likeness,
        "like_runs": None if like.likeness is Likeness.MEAN_ONLY else runs_in(like.completed),
        "like_running": runs_in(like.running),
        "time_limit_seconds": basis.time_limit,
        "boot_seconds": basis.lead_time,
        "parts": [
            {key: getattr(part, key) for key in ("nodes", "flavor", "share", "price", "spot_price")}
            for part in basis.parts
        ],
        "limits": [{"detail": each.detail, "room": each.room, "ahead": each.jobs_ahead} for each in basis.bottlenecks],
        "scheduler_limits": basis.scheduler_limits,
        "budgets": [budget._asdict() for budget in basis.budgets],
    }


def _range_json(range: Range | None) -> dict[str, float | None] | None:
    return range and {"low": range.low, "high": range.high if math.isfinite(range.high) else None}


def estimate_view(answer: JobEstimate) -> Table:
    return labelled(_rows(answer))


def _rows(answer: JobEstimate) -> Iterator[tuple[str, str]]:
    basis, unit = answer.basis, answer.unit
    yield "Waiting", answer.verdict.sentence(answer.job)
    yield "Cost", _cost(answer)
    yield "Ends", _end(answer)
    if answer.left_out:
        yield "Left out", f"{some_of(answer.left_out)}, which run already or ask for something else"
    yield "Run time", _run_time(basis, answer.estimate.run_time)
    yield from (("Worker", _worker(part, unit)) for part in basis.parts)
    if any(part.on_own_nodes for part in basis.parts):
        yield "", "or the site's own nodes, which cost nothing"
    if per_hour := answer.estimate.per_hour:
        yield "Price", f"{_amounts(per_hour, unit)} an hour{_each(basis)}, with the room that stays unused"
    yield "Boot", f"{format_duration(basis.lead_time)}, if it needs a new worker"
    yield from (("Limit", _limit(each)) for each in basis.bottlenecks)
    if not basis.bottlenecks:
        yield "Ahead", "nothing: the fleet can grow to run it and the jobs before it at once"
    for name in basis.scheduler_limits:
        yield "Limit", f"the scheduler's {name} may delay it further"
    for budget in basis.budgets:
        yield "Budget", f"{budget.whose} has {format_money(budget.left, unit)} left for the {budget.period}"


def _cost(answer: JobEstimate) -> str:
    cost, tasks = answer.estimate.cost, answer.basis.tasks
    if cost is None:
        return "unknown: the flavor has no price (`policy.flavors`)"
    if math.isinf(cost.high):
        return "unknown, since its run time is not known"
    return _amounts(cost, answer.unit) + (f" for {tasks:,} waiting tasks" if tasks > 1 else "")


def _amounts(range: Range, unit: str) -> str:
    """Rounds to three digits, which is already more than an estimate has."""
    low, high = (format_money(float(f"{amount:.3g}"), unit) for amount in range)
    if low == high:
        return high
    return f"{low.removesuffix(f' {unit}')} to {high}" if range.low else f"up to {high}"


def _end(answer: JobEstimate) -> str:
    if (seconds := answer.estimate.seconds) is None:
        return "unknown: a limit leaves it no room"

    def moment(after: float) -> str:
        return f"{local_time(answer.at + after, answer.timezone):%Y-%m-%d %H:%M %Z}"

    low, high = seconds
    if low >= _FURTHEST:
        return "in more than ten years"
    if high < _FURTHEST:
        words = f"in {format_duration(low)} to {format_duration(high)}, by {moment(high)}"
    else:
        is_bounded = math.isfinite(answer.estimate.run_time.high)
        may_run_out = is_bounded and any(budget.may_stop(answer.estimate.cost) for budget in answer.basis.budgets)
        cause = "a budget may run out first" if may_run_out else "how much later is not known"
        words = f"in {format_duration(low)} at the earliest; {cause}" if low >= 1 else "at a time that is not known"
    return ", ".join(filter(None, (_assumption(answer), words)))


def _assumption(answer: JobEstimate) -> str:
    reason = answer.verdict.reason
    if reason is JobReason.HELD:
        return "if released now"
    is_modelled = reason in (JobReason.SPENDING_LIMIT, JobReason.THROTTLED) and answer.basis.bottlenecks
    return "" if reason in _FORESEEN or is_modelled else "if it were free to start now"


def _run_time(basis: Basis, seconds: Range) -> str:
    like = basis.like_runs
    if like.likeness is Likeness.NONE:
        if basis.time_limit:
            return (
                f"up to {format_duration(basis.time_limit)}{_each(basis)}, by its time limit: no like job has completed"
            )
        return "unknown: no like job has completed, and it has no time limit"
    words = f"{format_duration(seconds.low)} to {format_duration(seconds.high)}{_each(basis)}"
    if like.likeness is Likeness.MEAN_ONLY:
        return f"{words}, from the mean of like jobs, whose spread was not kept"
    runs, running = runs_in(like.completed), runs_in(like.running)
    words += f", from {runs:,} {'run' if runs == 1 else 'runs'} of this user's jobs {_IN_COMMON[like.likeness]}"
    return f"{words}, and {running:,} still running" if running else words


def _each(basis: Basis) -> str:
    return " for each task" if basis.tasks > 1 else ""


def _worker(part: NodePrice, unit: str) -> str:
    share = "all" if part.share >= 1 else f"{max(0.01, min(part.share, 0.99)):.0%}"
    words = f"{share} of {'one' if part.nodes == 1 else f'each of {part.nodes:,}'} {part.flavor}"
    if part.price is not None:
        words += f", at {format_money(part.price, unit)} an hour"
    if part.spot_price is not None:
        words += f", or {format_money(part.spot_price, unit)} on spot, where an interrupted run is paid for again"
    return words


def _limit(limit: Bottleneck) -> str:
    if not limit.room:
        return f"it has no room: {limit.detail}"
    return f"{limit.room:,} of its size at once and no more, as {limit.detail}. Running or ahead: {limit.jobs_ahead:,}"
