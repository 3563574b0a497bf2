"""What `jobs` prints."""

from collections.abc import Callable, Iterator, Sequence

from rich.text import Text

from adapters.cli.views.records import Record, RecordList, size_columns
from adapters.cli.views.text import Cell, iso_time, text
from controller.model.cluster import Job
from controller.model.reasons import JobReason
from controller.model.units import format_duration
from controller.state.job_kinds import Kind
from controller.state.records import State

_MAX_NAME_WIDTH = 24
_OUR_HOLD = "spending_limit: fleetkeeper holds the job, and will release it. See `why JOB`."


def _shortened(name: str) -> Text:
    cell = text(name)
    cell.truncate(_MAX_NAME_WIDTH, overflow="ellipsis")
    return cell


def _times(job: Record) -> str:
    parts = " + ".join(str(part["nodes"]) for part in job["needs"])
    tasks = [f"{job['tasks']} tasks"] if job["tasks"] > 1 else []
    return ", ".join(tasks + ([] if parts == "1" else [f"{parts} nodes"]))


def _state(job: Job) -> str:
    if job.nodes:
        return "running"
    return job.hold or (JobReason.SPENDING_LIMIT if job.is_held_by_us else "waiting")


def of_jobs(jobs: Sequence[Job]) -> RecordList:
    records = [
        {
            "id": job.id,
            "name": job.name,
            "user": job.user,
            "state": _state(job),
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
    columns: dict[str, Callable[[Record], Cell]] = {
        "id": lambda job: job["id"],
        "name": lambda job: _shortened(job["name"]),
        "user": lambda job: job["user"],
        "state": lambda job: job["state"],
        **size_columns(lambda job: job["needs"][0]),
        "times": _times,
    }
    limited = any(job["state"] is JobReason.SPENDING_LIMIT for job in records)
    return RecordList(records, columns, "There are no jobs.", [_OUR_HOLD] if limited else [])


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
    columns: dict[str, Callable[[Record], Cell]] = {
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
