"""Finished jobs from a file in which a user saved the output of `sacct -P`, perhaps by way of a spreadsheet."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from adapters.slurm.accounting import COLUMNS
from adapters.slurm.sacct_header import Header, header_in
from adapters.slurm.sacct_job import ARRIVALS, CPUS, ELAPSED, NODES, TRES, WAITS, BadColumn, is_step
from adapters.slurm.sacct_layout import Layout
from adapters.slurm.sacct_reading import read_row
from adapters.slurm.sacct_rows import FoundRow, RowFinder, is_filler
from controller.model.cluster import FinishedJob
from controller.model.errors import Misconfigured

MAX_TITLE_LINES = 20
REMEDY = f"Save the output of `TZ=UTC sacct -a -X -P -S now-7days -o {','.join(COLUMNS)}`."

_NEAR_LINES = 100
"""How many lines on each side of a later header are read to tell it from text."""

_ASSUMPTIONS = {
    (*ARRIVALS, *WAITS): "There is no Submit or Eligible column, so each job is submitted when it really started.",
    (*TRES, "ReqMem"): "There is no AllocTRES, ReqTRES or ReqMem column, so no job needs memory.",
    TRES: "There is no AllocTRES or ReqTRES column, so no job needs a GPU.",
    (*TRES, *NODES): "There is no AllocTRES, NNodes or NodeList column, so each job runs on one node.",
    ("End", "State"): "There is no End or State column, so jobs that were still running count as ended.",
}


class BadRow(NamedTuple):
    line: int
    column: str
    cause: str


@dataclass
class Export:
    jobs: list[FinishedJob] = field(default_factory=list)
    """Those that ran and ended, without their steps."""
    bad_rows: list[BadRow] = field(default_factory=list)
    unfinished: int = 0
    """The rows of jobs that never ran, or had not ended."""
    assumptions: list[str] = field(default_factory=list)
    """Sentences on what the file left open."""


_Reader = Callable[[Sequence[str], Layout], Iterator[FoundRow | BadRow]]


def is_sacct(text: str) -> bool:
    """Whether the text has sacct's header."""
    return _first_header(_lines(text, most=MAX_TITLE_LINES)) is not None


def parse_sacct(text: str, source: str = "The sacct output") -> Export:
    """`source` names the file in errors, which are raised only for its header."""
    lines = _lines(text)
    if not (first := _first_header(lines)):
        raise Misconfigured(f"{source} has no header with a JobID column and `|` between the columns.", REMEDY)
    if missing := _missing(first[1]):
        raise Misconfigured(f"{source} lacks {', and '.join(missing)}.", REMEDY)

    export = Export()
    for offset, header, body in _sections(lines, *first):
        part = _read(body, header, offset)
        export.jobs += part.jobs
        export.bad_rows += part.bad_rows
        export.unfinished += part.unfinished
        lacking = [sentence for columns, sentence in _ASSUMPTIONS.items() if {*columns}.isdisjoint(header.columns)]
        if header != first[1]:
            lacking.insert(0, f"The rows after line {offset - 1} are read by the header in that line.")
        export.assumptions = list(dict.fromkeys([*export.assumptions, *lacking, *part.assumptions]))
    return export


def _lines(text: str, most: int = 0) -> list[str]:
    # Not splitlines, which also breaks at control characters that a job's name may hold.
    return re.split(r"\r\n?|\n", text.removeprefix("\ufeff"), maxsplit=most)


def _first_header(lines: Sequence[str]) -> tuple[int, Header] | None:
    found = [(index, header) for index, line in enumerate(lines[:MAX_TITLE_LINES]) if (header := header_in(line))]
    return max(found, key=lambda each: each[1].has_id, default=None)


def _missing(header: Header) -> list[str]:
    def has(*columns: str) -> bool:
        return any(column in header.columns for column in columns)

    needs = {
        "the column JobID, which tells jobs from their steps": header.has_id,
        "a column for when jobs came (Submit, Eligible or Start)": has(*ARRIVALS, "Start", "End"),
        "columns for how long jobs ran (Elapsed, or Start and End)": has(*ELAPSED) or (has("Start") and has("End")),
        "a column for the jobs' CPUs (AllocTRES, ReqTRES or NCPUS)": has(*TRES, *CPUS),
    }
    return [what for what, present in needs.items() if not present]


def _sections(lines: list[str], at: int, header: Header) -> Iterator[tuple[int, Header, Sequence[str]]]:
    """Exports that were joined can differ in their columns. Each comes with the number of the line after its header."""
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
    """Among rows, only a line of bare names can be a header. `--format=User,JobID,...` is a piece of a command."""
    header = header_in(line) if "jobid" in line.lower() else None
    return header if header and not _missing(header) and "".join(header.columns).isalnum() else None


def _has_rows(lines: Sequence[str], header: Header) -> bool:
    export = _read(lines, header)
    return bool(export.jobs or export.unfinished)


def _is_text(line: str, before: list[str], after: list[str], header: Header, other: Header) -> bool:
    """Whether a line that reads as the header `other` is rather part of a text, such as a submit line that runs sacct.

    It is if that leaves fewer bad rows around it. A tie goes to the header, since columns may have changed places.
    """
    as_text = _read([*before, line, *after], header).bad_rows
    return len(as_text) < len(_read(before, header).bad_rows) + len(_read(after, other).bad_rows)


def _read(lines: Sequence[str], header: Header, offset: int = 0) -> Export:
    """The rows under one header, by the reader that finds most jobs. `offset` is the number of the first line."""
    layout = Layout(header)
    exports = [_export(reader(lines, layout), layout, offset) for reader in _readers(header, lines)]
    return max(exports, key=lambda export: (len(export.jobs), -len(export.bad_rows)))


def _readers(header: Header, lines: Sequence[str]) -> list[_Reader]:
    """A quotation mark is text to sacct, but syntax to a spreadsheet. The header does not always tell who wrote it."""
    if header.delimiter not in ("|", "\t", ";", ","):
        return [_printed_rows]
    if header.quoted:
        return [_spreadsheet_rows]
    if header.delimiter != "|" and any('"' in line for line in lines):
        return [_spreadsheet_rows, _printed_rows]
    return [_printed_rows]


def _printed_rows(lines: Sequence[str], layout: Layout) -> Iterator[FoundRow]:
    return RowFinder(lines, layout).rows()


def _spreadsheet_rows(lines: Sequence[str], layout: Layout) -> Iterator[FoundRow | BadRow]:
    """After a fault it goes on with the row's second line, since a quotation mark that is left open takes in all."""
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
        line = offset + row.line
        if isinstance(row, BadRow):
            export.bad_rows.append(row._replace(line=line))
            continue
        try:
            _add(export, row._replace(line=line), layout)
        except BadColumn as fault:
            export.bad_rows.append(BadRow(line, fault.column, fault.cause))
    return export


def _add(export: Export, found: FoundRow, layout: Layout) -> None:
    row, job, quotes, guesses = read_row(found.cells, layout)
    if job:
        export.jobs.append(job)
        if row.get("ReqMem") == "" and not job.size.mem_mib:
            export.assumptions.append("A job with an empty ReqMem needs no memory.")
    elif not is_step(row):
        export.unfinished += 1
    if quotes or found.quotes_rows:
        guesses.append("what looks like another row is read as text")
    export.assumptions += (f"In the row at line {found.line}, {guess}." for guess in guesses)
