"""Validation that all workload formats share. Every error names its line."""

import re
from collections.abc import Callable, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import TypeVar

from adapters.simulation.workload import WorkloadJob
from controller.model.errors import Misconfigured
from controller.model.units import DAY

_Row = TypeVar("_Row")
_Parsed = TypeVar("_Parsed")

_YEAR = 366 * DAY
_LONGEST_ID = 64

RANGES: Mapping[str, tuple[int, int]] = {
    "submit_s": (0, 3 * _YEAR),
    "runtime_s": (1, _YEAR),
    "cpus": (1, 1_000_000),
    "mem_mib": (0, 2**30),
    "gpus": (0, 10_000),
    "tmp_mib": (0, 2**32),
    "time_limit_s": (0, 100 * _YEAR),
    "lag_s": (0, _YEAR),
    "nodes": (1, 100_000),
}
"""The valid range of each column. A value outside is a mistake, such as a date for seconds or bytes for MiB."""


def within_range(column: str, value: int) -> int:
    least, most = RANGES[column]
    if not least <= value <= most:
        raise ValueError(f"{column} is {value}, but must be from {least} to {most}")
    return value


def job_id(text: str) -> str:
    """Validate and normalise a job id. A spreadsheet may write 7 as 7.0 in one column, and as 007 in another."""
    if not 0 < len(text) <= _LONGEST_ID or len(text.split()) > 1:
        raise ValueError(f"{text[:40]!r} is not an id, which is one word of at most {_LONGEST_ID} characters")
    number = re.fullmatch(r"([0-9]+)(?:\.00?)?", text)
    return str(int(number[1])) if number else text


def parse_rows(rows: Iterable[tuple[int, _Row]], parse: Callable[[_Row], _Parsed], source: str) -> dict[int, _Parsed]:
    """Parse each numbered row, and return the results by line. A `ValueError` becomes an error that names the line."""
    parsed = {}
    for line, row in rows:
        try:
            parsed[line] = parse(row)
        except ValueError as error:
            raise _error(source, line, str(error)) from None
    return parsed


def validated_jobs(by_line: Mapping[int, WorkloadJob], source: str) -> list[WorkloadJob]:
    """Return the jobs, after checking that ids are unique and that dependencies exist and form no cycle."""
    jobs = list(by_line.values())
    lines: dict[str, int] = {}
    for line, job in by_line.items():
        if job.id in lines:
            raise _error(source, line, f"the id {job.id} is also in line {lines[job.id]}")
        lines[job.id] = line
    for job in jobs:
        if unknown := next((other for other in job.after if other not in lines), None):
            raise _error(source, lines[job.id], f"job {job.id} comes after {unknown}, but no job has that id")
    try:
        TopologicalSorter({job.id: job.after for job in jobs if job.after}).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        shown = cycle if len(cycle) <= 6 else [*cycle[:4], "...", cycle[-1]]
        raise _error(source, lines[cycle[0]], f"job {cycle[0]} waits for itself: {' after '.join(shown)}") from None
    return jobs


def _error(source: str, line: int, cause: str) -> Misconfigured:
    return Misconfigured(f"{source}, line {line}: {cause}.", "Mend or delete that line.")
