"""Groups the lines of a sacct export into rows, when free text holds line breaks.

The shortest runs of lines that fill all columns are found first, so that a damaged row cannot swallow the rows after
it. The lines that are left over then go to the row whose text they continue, or else count as a damaged row.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from adapters.slurm.sacct_columns import TYPED_VALUE
from adapters.slurm.sacct_layout import Layout

MAX_QUOTED_ROWS = 10
"""The most rows that one text value may quote. More are likely to be real rows between two damaged ones."""

MAX_DAMAGED_LINES = 30
"""The most lines that count as one damaged row. More are likely to be rows of some other kind."""

# Stands in for the delimiter within a quoted row. Text decoded from UTF-8 cannot hold a lone surrogate.
_MASK = "\ud800"


class FoundRow(NamedTuple):
    line: int
    cells: list[str]
    quotes_rows: bool = False
    """Whether lines that look like rows were taken as its text."""


def is_filler(cells: Sequence[str], layout: Layout) -> bool:
    """Whether the cells are an empty row, or the header that a second run of sacct appended."""
    return not any(map(str.strip, cells)) or _is_header(cells, layout)


def _is_header(cells: Sequence[str], layout: Layout) -> bool:
    names = layout.header.columns
    return len(cells) == len(names) and all(a.strip().lower() == b.lower() for a, b in zip(cells, names, strict=True))


class RowFinder:
    """Finds the rows in the lines under one header. A row is given as the `range` of its lines."""

    def __init__(self, lines: Sequence[str], layout: Layout) -> None:
        self._lines = list(lines)
        self._layout = layout

    def rows(self) -> Iterator[FoundRow]:
        """Yields the complete and the damaged rows, without empty rows and repeated headers."""
        for row in self._with_leftovers(list(self._complete_rows())):
            cells = self._cells(row)
            if quotes_rows := len(row) > 1 and any(_MASK in cell for cell in cells):
                cells = [cell.replace(_MASK, self._layout.header.delimiter) for cell in cells]
            yield FoundRow(row.start, cells, quotes_rows)

    def _cells(self, row: range) -> list[str]:
        return self._layout.cells("\n".join(self._lines[row.start : row.stop]))

    def _line(self, index: int) -> list[str]:
        return self._layout.cells(self._lines[index])

    def _complete_rows(self) -> Iterator[range]:
        """Yields the shortest rows that fill all columns. Rows that a text value only quotes go to the real row."""
        runs: list[range] = []
        for run in self._complete_runs():
            while runs and runs[-1].stop > run.start:
                runs.pop()
            runs.append(run)
        stops = {run.start: run.stop for run in runs}
        start = 0
        while start < len(self._lines):
            if stop := self._end_of_quote(start, stops) or stops.get(start):
                yield range(start, stop)
            start = stop or start + 1

    def _complete_runs(self) -> Iterator[range]:
        """Yields the runs of lines that fill all columns. A run that overlaps an earlier one supersedes it.

        A damaged row can be completed by the first lines of the next row, with its own values taken for text. So a row
        that begins within such a run is still followed to its end.
        """
        # For each text column in which a row can go on, the latest line at which such a row begins.
        begun: dict[int, int] = {}
        for index in range(len(self._lines)):
            cells = self._line(index)
            if self._layout.is_plain(cells) or (alone := self._layout.follow(cells)).complete:
                yield range(index, index + 1)
                begun = {}
                continue
            followed = [(begun[c], self._layout.follow(cells, c)) for c in sorted(begun, key=begun.__getitem__)]
            followed.append((index, alone))
            begun = {match.text_column: at for at, match in followed if match.text_column is not None}
            if (start := max((at for at, match in followed if match.complete), default=None)) is not None:
                quotes = self._layout.align(self._cells(range(start, index + 1))).has_embedded_row
                begun = {column: at for column, at in begun.items() if quotes and at > start}
                if not self._are_two_rows(self._line(start), cells, quotes=quotes):
                    yield range(start, index + 1)

    def _are_two_rows(self, first: Sequence[str], last: Sequence[str], *, quotes: bool) -> bool:
        """Whether the first or last line of a run is rather a damaged row of its own, or a header."""
        if _is_header(first, self._layout) or _is_header(last, self._layout):
            return True
        return quotes and (max(len(first), len(last)) >= self._layout.width or self._layout.has_id(last))

    def _end_of_quote(self, first: int, stops: Mapping[int, int]) -> int | None:
        """If the row at line `first` has other rows inside its text, masks them and returns the line after it.

        `stops` maps the first line of each run that fills all columns to the line after its last.
        """
        line, stop = self._lines[first], first + 1
        has_surplus = line.count(self._layout.header.delimiter) >= self._layout.width
        if first in stops and (stops[first] > stop or not has_surplus):
            return None
        masked = [self._masked(line, at_end=True)]
        if (column := self._breaks_off_in(masked[0])) is None:
            return None
        quotes = int(masked != [line])
        while (start := stop) < len(self._lines):
            stop, complete = stops.get(start, start + 1), start in stops
            lines = [self._masked(line) for line in self._lines[start:stop]]
            masked += lines
            has_quote = lines != self._lines[start:stop]
            quotes += has_quote
            if quotes > MAX_QUOTED_ROWS or (not has_quote and (complete or self._breaks_off_in(lines[0]) is not None)):
                break
            filled, column, _ = self._layout.follow(self._layout.cells("\n".join(lines)), column)
            if filled and quotes:
                if self._layout.align(self._layout.cells("\n".join(masked))).has_embedded_row:
                    break
                self._lines[first:stop] = masked
                return stop
        return None

    def _masked(self, line: str, *, at_end: bool = False) -> str:
        """Masks the delimiters of the whole row with which a line begins or ends, so that the row is one cell."""
        cells, width, delimiter = self._layout.cells(line), self._layout.width, self._layout.header.delimiter
        start = max(0, len(cells) - width) if at_end else 0
        if self._layout.is_plain(row := cells[start : start + width]):
            cells[start : start + width] = [delimiter.join(row).replace(delimiter, _MASK)]
        return delimiter.join(cells)

    def _breaks_off_in(self, line: str) -> int | None:
        """Returns the text column in which the line ends, if the line looks like the intact start of a row."""
        cells = self._layout.cells(line)
        if len(cells) >= self._layout.width or not self._looks_like_row(cells):
            return None
        column = self._layout.follow(cells).text_column
        return None if column is None or any(map(TYPED_VALUE.search, cells[column:])) else column

    def _with_leftovers(self, rows: list[range]) -> Iterator[range]:
        """Adds each leftover line to the adjacent row whose text it belongs to, or else to a damaged row."""
        done = 0
        for place, row in enumerate(rows):
            start = self._earliest_start(row, done)
            yield from self._damaged(done, start)
            done = self._latest_stop(row, rows[place + 1].start if place + 1 < len(rows) else len(self._lines))
            yield range(start, done)
        yield from self._damaged(done, len(self._lines))

    def _earliest_start(self, row: range, limit: int) -> int:
        for goes_on in (self._may_be_text, self._is_text):
            before = takewhile(goes_on, range(row.start - 1, limit - 1, -1))
            grown = range(min((index for index in before if self._lines[index].strip()), default=row.start), row.stop)
            if grown == row or (self._layout.follow(self._cells(grown)).complete and self._can_grow(row, grown)):
                return grown.start
        return row.start

    def _latest_stop(self, row: range, limit: int) -> int:
        if row.stop == limit or (text_column := self._layout.follow(self._cells(row)).text_column) is None:
            return row.stop
        for goes_on in (self._may_be_text, self._is_text):
            stop = row.stop
            column: int | None = text_column
            for index in takewhile(goes_on, range(row.stop, limit)):
                complete, column, _ = self._layout.follow(self._line(index), column)
                stop = index + 1 if complete else stop
            if stop == row.stop or self._can_grow(row, range(row.start, stop)):
                return stop
        return row.stop

    def _can_grow(self, row: range, lines: range) -> bool:
        """Whether a row may grow to `lines`: a plain row stays unambiguous, and no typed value lands in text."""
        grown = self._layout.align(self._cells(lines))
        in_doubt = any(grown.row[name] and any(others) for name, others in grown.alternatives.items())
        if in_doubt and self._layout.is_plain(self._cells(row)):
            return False
        return not grown.has_embedded_row or all(self._is_text(index) for index in lines if index not in row)

    def _damaged(self, start: int, stop: int) -> list[range]:
        """Groups lines into damaged rows, so that each counts once. A line of another format counts by itself."""
        rows: list[range] = []
        width = self._layout.width
        filled = width
        for index in range(start, stop):
            if is_filler(cells := self._line(index), self._layout):
                continue
            begins_row = self._layout.has_id(cells) or len(cells) >= width
            is_open = filled < width and (filled > 1 or self._layout.first_text == 0)
            if is_open and not begins_row and index < rows[-1].start + MAX_DAMAGED_LINES:
                rows[-1] = range(rows[-1].start, index + 1)
                filled += len(cells) - 1
            else:
                rows.append(range(index, index + 1))
                filled = len(cells)
        return rows

    def _may_be_text(self, index: int) -> bool:
        cells = self._line(index)
        return not (self._layout.has_id(cells) or (len(cells) >= self._layout.width and is_filler(cells, self._layout)))

    def _is_text(self, index: int) -> bool:
        return self._may_be_text(index) and not self._looks_like_row(self._line(index))

    def _looks_like_row(self, cells: Sequence[str]) -> bool:
        return self._layout.has_id(cells) or (len(cells) > 1 and any(map(TYPED_VALUE.search, cells)))
