"""What `jobs`, `flavors` and `modes` print. A table is drawn from the same records that `--json` prints."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rich.console import Group
from rich.text import Text

from adapters._shared.output import show, show_json
from adapters.cli.views.text import Cell, gib, iso_time, money, table, text
from controller.model.cluster import Job
from controller.model.reasons import JobReason
from controller.model.units import format_duration
from controller.policy import Mode, Policy
from controller.state.job_kinds import Kind
from controller.state.offerings import Offering
from controller.state.records import State

Record = dict[str, Any]
_NUMBERS = {"cpus", "gib", "gpus", "scratch", "advertised", "price", "spot", "available", "runs", "mean"}
_MAX_NAME_WIDTH = 24
_DURATIONS = {"patience", "max_wait", "idle_timeout", "warm_timeout", "launch_delay"}
_OUR_HOLD = "spending_limit: fleetkeeper holds the job, and will release it. See `why JOB`."


@dataclass(frozen=True)
class RecordList:
    records: list[Record]
    columns: Mapping[str, Callable[[Record], Cell]]
    if_empty: str = ""
    footnotes: Sequence[str] = ()

    def show(self, as_json: bool, limit: int | None = None) -> None:
        if as_json:
            show_json(self.records)
        else:
            show(self._table(limit))

    def _table(self, limit: int | None) -> Group:
        footnotes = list(map(text, self.footnotes))
        if not self.records:
            return Group(text(self.if_empty), *footnotes)
        shown = self.records[:limit]
        cells = {heading: list(map(cell, shown)) for heading, cell in self.columns.items()}
        cells = {heading: column for heading, column in cells.items() if any(column)}
        hidden = len(self.records) - len(shown)
        more = [text(f"and {hidden:,} more; --limit 0 shows all", "dim")] if hidden else []
        return Group(table(list(cells), zip(*cells.values(), strict=True), numbers=_NUMBERS), *more, *footnotes)


def _size_columns(size: Callable[[Record], Record]) -> dict[str, Callable[[Record], Cell]]:
    return {
        "cpus": lambda record: f"{size(record)['cpus']:g}",
        "gib": lambda record: gib(size(record)["mem_mib"]) if size(record)["mem_mib"] else "",
        "gpus": lambda record: str(size(record)["gpus"] or ""),
        "scratch": lambda record: gib(size(record)["tmp_mib"]) if size(record)["tmp_mib"] else "",
    }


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
        **_size_columns(lambda job: job["needs"][0]),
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


def _availability(flavor: Record) -> str:
    count = "" if flavor["available"] is None else str(flavor["available"])
    return count if flavor["allowed"] else "no price" if flavor["held_for_price"] else "denied"


def of_flavors(offerings: Sequence[Offering], *, pools: bool, unit: str) -> RecordList:
    """`pools` says whether there are several."""
    records = [
        {
            "name": offering.name,
            "pool": offering.pool,
            "market": offering.market,
            "size": offering.spec.size.amounts(),
            "ram_mib": offering.flavor.ram_mib,
            "gpu_type": offering.spec.gpu_type or None,
            "price": offering.price,
            "spot_price": offering.flavor.spot_price,
            "unit": unit,
            "available": offering.flavor.available,
            "allowed": offering.allowed,
            "held_for_price": offering.held_for_price,
        }
        for offering in offerings
    ]
    columns: dict[str, Callable[[Record], Cell]] = {
        "pool": lambda flavor: flavor["pool"] if pools else "",
        "flavor": lambda flavor: flavor["name"],
        **_size_columns(lambda flavor: flavor["size"]),
        "advertised": lambda flavor: f"{gib(flavor['ram_mib'])} GiB",
        "price": lambda flavor: money(flavor["price"]),
        "spot": lambda flavor: "" if flavor["spot_price"] is None else money(flavor["spot_price"]),
        "available": _availability,
    }
    priced = any(flavor[key] is not None for flavor in records for key in ("price", "spot_price"))
    footnotes = [f"Prices are in {unit} per hour."] if priced else []
    return RecordList(records, columns, "The provider offers no flavors.", footnotes)


def _as_typed(settings: Mapping[str, object], section: str = "") -> Iterator[str]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _as_typed(value, f"{section}{key}.")
        elif key in _DURATIONS and isinstance(value, int | float):
            yield f"{section}{key}={format_duration(value)}"
        else:
            yield f"{section}{key}={value if isinstance(value, str) else json.dumps(value)}"


def of_modes(modes: Mapping[str, Mode]) -> RecordList:
    def described(mode: Record) -> Text:
        settings = ", ".join(_as_typed(mode["settings"]))
        return text(mode["summary"]) + Text("\n") + text(settings, "dim")

    records = [
        {"name": name, "default": name == Policy().mode, "summary": mode.summary, "settings": dict(mode.settings)}
        for name, mode in modes.items()
    ]
    return RecordList(
        records, {"mode": lambda mode: mode["name"] + " (default)" * mode["default"], "what it does": described}
    )
