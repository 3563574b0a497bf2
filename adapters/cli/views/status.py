"""What `status` prints, once or as a live view."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from adapters.cli.views.budgets import budget_rows, budgets_json, limited_json, limited_rows
from adapters.cli.views.demand import WorkerTable, by_reason, waiting_jobs
from adapters.cli.views.pools import in_words, pool_rows, pools_json, workers_by_state
from adapters.cli.views.problems import problem_json
from adapters.cli.views.text import Cell, iso_time, labelled, priced, text
from adapters.storage.pool_status import PoolCondition
from adapters.storage.published_status import PublishedStatus
from controller.model.problems import Problem
from controller.model.status import FleetStatus
from controller.model.units import some_of

_COLOURS = {FleetStatus.RUNNING: "green", FleetStatus.PROTECTED: "red"}
_MAX_PROBLEMS = 10


def fleet_status_text(
    published: PublishedStatus, *, running: bool = True, zone: str = "UTC", for_operator: bool = True
) -> Text:
    """The status, with whatever makes a bare RUNNING untrue. `running` says whether a controller is."""
    status, problems = published.fleet_status, published.problems
    troubled = [pool for pool in published.pools if pool.condition is not PoolCondition.FINE]
    remarks = [published.pause.in_words(zone)] if published.paused else []
    if status is FleetStatus.RUNNING:
        if any(problem.blocks_jobs for problem in problems):
            remarks.append("but new jobs may not run")
        elif not running:
            remarks.append("but no controller starts or removes workers")
        elif troubled and published.several_pools:
            remarks.append(f"but {' and '.join(f'{pool.name} is {in_words(pool.condition)}' for pool in troubled)}")
        elif any(problem.needs_a_person for problem in problems):
            remarks.append("but it needs you" if for_operator else "but it needs an administrator")
    colour = "yellow" if remarks and status is FleetStatus.RUNNING else _COLOURS.get(status, "yellow")
    return text(", ".join([published.stop_note.appended_to(status), *remarks]), colour)


def _can_run_jobs(published: PublishedStatus) -> bool:
    blocked = published.paused or any(problem.blocks_jobs for problem in published.problems)
    return published.fleet_status is FleetStatus.RUNNING and published.any_fresh and not blocked


def problem_rows(problems: Sequence[Problem], *, for_operator: bool = True) -> Iterator[tuple[Cell, Cell]]:
    for problem in sorted(problems, key=lambda problem: not problem.needs_a_person)[:_MAX_PROBLEMS]:
        calls = for_operator and problem.needs_a_person
        yield text("Needs you", "bold red") if calls else text("Problem", "bold yellow"), str(problem)
    if len(problems) > _MAX_PROBLEMS:
        yield "", f"and {len(problems) - _MAX_PROBLEMS} more, which --json lists"


def _waiting_by_reason(published: PublishedStatus) -> dict[str, int]:
    return {reason: sum(verdict.tasks for verdict in group) for reason, group in by_reason(published.jobs).items()}


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def _cost(published: PublishedStatus) -> str:
    if published.cost_per_hour is None:
        return "unknown, since a flavor has no price"
    amounts = {
        "per hour": published.cost_per_hour,
        "today": published.spent_today,
        "this month": published.spent_this_month,
        # Release 1.0 has published only this of its budgets.
        "left in the budget": None if published.budgets else published.budget_left,
    }
    stated = (f"{priced(amount, published.unit)} {what}" for what, amount in amounts.items() if amount is not None)
    return ", ".join(stated)


@dataclass(frozen=True)
class StatusView:
    """The summary table."""

    published: PublishedStatus
    controller: Cell
    """The text of the row about the controller."""
    running: bool = True
    zone: str = "UTC"
    for_operator: bool = True
    """An ordinary user is not called for help, nor told how to set things."""
    knows_jobs: bool = True
    """A queue that has not been read must not pass for an empty one."""

    def __rich__(self) -> Table:
        published, zone, for_operator = self.published, self.zone, self.for_operator
        fleet = fleet_status_text(published, running=self.running, zone=zone, for_operator=for_operator)
        rows: list[tuple[str, Cell]] = [("Fleet", fleet), ("Controller", self.controller)]
        if published.at:
            reasons = f" ({_listed(_waiting_by_reason(published))})" if published.jobs else ""
            jobs = f"{published.running:,} running, {published.waiting:,} waiting{reasons}"
            rows += [
                ("Workers", _listed(workers_by_state(published.workers)) or "none"),
                ("Jobs", jobs if self.knows_jobs else "unknown until the scheduler has been read"),
                ("Cost", _cost(published)),
                ("Under way", some_of(published.under_way) or "nothing"),
            ]
        summary = ((text(label, "bold"), value) for label, value in rows)
        spending = *budget_rows(published, zone, for_operator=for_operator), *limited_rows(published.limited)
        problems = problem_rows(published.problems, for_operator=for_operator)
        return labelled([*summary, *pool_rows(published), *spending, *problems])


def status_json(published: PublishedStatus, *, running: bool) -> dict[str, object]:
    return {
        "fleet_status": published.fleet_status,
        "stopped_by": published.stop_note.by or None,
        "stop_reason": published.stop_note.reason or None,
        "paused": published.paused,
        "paused_by": published.pause.note.by or None,
        "pause_reason": published.pause.note.reason or None,
        "paused_until": iso_time(published.pause.until),
        "controller_running": running,
        "can_run_jobs": running and _can_run_jobs(published),
        "planned_at": iso_time(published.at or None),
        "workers": workers_by_state(published.workers),
        "running_jobs": published.running,
        "waiting_jobs": published.waiting,
        "waiting_by_reason": _waiting_by_reason(published),
        "cost_per_hour": published.cost_per_hour,
        "spent_today": published.spent_today,
        "spent_this_month": published.spent_this_month,
        "budget_left": published.budget_left,
        "unit": published.unit,
        "budgets": budgets_json(published.budgets),
        "limited": list(map(limited_json, published.limited)),
        "under_way": published.under_way,
        "pools": pools_json(published),
        "problems": list(map(problem_json, published.problems)),
    }


@dataclass(frozen=True)
class LiveView:
    """One screen for `rich.live.Live`. The summary, workers, waiting jobs and events are cut to fit."""

    summary: StatusView
    now: float
    events: Sequence[Cell] = ()
    """The latest events, oldest first."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        def lines(view: RenderableType) -> list[list[Segment]]:
            return console.render_lines(view, options.update(height=None), pad=False, new_lines=True)

        def cut(part: list[list[Segment]], most: int) -> list[list[Segment]]:
            if len(part) <= most:
                return part
            return part[: most - 1] + lines(text(f"and {len(part) - most + 1} more lines", "dim"))

        top, published = lines(self.summary), self.summary.published
        workers = lines(WorkerTable(published.nodes, self.now, pools=published.several_pools))
        jobs = lines(waiting_jobs(published.jobs))
        events = [line for event in self.events for line in lines(text(event))]
        # Workers get what the other parts leave, but at least half of the screen.
        room = max(6, console.height - len(top) - 4)
        workers = cut(workers, max(room // 2, room - len(jobs) - len(events)))
        jobs = cut(jobs, max((room - len(workers) + 1) // 2, room - len(workers) - len(events)))
        events = events[max(0, len(events) - (room - len(workers) - len(jobs))) :]
        for index, part in enumerate(filter(None, (top, workers, jobs, events))):
            if index:
                yield Segment.line()
            for line in part:
                yield from line
