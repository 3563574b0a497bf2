"""What `simulate` prints: the modes side by side, and the jobs and rows that were not replayed."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from rich.console import Group, RenderableType

from adapters.cli.views.text import labelled, money, table, text
from adapters.simulation.replay import Outcome, PoolOutcome
from adapters.simulation.workload import SkippedRow, Workload
from controller.model.units import format_duration, some_of

_MAX_CAUSES = 10
_FIGURES: Mapping[str, Callable[[Outcome], str]] = {
    "Cost": lambda outcome: money(outcome.credits),
    "Mean wait": lambda outcome: format_duration(outcome.mean_wait_s),
    "95th-percentile wait": lambda outcome: format_duration(outcome.p95_wait_s),
    "Workers started": lambda outcome: f"{outcome.workers_started:,}",
    "Playbook runs": lambda outcome: f"{outcome.playbook_runs:,}",
    "CPU utilisation": lambda outcome: f"{outcome.utilisation:.0%}",
}
_BY_POOL: Mapping[str, Callable[[PoolOutcome], str]] = {
    "Cost": lambda pool: money(pool.credits),
    "Workers started": lambda pool: f"{pool.workers_started:,}",
}


def comparison_view(
    heading: str, workload: Workload, outcomes: Mapping[str, Outcome], unfit: Mapping[str, str]
) -> Group:
    rows = list(_figures(list(outcomes.values())))
    if any(outcome.never_ran for outcome in outcomes.values()):
        rows.append(["Jobs that never ran", *(f"{len(outcome.never_ran):,}" for outcome in outcomes.values())])
    figures = table(["", *outcomes], rows, numbers=outcomes)
    remarks = map(list, (_skipped(workload.skipped), _notes(workload), _left_out(unfit), _never_ran(outcomes)))
    return Group(text(heading), "", figures, *(Group("", *parts) for parts in remarks if parts))


def _figures(outcomes: Sequence[Outcome]) -> Iterator[list[str]]:
    pools = outcomes[0].pools
    for label, figure in _FIGURES.items():
        yield [label, *map(figure, outcomes)]
        if len(pools) > 1 and (part := _BY_POOL.get(label)):
            yield from ([f"  {pool}", *(part(outcome.pools[pool]) for outcome in outcomes)] for pool in pools)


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


def comparison_json(workload: Workload, outcomes: Mapping[str, Outcome], unfit: Mapping[str, str]) -> dict[str, object]:
    return {
        "jobs": len(workload.jobs),
        "skipped": [
            {"line": row.line, "id": row.job, "column": row.column, "detail": f"{row.column}: {row.cause}."}
            for row in workload.skipped
        ],
        "unfinished": workload.unfinished,
        "assumptions": list(workload.assumptions),
        "unfit": [{"id": job, "detail": f"Job {job} {cause}."} for job, cause in unfit.items()],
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
            }
            for mode, outcome in outcomes.items()
        ],
    }


def _pools_json(outcome: Outcome) -> list[dict[str, object]]:
    return [
        {"name": name, "cost": pool.credits, "launched": pool.workers_started, "worker_hours": pool.worker_hours}
        for name, pool in outcome.pools.items()
    ]
