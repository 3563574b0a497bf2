"""What `status` prints, once or as a live view."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from adapters.cli.views.demand import WorkerTable, by_reason, waiting_jobs
from adapters.cli.views.problems import problem_json
from adapters.cli.views.text import Cell, iso_time, labelled, money, some_of, text
from adapters.storage.bulletin import Bulletin
from controller.model.phase import Phase
from controller.model.problems import Problem
from controller.model.status import FleetStatus

_COLOURS = {FleetStatus.RUNNING: "green", FleetStatus.PROTECTED: "red"}
_MOST_PROBLEMS = 10


def fleet_word(status: FleetStatus, paused: bool) -> Text:
    word = text(status, _COLOURS.get(status, "yellow"))
    return word + text(", paused until `fleetkeeper unpause`", "yellow") if paused else word


def problem_rows(problems: Sequence[Problem]) -> Iterator[tuple[Cell, Cell]]:
    for problem in sorted(problems, key=lambda problem: not problem.needs_a_person)[:_MOST_PROBLEMS]:
        label = text("Needs you", "bold red") if problem.needs_a_person else text("Problem", "bold yellow")
        yield label, str(problem)
    if len(problems) > _MOST_PROBLEMS:
        yield "", f"and {len(problems) - _MOST_PROBLEMS} more, which --json lists"


def _workers_by_state(bulletin: Bulletin) -> dict[str, int]:
    counts = Counter(row.phase for row in bulletin.workers)
    return {phase: counts[phase] for phase in Phase if counts[phase]}


def _waiting_by_reason(bulletin: Bulletin) -> dict[str, int]:
    return {reason: sum(verdict.tasks for verdict in group) for reason, group in by_reason(bulletin.jobs).items()}


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def _cost(bulletin: Bulletin) -> str:
    if bulletin.cost_per_hour is None:
        return "unknown, since a flavor has no price"
    left = "" if bulletin.budget_left is None else f", {money(bulletin.budget_left)} left in the budget"
    spent = f"{money(bulletin.spent_today)} today, {money(bulletin.spent_this_month)} this month"
    return f"{money(bulletin.cost_per_hour)} per hour, {spent}{left}"


def status_view(bulletin: Bulletin, controller: Cell) -> Table:
    """`controller` says in a few words how the controller is."""
    rows: list[tuple[str, Cell]] = [
        ("Fleet", fleet_word(bulletin.fleet_status, bulletin.paused)),
        ("Controller", controller),
    ]
    if bulletin.at:
        reasons = f" ({_listed(_waiting_by_reason(bulletin))})" if bulletin.jobs else ""
        rows += [
            ("Workers", _listed(_workers_by_state(bulletin)) or "none"),
            ("Jobs", f"{bulletin.running:,} running, {bulletin.waiting:,} waiting{reasons}"),
            ("Cost", _cost(bulletin)),
            ("Under way", some_of(bulletin.under_way) or "nothing"),
        ]
    return labelled([*((text(label, "bold"), value) for label, value in rows), *problem_rows(bulletin.problems)])


def status_json(bulletin: Bulletin, *, running: bool) -> dict[str, object]:
    return {
        "fleet_status": bulletin.fleet_status,
        "paused": bulletin.paused,
        "controller_running": running,
        "planned_at": iso_time(bulletin.at or None),
        "workers": _workers_by_state(bulletin),
        "running_jobs": bulletin.running,
        "waiting_jobs": bulletin.waiting,
        "waiting_by_reason": _waiting_by_reason(bulletin),
        "cost_per_hour": bulletin.cost_per_hour,
        "spent_today": bulletin.spent_today,
        "spent_this_month": bulletin.spent_this_month,
        "budget_left": bulletin.budget_left,
        "under_way": bulletin.under_way,
        "problems": list(map(problem_json, bulletin.problems)),
    }


@dataclass(frozen=True)
class LiveView:
    """One screen for `rich.live.Live`. `Bulletin.of` makes the bulletin from a publication."""

    bulletin: Bulletin
    now: float
    controller: Cell
    events: Sequence[Cell] = ()
    """The latest happenings, oldest first."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        def lines(view: RenderableType) -> list[list[Segment]]:
            return console.render_lines(view, options.update(height=None), pad=False, new_lines=True)

        def cut(part: list[list[Segment]], most: int) -> list[list[Segment]]:
            if len(part) <= most:
                return part
            return part[: most - 1] + lines(text(f"and {len(part) - most + 1} more lines", "dim"))

        top = lines(status_view(self.bulletin, self.controller))
        workers = lines(WorkerTable(self.bulletin.nodes, self.now))
        jobs = lines(waiting_jobs(self.bulletin.jobs))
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
