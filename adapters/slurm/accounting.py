"""Finished jobs, from sacct."""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from math import ceil

from adapters.slurm.table import Marks
from adapters.slurm.values import NOTHING, count, mib, share, span, time_limit, totals
from controller.model.cluster import FinishedJob
from controller.model.resources import Resources

COLUMNS = ("JobID", "Submit", "Eligible", "Start", "End", "TimelimitRaw", "AllocTRES", "User", "JobName", "Comment")

_ENDED = "COMPLETED,FAILED,TIMEOUT,CANCELLED,OUT_OF_MEMORY,NODE_FAIL,PREEMPTED,DEADLINE"
_JOB_ID = re.compile(r"[0-9]+(_[0-9]+|_\[.*|\+[0-9]+)?(?P<step>\.[a-z0-9+]+)?", re.IGNORECASE)
_ISO_TIME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:.*")


def command(marks: Marks, seconds_back: float) -> list[str]:
    # A time before now means the same in every time zone.
    start = f"now-{max(0, ceil(seconds_back)) + 5}seconds"
    return [
        *("sacct", "--allusers", "--allocations", "--noheader", "--noconvert", "--parsable"),
        *(f"--delimiter={marks.field}", f"--starttime={start}", "--endtime=now", f"--state={_ENDED}"),
        f"--format={','.join(COLUMNS)}",
    ]


def read_history(output: bytes, marks: Marks) -> Iterator[FinishedJob]:
    """sacct has no mark for the end of a row, and lets line breaks through, so fields are counted."""
    *fields, rest = output.decode(errors="replace").split(marks.field)
    if len(fields) % len(COLUMNS) or rest != ("\n" if fields else ""):
        raise ValueError("the output is cut off")
    keys = [column.lower() for column in COLUMNS]
    for start in range(0, len(fields), len(COLUMNS)):
        row = dict(zip(keys, fields[start : start + len(COLUMNS)], strict=True))
        if job := finished_job(row | {"jobid": row["jobid"].removeprefix("\n")}):
            yield job


def is_job_id(text: str) -> bool:
    return bool(_JOB_ID.fullmatch(text))


def finished_job(row: Mapping[str, str]) -> FinishedJob | None:
    """From sacct's columns, by their names in lower case. None for a step, or a job that has not both run and ended."""

    def first(*columns: str) -> str:
        return next((row[column] for column in columns if row.get(column, "") not in NOTHING), "")

    job_id = first("jobid", "jobidraw")
    if not (shape := _JOB_ID.fullmatch(job_id)):
        raise ValueError(f"{job_id[:40]!r} is not a job's id")
    if shape["step"] or not first("start") or first("state").upper() in ("RUNNING", "SUSPENDED"):
        return None
    # A job that was cancelled while it waited can have a start, but has had nothing.
    if not row.get("alloctres", "given") or row.get("nodelist") == "None assigned":
        return None
    started = _moment(row["start"])
    if "end" not in row:
        ended = started + (count(row["elapsedraw"]) if "elapsedraw" in row else span(row["elapsed"]))
    elif first("end"):
        ended = _moment(row["end"])
    else:
        return None
    if ended < started:
        raise ValueError("the job ends before it starts")

    total = totals(first("alloctres", "reqtres"))
    nodes = total.nodes or count(first("allocnodes", "nnodes", "reqnodes")) or 1
    cpus = total.cpus or count(first("alloccpus", "ncpus", "reqcpus"))
    if not cpus:
        return None
    memory = total.mem_mib or _requested_memory(first("reqmem"), cpus, nodes)
    return FinishedJob(
        id=job_id,
        name=row.get("jobname", ""),
        size=Resources(share(cpus, nodes), share(memory, nodes), share(total.gpus, nodes)),
        submitted_at=min(started, _moment(first("eligible", "submit"))),
        started_at=started,
        ended_at=ended,
        user=row.get("user", ""),
        comment=row.get("comment", ""),
        nodes=nodes,
        time_limit=time_limit(first("timelimitraw", "timelimit")),
    )


def _moment(text: str) -> float:
    """Seconds since the epoch, or sacct's own format. That names no zone, and is read as UTC."""
    if text.isdecimal():
        return count(text)
    try:
        if _ISO_TIME.fullmatch(text):
            moment = datetime.fromisoformat(text)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except ValueError:
        pass
    raise ValueError(f"{text[:40]!r} is not a time such as 2026-01-31T08:30:00")


def _requested_memory(text: str, cpus: int, nodes: int) -> int:
    """Over all nodes. Before 21.08, ReqMem was for each CPU (`4Gc`) or node (`4Gn`)."""
    return mib(text.rstrip("cn?")) * {"c": cpus, "n": nodes}.get(text[-1:], 1)
