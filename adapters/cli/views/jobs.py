"""What `jobs` prints."""

from collections.abc import Callable, Iterator, Sequence

from rich.text import Text

from adapters.cli.views.records import Record, RecordList, size_columns
from adapters.cli.views.text import Cell, iso_time, text
from controller.model.cluster import Job
from controller.model.plan import JobVerdict
from controller.model.reasons import JobReason
from controller.model.units import format_duration
from controller.state.job_kinds import Kind
from controller.state.records import State

_Columns = dict[str, Callable[[Record], Cell]]
_MAX_NAME_WIDTH, _MIN_WIDTH = 24, 8
_GAP = 2
_OUR_HOLD = "spending_limit: fleetkeeper holds the job, and will release it. See `why JOB`."


def _shortened(name: str, width: int) -> Text:
    cell = text(name)
    cell.truncate(width, overflow="ellipsis")
    return cell


def _workers(job: Record, width: int) -> str:
    """A long name loses its beginning, which all workers share. `why` takes the rest."""
    if not job["nodes"]:
        return ""
    first, *others = job["nodes"]
    more = f" +{len(others)}" if others else ""
    room = max(_MIN_WIDTH, width - len(more))
    return f"{first if len(first) <= room else f'…{first[1 - room :]}'}{more}"


def _count(job: Record) -> str:
    parts = " + ".join(str(part["nodes"]) for part in job["needs"])
    tasks = [f"{job['tasks']} tasks"] if job["tasks"] > 1 else []
    return ", ".join(tasks + ([] if parts == "1" else [f"{parts} nodes"]))


def _state(job: Job) -> str:
    if job.nodes:
        return "running"
    return job.hold or (JobReason.SPENDING_LIMIT if job.is_held_by_us else "waiting")


def of_jobs(
    jobs: Sequence[Job], verdicts: Sequence[JobVerdict] = (), width: int = 80, limit: int | None = None
) -> RecordList:
    """The first `limit` jobs are fitted into `width` columns. A job that is newer than the `verdicts` has no reason."""
    verdict_on = {job: verdict for verdict in verdicts for job in verdict.jobs}
    records = [
        {
            "id": job.id,
            "name": job.name,
            "user": job.user,
            "state": _state(job),
            **_reason(job, verdict_on.get(job.id)),
            "note": job.note,
            "tasks": job.copies,
            "needs": [{"nodes": needs.nodes, **needs.size.amounts()} for needs in job.needs],
            "nodes": job.nodes,
            "submitted_at": iso_time(job.submitted_at or None),
            "started_at": iso_time(job.started_at or None),
            "time_limit_seconds": job.time_limit,
        }
        for job in sorted(
            jobs, key=lambda job: (not job.nodes, _state(job) not in ("running", "waiting"), -job.priority)
        )
    ]
    shown = records[:limit]
    *_, narrowest = layouts = list(_layouts())
    columns = next((each for each in layouts if _width(each, shown) <= width), narrowest)
    limited = any(job["state"] is JobReason.SPENDING_LIMIT for job in records)
    return RecordList(records, columns, "There are no jobs.", [_OUR_HOLD] if limited else [])


def _reason(job: Job, verdict: JobVerdict | None) -> Record:
    if job.nodes or not verdict:
        return {"reason": None, "detail": None}
    return {"reason": verdict.reason, "detail": verdict.sentence(job.id)}


def _layouts() -> Iterator[_Columns]:
    """Yields ever narrower tables: with shorter names, and then without the columns that say least."""
    for left_out in ((), ("scratch", "state"), ("scratch", "state", "count"), ("scratch", "state", "count", "gpus")):
        for name, worker in ((_MAX_NAME_WIDTH, 255), (16, 24), (12, 12), (_MIN_WIDTH, _MIN_WIDTH)):
            columns = _columns(name, worker)
            yield {heading: cell for heading, cell in columns.items() if heading not in left_out}


def _columns(name_width: int, worker_width: int) -> _Columns:
    """A job has a reason or a worker, never both, so they share a column."""
    return {
        "id": lambda job: job["id"],
        "name": lambda job: _shortened(job["name"], name_width),
        "user": lambda job: job["user"],
        "state": lambda job: job["state"],
        **size_columns(lambda job: job["needs"][0]),
        "count": _count,
        "worker/reason": lambda job: _workers(job, worker_width) or job["reason"] or job["state"],
    }


def _width(columns: _Columns, records: Sequence[Record]) -> int:
    widest = {name: max((text(cell(job)).cell_len for job in records), default=0) for name, cell in columns.items()}
    return sum(max(len(heading), cells) + _GAP for heading, cells in widest.items() if cells) - _GAP


def of_history(state: State) -> RecordList:
    history = state.history
    learnt = [
        *((Kind.from_key(key), times) for key, times in history.by_kind.items()),
        *((Kind("", "", name), times) for name, times in history.by_name.items()),
        *((Kind.from_key(key), times) for key, times in history.by_users_size.items()),
        *((Kind("", size, ""), times) for size, times in history.by_size.items()),
    ]
    records = [
        {
            "by": "name" if kind.name else "size",
            "key": kind.name or kind.size,
            "user": kind.user or None,
            "size": kind.size or None,
            "runs": times.count,
            "mean_seconds": times.mean,
            "last_seen": iso_time(times.last_seen),
        }
        for kind, times in sorted(learnt, key=lambda entry: (not entry[0].name, -entry[1].last_seen))
    ]
    columns: _Columns = {
        "user": lambda kind: kind["user"] or "(any)",
        "name": lambda kind: kind["key"] if kind["by"] == "name" else "(any)",
        "size": lambda kind: kind["size"] or "(any)",
        "runs": lambda kind: f"{kind['runs']:,}",
        "mean": lambda kind: format_duration(kind["mean_seconds"]),
        "last seen": lambda kind: kind["last_seen"],
    }
    return RecordList(records, columns, "No run time has been learnt yet.", list(_boot_times(state)))


def _boot_times(state: State) -> Iterator[str]:
    for name, pool in state.pools.items():
        steps = (("boot", pool.boot_seconds), ("join", pool.join_seconds))
        takes = [f"{format_duration(seconds)} to {step}" for step, seconds in steps if seconds is not None]
        worker = f"A worker of {name}" if len(state.pools) > 1 else "A worker"
        if takes:
            yield f"{worker} takes {' and '.join(takes)}."
