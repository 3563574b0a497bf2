"""Turns one row of sacct into a `FinishedJob`, from whichever columns the row has."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import TypeVar

from adapters.slurm import hostlist
from adapters.slurm.values import NOTHING, Tres, ceil_div, count, mib, require_match, span, time_limit, totals
from controller.model.cluster import FinishedJob
from controller.model.resources import Resources
from controller.model.units import HOUR

T = TypeVar("T")

SacctRow = Mapping[str, str]
"""A row's values by column name, in sacct's spelling."""

# Each tuple lists the columns that tell the same thing, the preferred one first.
IDS = ("JobID", "JobIDRaw")
ARRIVALS = ("Eligible", "Submit")
WAITS = ("Planned", "Reserved")
ELAPSED = ("ElapsedRaw", "Elapsed")
TRES = ("AllocTRES", "ReqTRES")
CPUS = ("AllocCPUS", "NCPUS", "ReqCPUS")
NODES = ("AllocNodes", "NNodes", "NodeList", "ReqNodes")
LIMITS = ("TimelimitRaw", "Timelimit")

KEY_COLUMNS = frozenset({*IDS, *ARRIVALS, *WAITS, *ELAPSED, *TRES, *CPUS, *NODES, *LIMITS, "Start", "End", "ReqMem"})
"""The columns that a job's id, times and size come from."""

JOB_ID = re.compile(r"[0-9]+(?:_[0-9]+|_\[.*|\+[0-9]+)?(\.[a-z0-9+]+)?", re.IGNORECASE)

_ISO_TIME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:.*")
_ROUNDED_AWAY = re.compile(r"(?:^|\bmem=)(0\.0[0-9][TP])")
_NOT_ENDED = ("PENDING", "RUNNING", "SUSPENDED")
_RAN = ("COMPLETED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY")


class BadColumn(ValueError):
    def __init__(self, column: str, cause: str) -> None:
        super().__init__(f"{column}: {cause}")
        self.column = column
        self.cause = cause


def is_step(row: SacctRow) -> bool:
    pattern = JOB_ID.fullmatch(row.get("JobID") or row.get("JobIDRaw", ""))
    return bool(pattern and pattern[1])


def finished_job(row: SacctRow) -> FinishedJob | None:
    """Returns the row's job, or None for a step or a job that has not run and ended. Raises `BadColumn` if unusable."""
    job_id = _required(row, IDS, lambda text: require_match(JOB_ID, text, "a job's id")[0])
    if is_step(row) or _state(row) in _NOT_ENDED or not (run := _run_period(row)) or _never_ran(row, run[1] - run[0]):
        return None
    started, ended = run
    total = _first(row, TRES, _totals) or Tres()
    if (cpus := total.cpus or _first(row, CPUS, _number)) is None:
        raise BadColumn(next(column for column in (*TRES, *CPUS) if column in row), "it names no CPUs")
    if not cpus:
        return None
    nodes = total.nodes or _nodes(row)
    memory = total.mem_mib or _first(row, ("ReqMem",), lambda text: _requested_memory(text, cpus, nodes)) or 0
    return FinishedJob(
        id=job_id,
        name=row.get("JobName", ""),
        size=Resources(ceil_div(cpus, nodes), ceil_div(memory, nodes), ceil_div(total.gpus, nodes)),
        submitted_at=min(started, _arrival(row, started)),
        started_at=started,
        ended_at=ended,
        user=row.get("User", ""),
        comment=row.get("Comment", ""),
        nodes=nodes,
        time_limit=_first(row, LIMITS, time_limit),
        completed=_state(row) in ("COMPLETED", ""),
        account=row.get("Account", ""),
    )


def _first(row: SacctRow, columns: tuple[str, ...], parse: Callable[[str], T]) -> T | None:
    """Returns the parsed value of the first of the columns that is not empty."""
    for column in columns:
        if (text := row.get(column, "")) not in NOTHING:
            try:
                return parse(text)
            except ValueError as error:
                raise BadColumn(column, str(error)) from None
    return None


def _required(row: SacctRow, columns: tuple[str, ...], parse: Callable[[str], T]) -> T:
    if (value := _first(row, columns, parse)) is None:
        raise BadColumn(next(column for column in columns if column in row), "it has no value")
    return value


def _state(row: SacctRow) -> str:
    return row.get("State", "").partition(" ")[0].upper()


def _run_period(row: SacctRow) -> tuple[float, float] | None:
    """Returns the job's start and end. Without Start and End columns, it is taken to have started on arrival."""
    if any(row.get(column) and row[column] in NOTHING for column in ("Start", "End")):
        return None
    if "End" not in row:
        started = _required(row, ("Start",) if "Start" in row else ARRIVALS, _timestamp)
        return started, started + _required(row, ELAPSED, _seconds)
    ended = _required(row, ("End",), _timestamp)
    if "Start" not in row:
        return ended - _required(row, ELAPSED, _seconds), ended
    started = _required(row, ("Start",), _timestamp)
    # Local times are an hour off across a change of daylight saving time, and Elapsed is not.
    with suppress(BadColumn):
        if (elapsed := _first(row, ELAPSED, _seconds)) is not None and abs(ended - started - elapsed) == HOUR:
            return started, started + elapsed
    if ended < started:
        raise BadColumn("End", "the job ends before it starts")
    return started, ended


def _never_ran(row: SacctRow, seconds: float) -> bool:
    """Whether the job was cancelled while pending. Such a row can still show a start, an end and a size."""
    if row.get("NodeList") == "None assigned":
        return True
    if seconds and (row.get("NodeList") or _state(row) in _RAN):
        return False
    if "AllocTRES" in row:
        return not row["AllocTRES"]
    if seconds or "NodeList" in row or _state(row) in _RAN:
        return False
    if "AllocNodes" in row:
        return row["AllocNodes"] == "0"
    return _state(row) == "CANCELLED" or "Start" not in row


def _arrival(row: SacctRow, started: float) -> float:
    if any(column in row for column in ARRIVALS):
        return _required(row, ARRIVALS, _timestamp)
    return started - (_first(row, WAITS, span) or 0)


def _nodes(row: SacctRow) -> int:
    if nodes := _first(row, ("AllocNodes", "NNodes"), _number):
        return nodes
    listed = _first(row, ("NodeList",), hostlist.expand)
    return len(listed) if listed else _first(row, ("ReqNodes",), _number) or 1


def _timestamp(text: str) -> float:
    """Parses seconds since the epoch, or sacct's ISO format, which names no time zone and is read as UTC."""
    if text.isdecimal():
        return count(text)
    with suppress(ValueError):
        if _ISO_TIME.fullmatch(text):
            moment = datetime.fromisoformat(text)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    raise ValueError(f"{text[:40]!r} is not a time such as 2026-01-31T08:30:00")


def _seconds(text: str) -> int:
    return count(text) if text.isdecimal() else span(text)


def _number(text: str) -> int:
    """Parses a count of nodes or CPUs. sacct prints 1024 as `1K`, and under --units it prints 1 as `0.00G`."""
    if re.fullmatch(r"0\.[0-9]+[KMGTP]", text):
        raise ValueError(f"--units has rounded the number to {text}")
    if re.fullmatch(r"[0-9]{1,6}(\.50)?K", text):
        return int(float(text[:-1]) * 1024)
    return count(text)


@lru_cache(maxsize=1024)
def _totals(text: str) -> Tres:
    _require_precision(text)
    return totals(text)


def _requested_memory(text: str, cpus: int, nodes: int) -> int:
    """Returns ReqMem in MiB over all nodes. Before 21.08, it was per CPU (`4Gc`) or per node (`4Gn`)."""
    _require_precision(text)
    return mib(text.rstrip("cn?")) * {"c": cpus, "n": nodes}.get(text[-1:], 1)


def _require_precision(text: str) -> None:
    """Rejects a memory size that --units has rounded away: under --units=T, a job of 4 GiB shows `0.00T`."""
    if rounded := _ROUNDED_AWAY.search(text):
        raise ValueError(f"--units has rounded the memory to {rounded[1]}")
