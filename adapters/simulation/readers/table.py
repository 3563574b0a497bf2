"""Parses a workload from CSV, with a job on each row."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from itertools import islice, zip_longest
from typing import NamedTuple

from adapters.simulation.readers.lines import RANGES, job_id, parse_rows, validated_jobs, within_range
from adapters.simulation.workload import WorkloadJob
from controller.model.errors import Misconfigured
from controller.model.resources import Resources

MAX_TITLE_LINES = 20
REQUIRED = ("id", "submit_s", "runtime_s", "cpus", "mem_mib")

_COLUMNS = ("id", "name", "user", "comment", "after", *RANGES)
# A number may end in .0 or .00, but not in three zeros: 1.000 and 1,000 each mean a thousand in some locale.
_NUMBER = re.compile(r"[-+]?[0-9]{1,18}([.,]00?|([.,][0-9]{1,18})?e[-+]?[0-9]{1,2})?", re.IGNORECASE)
_FOOTER = re.compile(r"(grand )?totals?:?|summe:?|sum:?|gesamt:?", re.IGNORECASE)


class _Header(NamedTuple):
    line: int
    separator: str
    columns: list[str]


def is_table(text: str) -> bool:
    return _header(text) is not None


def parse_table(text: str, source: str) -> list[WorkloadJob]:
    if not (header := _header(text)):
        raise Misconfigured(f"{source} has no header.", f"Begin it with the line {','.join(REQUIRED)}.")
    _check_columns(header, source)
    jobs = parse_rows(_rows(text, header, source), lambda cells: _job(_by_column(cells, header.columns)), source)
    return validated_jobs(jobs, source)


def _header(text: str) -> _Header | None:
    for number, line in enumerate(islice(io.StringIO(text), MAX_TITLE_LINES), 1):
        for separator in ",;\t|":
            columns = [_column(cell) for cell in line.split(separator)]
            if len({*columns} & {*REQUIRED}) >= 3:
                return _Header(number, separator, columns)
    return None


def _column(cell: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", cell.lower()))


def _check_columns(header: _Header, source: str) -> None:
    """Refuse duplicate and missing columns, and misspelt ones, which would silently be ignored like unknown ones."""
    place = f"{source}, line {header.line}"
    absent = [column for column in _COLUMNS if column not in header.columns]
    # `account` is not looked for among the misspelt ones, since a table may well have a `count` or an `amount`.
    for column in (*_COLUMNS, "account"):
        if header.columns.count(column) > 1:
            raise Misconfigured(f"{place}: the column {column} is there twice.", "Keep one.")
    for column in header.columns:
        if column not in _COLUMNS and (meant := get_close_matches(column, absent, n=1, cutoff=0.75)):
            raise Misconfigured(f"{place}: the column {column} is not known.", f"Did you mean {meant[0]}?")
    if missing := [column for column in REQUIRED if column in absent]:
        raise Misconfigured(f"{place}: the column {missing[0]} is missing.", f"Required are {', '.join(REQUIRED)}.")


def _rows(text: str, header: _Header, source: str) -> Iterator[tuple[int, list[str]]]:
    body = islice(io.StringIO(text), header.line, None)
    reader = csv.reader(body, delimiter=header.separator, skipinitialspace=True, strict=True)
    line = header.line + 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            # Two files that were joined have the header twice.
            if any(cells) and not all(_column(a) == b for a, b in zip(cells, header.columns, strict=False)):
                yield line, cells
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise Misconfigured(f"{source}, line {line}: {error}.", "Check the quotation marks.") from None


def _by_column(cells: list[str], columns: list[str]) -> dict[str, str]:
    """Map the cells to their columns. A row may omit trailing dependency cells; one that lacks more was cut off."""
    if any(cells[len(columns) :]) or not {*columns[len(cells) :]} <= {"after", "lag_s", ""}:
        raise ValueError(f"the header has {len(columns)} columns, but this row has {len(cells)}")
    return dict(zip_longest(columns, cells, fillvalue=""))


def _job(row: Mapping[str, str]) -> WorkloadJob:
    def number(column: str) -> int:
        if not (cell := row.get(column)):
            if column in REQUIRED:
                raise ValueError(f"{column} is empty")
            return RANGES[column][0]
        if not (_NUMBER.fullmatch(cell) and (value := float(cell.replace(",", "."))).is_integer()):
            raise ValueError(f"{column} is {cell[:40]!r}, but must be a whole number without a unit or separators")
        return within_range(column, int(value))

    if _FOOTER.fullmatch(row["id"]):
        raise ValueError("this is a row of totals, not a job")
    return WorkloadJob(
        id=job_id(row["id"]),
        name=row.get("name", ""),
        submit_s=number("submit_s"),
        runtime_s=number("runtime_s"),
        size=Resources(number("cpus"), number("mem_mib"), number("gpus"), number("tmp_mib")),
        time_limit_s=number("time_limit_s"),
        after=tuple(map(job_id, row.get("after", "").split())),
        lag_s=number("lag_s"),
        nodes=number("nodes"),
        user=row.get("user", ""),
        comment=row.get("comment", ""),
        account=row.get("account", ""),
    )
