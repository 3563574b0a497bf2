"""Finished jobs from a file in which a user saved the output of `sacct -P`, perhaps by way of a spreadsheet."""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

from adapters.slurm.accounting import COLUMNS, finished_job, is_job_id
from controller.errors import Misconfigured
from controller.model.cluster import FinishedJob

MAX_TITLE_LINES = 20

_REMEDY = f"Save the output of `sacct -a -X -P -S now-7days -o {','.join(COLUMNS)}`."
_FREE_TEXT = ("jobname", "comment")
_REQUIRED = {
    "Submit": {"submit", "eligible"},
    "Start": {"start"},
    "End": {"end", "elapsed", "elapsedraw"},
    "AllocTRES": {"alloctres", "reqtres", "alloccpus", "ncpus", "reqcpus"},
}


class _Header(NamedTuple):
    line: int
    separator: str
    columns: list[str]


def is_sacct(text: str) -> bool:
    """Whether the text has sacct's header, with a JobID column."""
    return _header(_lines(text)) is not None


def parse_sacct(text: str, source: str = "The sacct output") -> list[FinishedJob]:
    """The jobs that ran and ended, without their steps. `source` names the file in errors."""
    lines = _lines(text)
    if not (header := _header(lines)):
        raise Misconfigured(f"{source} has no header with a JobID column and `|` between the columns.", _REMEDY)
    if missing := [name for name, spellings in _REQUIRED.items() if spellings.isdisjoint(header.columns)]:
        raise Misconfigured(f"{source} lacks the column {' and the column '.join(missing)}.", _REMEDY)

    jobs, number = [], header.line
    as_printed = header.separator == "|" and '"' not in lines[header.line - 1]
    records = _sacct_records if as_printed else _spreadsheet_records
    try:
        for number, cells in records(lines, header):  # noqa: B007
            if (row := _row(cells, header)) and (job := finished_job(row)):
                jobs.append(job)
    except ValueError as error:
        raise Misconfigured(f"{source}, line {number}: {error}.", "Mend or delete that line.") from None
    except csv.Error as error:
        raise Misconfigured(f"{source}, after line {number}: {error}.", "Check the quotation marks.") from None
    return jobs


def _lines(text: str) -> list[str]:
    # Not splitlines, which also breaks at control characters that a job's name may hold.
    return re.split(r"\r\n?|\n", text.removeprefix("\ufeff"))


def _header(lines: list[str]) -> _Header | None:
    for number, line in enumerate(lines[:MAX_TITLE_LINES], 1):
        for separator in "|\t;,":
            columns = [cell.strip().strip('"').strip().lower() for cell in line.split(separator)]
            if len(columns) > 1 and {"jobid", "jobidraw"} & set(columns):
                return _Header(number, separator, columns)
    return None


def _sacct_records(lines: list[str], header: _Header) -> Iterator[tuple[int, list[str]]]:
    """sacct quotes nothing, so a `|` or a line break in a name or comment has to be put back."""
    columns = header.columns
    free = [index for index, column in enumerate(columns) if column in _FREE_TEXT]
    id_column = columns.index("jobid" if "jobid" in columns else "jobidraw")

    def continues(width: int, line: list[str]) -> bool:
        """Whether the line is the rest of a row that has so many cells so far."""
        if not free or width <= free[0] or (len(line) > id_column and is_job_id(line[id_column].strip())):
            return False
        return width < len(columns) or (free[-1] == len(columns) - 1 and len(line) < len(columns))

    records: list[tuple[int, list[str]]] = []
    width = 0
    for number, line in enumerate(lines[header.line :], header.line + 1):
        cells = line.split("|")
        if continues(width, cells):
            records[-1][1].append(line)
            width += len(cells) - 1
        else:
            records.append((number, [line]))
            width = len(cells)
    for number, parts in records:
        cells = "\n".join(parts).split("|")
        if free and (surplus := len(cells) - len(columns)) > 0:
            cells[free[0] : free[0] + surplus + 1] = ["|".join(cells[free[0] : free[0] + surplus + 1])]
        yield number, cells


def _spreadsheet_records(lines: list[str], header: _Header) -> Iterator[tuple[int, list[str]]]:
    body = (f"{line}\n" for line in lines[header.line :])
    reader = csv.reader(body, delimiter=header.separator, skipinitialspace=True, strict=True)
    for cells in reader:
        yield header.line + reader.line_num, cells


def _row(cells: list[str], header: _Header) -> dict[str, str]:
    """Empty for a blank line, and for the header that a second run of sacct appended."""
    cells = [cell.strip() for cell in cells]
    if not any(cells) or [cell.lower() for cell in cells] == header.columns:
        return {}
    if len(cells) != len(header.columns):
        raise ValueError(f"there are {len(cells)} columns, but the header has {len(header.columns)}")
    return dict(zip(header.columns, cells, strict=True))
