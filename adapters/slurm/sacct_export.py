"""Reads finished jobs from an export: a file in which a user saved `sacct -P`, perhaps by way of a spreadsheet.

`sacct_header` finds the columns, `sacct_rows` groups lines into rows, `sacct_layout` aligns a row with the columns, and
`sacct_job` makes a job of it.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from adapters.slurm.accounting import COLUMNS
from adapters.slurm.sacct_header import Header, header_in
from adapters.slurm.sacct_job import IDS, LIMITS, BadColumn, SacctRow, finished_job, is_step
from adapters.slurm.sacct_layout import Alignment, Layout
from adapters.slurm.sacct_rows import FoundRow, RowFinder, is_filler
from controller.model.cluster import FinishedJob
from controller.model.errors import Misconfigured

MAX_TITLE_LINES = 20
REMEDY = f"Save the output of `TZ=UTC sacct -a -X -P -S now-7days -o {','.join(COLUMNS)}`."

_NEAR_LINES = 100
"""How many lines on each side of a later header are read to tell it from text."""


class BadRow(NamedTuple):
    line: int
    column: str
    cause: str


@dataclass
class Export:
    jobs: list[FinishedJob] = field(default_factory=list)
    """The jobs that ran and ended, without their steps."""
    bad_rows: list[BadRow] = field(default_factory=list)
    unfinished: int = 0
    """The number of jobs that never ran, or had not ended."""
    assumptions: list[str] = field(default_factory=list)
    """Sentences that tell the user what was assumed where the file is ambiguous."""
    tells_waits: bool = True
    """Whether the columns give both the arrival and the start of every job."""
    waits_include_holds: bool = False
    """Whether some jobs arrive at their submission, which may be long before they could have started."""


def is_sacct(text: str) -> bool:
    """Whether the text has sacct's header."""
    return _first_header(_lines(text, most=MAX_TITLE_LINES)) is not None


def parse_sacct(text: str, source: str = "The sacct output") -> Export:
    """Parses an export. Only a bad header raises an error, in which `source` names the file."""
    lines = _lines(text)
    if not (first := _first_header(lines)):
        raise Misconfigured(f"{source} has no header with a JobID column and `|` between the columns.", REMEDY)
    if missing := first[1].missing_columns():
        raise Misconfigured(f"{source} lacks {', and '.join(missing)}.", REMEDY)

    export = Export()
    for offset, header, body in _sections(lines, *first):
        part = _read(body, header, offset)
        export.jobs += part.jobs
        export.bad_rows += part.bad_rows
        export.unfinished += part.unfinished
        if part.jobs:
            export.tells_waits &= header.tells_waits
            export.waits_include_holds |= header.waits_include_holds
        lacking = header.assumptions()
        if header != first[1]:
            lacking.insert(0, f"The rows after line {offset - 1} are read by the header in that line.")
        export.assumptions = list(dict.fromkeys([*export.assumptions, *lacking, *part.assumptions]))
    return export


def _lines(text: str, most: int = 0) -> list[str]:
    # Not splitlines, which also breaks at control characters that a job's name may hold.
    return re.split(r"\r\n?|\n", text.removeprefix("\ufeff"), maxsplit=most)


def _first_header(lines: Sequence[str]) -> tuple[int, Header] | None:
    found = [(index, header) for index, line in enumerate(lines[:MAX_TITLE_LINES]) if (header := header_in(line))]
    return max(found, key=lambda each: each[1].has(*IDS), default=None)


def _sections(lines: list[str], at: int, header: Header) -> Iterator[tuple[int, Header, Sequence[str]]]:
    """Splits concatenated exports whose columns differ. Yields each one's first line number, header and lines."""
    later = {index: other for index in range(at + 1, len(lines)) if (other := _later_header(lines[index]))}
    # A header without rows, of an empty export or in a text, says nothing about any job.
    for index in [index for index in later if index + 1 in later]:
        lines[index] = ""
        del later[index]
    later = {index: other for index, other in later.items() if _has_rows(lines[index + 1 : index + _NEAR_LINES], other)}

    bounds = [at, *later, len(lines)]
    for previous, index, following in zip(bounds, later, bounds[2:], strict=False):
        before = lines[max(previous + 1, index - _NEAR_LINES) : index]
        after = lines[index + 1 : min(following, index + _NEAR_LINES)]
        if later[index] != header and not _is_text(lines[index], before, after, header, later[index]):
            yield at + 2, header, lines[at + 1 : index]
            at, header = index, later[index]
    yield at + 2, header, lines[at + 1 :]


def _later_header(line: str) -> Header | None:
    """Parses a line among the rows as a header. It must be bare names, unlike `--format=User,JobID` in a command."""
    header = header_in(line) if "jobid" in line.lower() else None
    return header if header and not header.missing_columns() and "".join(header.columns).isalnum() else None


def _has_rows(lines: Sequence[str], header: Header) -> bool:
    export = _read(lines, header)
    return bool(export.jobs or export.unfinished)


def _is_text(line: str, before: list[str], after: list[str], header: Header, other: Header) -> bool:
    """Whether a line that reads as the header `other` is really free text, such as a submit line that runs sacct.

    The reading with fewer bad rows around the line wins. A tie goes to the header: columns may have changed places.
    """
    as_text = _read([*before, line, *after], header).bad_rows
    return len(as_text) < len(_read(before, header).bad_rows) + len(_read(after, other).bad_rows)


def _read(lines: Sequence[str], header: Header, offset: int = 0) -> Export:
    """Reads the rows under one header, split in the way that finds most jobs. `offset` is the first line's number."""
    layout = Layout(header)
    exports = [_export(rows, layout, offset) for rows in _ways_to_split(lines, layout)]
    return max(exports, key=lambda export: (len(export.jobs), -len(export.bad_rows)))


def _ways_to_split(lines: Sequence[str], layout: Layout) -> list[Iterator[FoundRow | BadRow]]:
    """Returns the rows as sacct would have printed them, as a spreadsheet would have saved them, or both.

    A quotation mark is text to sacct, but syntax to a spreadsheet, and the header does not always tell which wrote it.
    """
    printed, spreadsheet = RowFinder(lines, layout).rows(), _spreadsheet_rows(lines, layout)
    delimiter = layout.header.delimiter
    if layout.header.quoted and delimiter in ("|", "\t", ";", ","):
        return [spreadsheet]
    if delimiter in ("\t", ";", ",") and any('"' in line for line in lines):
        return [spreadsheet, printed]
    return [printed]


def _spreadsheet_rows(lines: Sequence[str], layout: Layout) -> Iterator[FoundRow | BadRow]:
    """Yields CSV rows. After an error it resumes at the row's second line, since an open quote swallows the rest."""
    start = 0
    while start < len(lines):
        rest = (f"{lines[index]}\n" for index in range(start, len(lines)))
        reader = csv.reader(rest, delimiter=layout.header.delimiter, skipinitialspace=True, strict=True)
        try:
            cells = next(reader)
        except csv.Error as error:
            column = layout.header.columns[min(len(layout.cells(lines[start].partition('"')[0])), layout.width) - 1]
            yield BadRow(start, column, f"the quotation marks do not pair up ({error})")
            start += 1
        else:
            if not is_filler(cells, layout):
                yield FoundRow(start, cells)
            start += reader.line_num


def _export(rows: Iterator[FoundRow | BadRow], layout: Layout, offset: int) -> Export:
    export = Export()
    for row in rows:
        row = row._replace(line=offset + row.line)
        if isinstance(row, BadRow):
            export.bad_rows.append(row)
            continue
        try:
            _add(export, row, layout)
        except BadColumn as fault:
            export.bad_rows.append(BadRow(row.line, fault.column, fault.cause))
    return export


def _add(export: Export, found: FoundRow, layout: Layout) -> None:
    best = layout.align(found.cells)
    job, guesses = _likeliest_job(found.cells, best, layout)
    if job:
        export.jobs.append(job)
        if best.row.get("ReqMem") == "" and not job.size.mem_mib:
            export.assumptions.append("A job with an empty ReqMem needs no memory.")
    elif not is_step(best.row):
        export.unfinished += 1
    if best.has_embedded_row or found.quotes_rows:
        guesses.append("what looks like another row is read as text")
    export.assumptions += (f"In the row at line {found.line}, {guess}." for guess in guesses)


def _likeliest_job(cells: Sequence[str], best: Alignment, layout: Layout) -> tuple[FinishedJob | None, list[str]]:
    """Returns the job by the `best` alignment, and a clause for each guess that the user has to be told of.

    Raises `BadColumn` if that alignment is unusable, or if one that is as likely yields a different job.
    """
    row = best.row
    try:
        job = finished_job(row)
    except BadColumn as fault:
        raise best.mismatch or fault from None
    if best.mismatch and not job and not is_step(row):
        raise best.mismatch
    guesses = [f"{best.mismatch.column} is read though {best.mismatch.cause}"] if best.mismatch and job else []

    has_limit = True
    for column, values in best.alternatives.items():
        others = {value for value in values if not _yields(row | {column: value}, job)}
        if not others or not (runner_up := layout.runner_up(cells, best, column, others)):
            continue
        either = " or ".join(sorted(value[:40] or "empty" for value in (row[column], runner_up.row[column])))
        if runner_up.penalty > best.penalty:
            guesses.append(f"{column} can be {either}, and is read as {row[column][:40] or 'empty'}")
        elif column in LIMITS:
            guesses.append(f"{column} can be {either}, so the job has no time limit")
            has_limit = False
        else:
            raise BadColumn(column, f"it can be {either}, since the text beside it looks like columns")
    return (job if has_limit or not job else job._replace(time_limit=None)), guesses


def _yields(row: SacctRow, job: FinishedJob | None) -> bool:
    try:
        # A doubt about the account is no reason to leave a job out.
        return finished_job({**row, "Account": job.account if job else ""}) == job
    except BadColumn:
        return False
