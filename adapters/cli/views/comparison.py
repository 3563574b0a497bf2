"""What `simulate` prints: the modes side by side, and the jobs and rows that were not replayed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from rich.console import Group, RenderableType

from adapters.cli.views.text import labelled, table, text
from adapters.simulation.replay import Outcome, SpotOutcome
from adapters.simulation.workload import SkippedRow, Workload
from controller.model.units import format_duration, format_money, some_of

_MAX_CAUSES = 10


def comparison_view(
    heading: str, workload: Workload, outcomes: Mapping[str, Outcome], unfit: Mapping[str, str], unit: str
) -> Group:
    columns = [list(_figures(outcome, unit)) for outcome in outcomes.values()]
    rows = [[cells[0][0], *(figure for _, figure in cells)] for cells in zip(*columns, strict=True)]
    if any(outcome.never_ran for outcome in outcomes.values()):
        rows.append(["Jobs that never ran", *(f"{len(outcome.never_ran):,}" for outcome in outcomes.values())])
    figures = table(["", *outcomes], rows, numbers=outcomes)
    remarks = map(list, (_skipped(workload.skipped), _notes(workload), _left_out(unfit), _never_ran(outcomes)))
    return Group(text(heading), "", figures, *(Group("", *parts) for parts in remarks if parts))


def _figures(outcome: Outcome, unit: str) -> Iterator[tuple[str, str]]:
    """Yields the label and the figure of each row in one mode's column."""
    pools = outcome.pools.items() if len(outcome.pools) > 1 else ()
    yield "Cost", _cost(outcome.credits, unit)
    yield from ((f"  {name}", _cost(pool.credits, unit)) for name, pool in pools)
    yield "Mean wait", format_duration(outcome.mean_wait_s)
    yield "95th-percentile wait", format_duration(outcome.p95_wait_s)
    yield "Workers started", f"{outcome.workers_started:,}"
    yield from ((f"  {name}", f"{pool.workers_started:,}") for name, pool in pools)
    yield "Playbook runs", f"{outcome.playbook_runs:,}"
    yield "CPU utilisation", f"{outcome.utilisation:.0%}"
    if spot := outcome.spot:
        yield "Worker-hours on spot", f"{spot.share:.0%}"
        yield "Interruptions", f"{spot.interruptions:,}"
        yield "Work lost", f"{spot.lost_cpu_hours:,.1f} CPU-hours"


def _cost(amount: float | None, unit: str) -> str:
    return "unknown" if amount is None else format_money(amount, unit)


def _skipped(skipped: Sequence[SkippedRow]) -> Iterator[RenderableType]:
    by_column = defaultdict(list)
    for row in skipped:
        by_column[row.column].append(row)
    if by_column:
        yield text(f"Skipped: {len(skipped):,} of the rows, by the column at fault", "bold")
        yield labelled(((column, f"{len(rows):,}", _example(rows)) for column, rows in by_column.items()), columns=3)


def _example(rows: Sequence[SkippedRow]) -> str:
    others = f"; also {some_of([row.place for row in rows[1:]])}" if len(rows) > 1 else ""
    return f"{rows[0].place}: {rows[0].cause}{others}"


def _notes(workload: Workload) -> Iterator[RenderableType]:
    if workload.unfinished:
        yield text(f"Passed over: {workload.unfinished:,} of the rows, whose jobs never ran or had not ended.")
    yield from map(text, workload.assumptions[:_MAX_CAUSES])
    if len(workload.assumptions) > _MAX_CAUSES:
        yield text("and more, which --json lists", "dim")


def _left_out(unfit: Mapping[str, str]) -> Iterator[RenderableType]:
    by_cause = defaultdict(list)
    for job, cause in unfit.items():
        by_cause[cause].append(job)
    if by_cause:
        yield text(f"Left out: {len(unfit):,} of the jobs", "bold")
        yield labelled((some_of(jobs), cause) for cause, jobs in list(by_cause.items())[:_MAX_CAUSES])
    if len(by_cause) > _MAX_CAUSES:
        yield text("and more, which --json lists", "dim")


def _never_ran(outcomes: Mapping[str, Outcome]) -> Iterator[RenderableType]:
    if rows := [(mode, some_of(outcome.never_ran, 10)) for mode, outcome in outcomes.items() if outcome.never_ran]:
        yield text("Never ran, since the policy or the quota allowed no worker for them", "bold")
        yield labelled(rows)


def comparison_json(
    workload: Workload, outcomes: Mapping[str, Outcome], unfit: Mapping[str, str], unit: str
) -> dict[str, object]:
    return {
        "jobs": len(workload.jobs),
        "skipped": [
            {"line": row.line, "id": row.job, "column": row.column, "detail": f"{row.column}: {row.cause}."}
            for row in workload.skipped
        ],
        "unfinished": workload.unfinished,
        "assumptions": list(workload.assumptions),
        "unfit": [{"id": job, "detail": f"Job {job} {cause}."} for job, cause in unfit.items()],
        "unit": unit,
        "modes": [
            {
                "mode": mode,
                "cost": outcome.credits,
                "mean_wait_seconds": outcome.mean_wait_s,
                "p95_wait_seconds": outcome.p95_wait_s,
                "launched": outcome.workers_started,
                "playbook_runs": outcome.playbook_runs,
                "utilisation": outcome.utilisation,
                "simulated_seconds": outcome.seconds,
                "never_ran": outcome.never_ran,
                **({"pools": _pools_json(outcome)} if len(outcome.pools) > 1 else {}),
                **({"spot": _spot_json(outcome.spot)} if outcome.spot else {}),
            }
            for mode, outcome in outcomes.items()
        ],
    }


def _spot_json(spot: SpotOutcome) -> dict[str, object]:
    return {"share": spot.share, "interruptions": spot.interruptions, "lost_cpu_hours": spot.lost_cpu_hours}


def _pools_json(outcome: Outcome) -> list[dict[str, object]]:
    return [
        {"name": name, "cost": pool.credits, "launched": pool.workers_started, "worker_hours": pool.worker_hours}
        for name, pool in outcome.pools.items()
    ]
