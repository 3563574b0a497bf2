"""What `simulate` prints: the modes beside the real waits, what they rest on, and what was not replayed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from rich.console import Group, RenderableType
from rich.table import Table

from adapters.cli.views.text import labelled, money, table, text
from adapters.replay.comparison import Comparison
from adapters.replay.times import StepTime, StepTimes, TimeSource
from adapters.simulation.limits_met import LimitMet
from adapters.simulation.replay import Outcome, SpotOutcome
from adapters.simulation.waits import WaitTimes
from adapters.simulation.workload import SkippedRow, Workload
from controller.model.reasons import JobReason
from controller.model.units import format_duration, some_of

_MAX_CAUSES = 10
_MEAN, _P95 = "Mean wait", "95th-percentile wait"


def comparison_view(heading: str, result: Comparison) -> Group:
    workload, outcomes = result.workload, result.outcomes
    remarks = (
        _limits(outcomes),
        _never_ran(outcomes),
        _times(result.times, pools=any(len(outcome.pools) > 1 for outcome in outcomes.values())),
        _skipped(workload.skipped),
        _notes(workload),
        _left_out(result.unfit),
    )
    return Group(text(heading), "", _table(result), *(Group("", *parts) for parts in map(list, remarks) if parts))


def _table(result: Comparison) -> Table:
    outcomes, real = result.outcomes.values(), result.real_waits
    # A mode's waits leave out the jobs that never ran in it, and then need real waits of their own to compare with.
    own_real = real is not None and any(outcome.never_ran for outcome in outcomes)
    columns = [list(_figures(outcome, result.unit, own_real=own_real)) for outcome in outcomes]
    rows = [[cells[0][0], *(figure for _, figure in cells)] for cells in zip(*columns, strict=True)]
    if any(outcome.limits_met for outcome in outcomes):
        held = ({job for limit in outcome.limits_met for job in limit.jobs} for outcome in outcomes)
        rows.append(["Jobs held by a limit", *(f"{len(jobs):,}" for jobs in held)])
    if any(outcome.never_ran for outcome in outcomes):
        rows.append(["Jobs that never ran", *(f"{len(outcome.never_ran):,}" for outcome in outcomes)])
    headings = list(result.outcomes)
    if real:
        figures = {_MEAN: format_duration(real.mean_s), _P95: format_duration(real.p95_s)}
        headings, rows = ["real", *headings], [[label, figures.get(label, ""), *cells] for label, *cells in rows]
    return table(["", *headings], rows, numbers=headings)


def _figures(outcome: Outcome, unit: str, *, own_real: bool) -> Iterator[tuple[str, str]]:
    """Yields the label and the figure of each row in one mode's column."""
    pools, real = outcome.pools.items() if len(outcome.pools) > 1 else (), outcome.real_waits or WaitTimes(0, 0)
    yield f"Cost in {unit}", money(outcome.credits)
    yield from ((f"  {name}", money(pool.credits)) for name, pool in pools)
    for label, seconds, real_seconds in zip(
        (_MEAN, _P95), (outcome.mean_wait_s, outcome.p95_wait_s), real, strict=True
    ):
        yield label, format_duration(seconds)
        if own_real:
            yield "  real, same jobs", format_duration(real_seconds)
    yield "Workers started", f"{outcome.workers_started:,}"
    yield from ((f"  {name}", f"{pool.workers_started:,}") for name, pool in pools)
    yield "Playbook runs", f"{outcome.playbook_runs:,}"
    yield "CPU utilisation", f"{outcome.utilisation:.0%}"
    if spot := outcome.spot:
        yield "Worker-hours on spot", f"{spot.share:.0%}"
        yield "Interruptions", f"{spot.interruptions:,}"
        yield "CPU-hours lost", f"{spot.lost_cpu_hours:,.1f}"


def _limits(outcomes: Mapping[str, Outcome]) -> Iterator[RenderableType]:
    if rows := [(mode, _held_by(limit)) for mode, outcome in outcomes.items() for limit in outcome.limits_met]:
        yield text("Limits shaped these results, so they are not the mode's alone", "bold")
        yield labelled(rows)


def _held_by(limit: LimitMet) -> str:
    name = limit.setting or ("the cloud's quota" if limit.reason is JobReason.QUOTA else "a limit")
    jobs = f"{len(limit.jobs):,} job{'s' * (len(limit.jobs) != 1)}"
    return f"{name} held back {jobs}, over {format_duration(limit.seconds)}"


def _times(times: StepTimes, *, pools: bool) -> Iterator[RenderableType]:
    def in_words(step: StepTime) -> str:
        source = {
            TimeSource.FLAG: f"from {step.flag}",
            TimeSource.LEARNT: "learnt by the controller" + f" in {step.pool}, the slowest pool" * pools,
            TimeSource.DEFAULT: f"the default; {step.flag} sets it",
        }
        return f"{format_duration(step.seconds)}, {source[step.source]}"

    steps = {"Boot time": times.boot, "Playbook time": times.playbook}
    yield labelled((label, in_words(step)) for label, step in steps.items() if step)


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
        yield text("These jobs never ran, since the policy or the quota allowed no worker for them", "bold")
        yield labelled(rows)


def comparison_json(result: Comparison) -> dict[str, object]:
    workload = result.workload
    return {
        "jobs": len(workload.jobs),
        "skipped": [
            {"line": row.line, "id": row.job, "column": row.column, "detail": f"{row.column}: {row.cause}."}
            for row in workload.skipped
        ],
        "unfinished": workload.unfinished,
        "assumptions": list(workload.assumptions),
        "unfit": [{"id": job, "detail": f"Job {job} {cause}."} for job, cause in result.unfit.items()],
        "unit": result.unit,
        "boot_time": _time_json(result.times.boot),
        "playbook_time": result.times.playbook and _time_json(result.times.playbook),
        "real": _waits_json(result.real_waits),
        "modes": [
            {
                "mode": mode,
                "cost": outcome.credits,
                "mean_wait_seconds": outcome.mean_wait_s,
                "p95_wait_seconds": outcome.p95_wait_s,
                "real": _waits_json(outcome.real_waits),
                "limits": [_limit_json(limit) for limit in outcome.limits_met],
                "launched": outcome.workers_started,
                "playbook_runs": outcome.playbook_runs,
                "utilisation": outcome.utilisation,
                "simulated_seconds": outcome.seconds,
                "never_ran": outcome.never_ran,
                **({"pools": _pools_json(outcome)} if len(outcome.pools) > 1 else {}),
                **({"spot": _spot_json(outcome.spot)} if outcome.spot else {}),
            }
            for mode, outcome in result.outcomes.items()
        ],
    }


def _time_json(step: StepTime) -> dict[str, object]:
    return {"seconds": step.seconds, "source": step.source, "pool": step.pool}


def _waits_json(waits: WaitTimes | None) -> dict[str, object] | None:
    return waits and {"mean_wait_seconds": waits.mean_s, "p95_wait_seconds": waits.p95_s}


def _limit_json(limit: LimitMet) -> dict[str, object]:
    return {"reason": limit.reason, "setting": limit.setting or None, "jobs": len(limit.jobs), "seconds": limit.seconds}


def _spot_json(spot: SpotOutcome) -> dict[str, object]:
    return {"share": spot.share, "interruptions": spot.interruptions, "lost_cpu_hours": spot.lost_cpu_hours}


def _pools_json(outcome: Outcome) -> list[dict[str, object]]:
    return [
        {"name": name, "cost": pool.credits, "launched": pool.workers_started, "worker_hours": pool.worker_hours}
        for name, pool in outcome.pools.items()
    ]
