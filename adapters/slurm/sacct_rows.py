"""Groups the lines of a sacct export into rows, when free text holds line breaks.

The shortest runs of lines that fill all columns are found first, so that a damaged row cannot swallow the rows after
it. The lines that are left over then go to the row whose text they continue, or else count as a damaged row.
"""

from collections.abc import Iterator, Sequence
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


class _Lines(NamedTuple):
    start: int
    stop: int
    complete: bool
    """Whether the lines fill all columns."""


def is_filler(cells: Sequence[str], layout: Layout) -> bool:
    """Whether the cells are an empty row, or the header that a second run of sacct appended."""
    return not any(map(str.strip, cells)) or _is_header(cells, layout)


def _is_header(cells: Sequence[str], layout: Layout) -> bool:
    names = layout.header.columns
    return len(cells) == len(names) and all(a.strip().lower() == b.lower() for a, b in zip(cells, names, strict=True))


class RowFinder:
    def __init__(self, lines: Sequence[str], layout: Layout) -> None:
        self._lines = list(lines)
        self._layout = layout

    def rows(self) -> Iterator[FoundRow]:
        """Yields the complete and the damaged rows, without empty rows and repeated headers."""
        for start, stop, _ in self._with_leftovers(list(self._with_quoted_rows(list(self._shortest())))):
            cells = self._cells(start, stop)
            if quotes_rows := stop > start + 1 and any(_MASK in cell for cell in cells):
                cells = [cell.replace(_MASK, self._layout.header.delimiter) for cell in cells]
            yield FoundRow(start, cells, quotes_rows)

    def _cells(self, start: int, stop: int) -> list[str]:
        return self._layout.cells("\n".join(self._lines[start:stop]))

    def _line(self, index: int) -> list[str]:
        return self._layout.cells(self._lines[index])

    def _shortest(self) -> Iterator[_Lines]:
        """Yields the shortest complete rows, and each line between them as an incomplete row."""
        rows: list[_Lines] = []
        for row in self._complete_runs():
            while rows and rows[-1].stop > row.start:
                rows.pop()
            rows.append(row)
        done = 0
        for row in rows:
            yield from (_Lines(line, line + 1, complete=False) for line in range(done, row.start))
            yield row
            done = row.stop
        yield from (_Lines(line, line + 1, complete=False) for line in range(done, len(self._lines)))

    def _complete_runs(self) -> Iterator[_Lines]:
        """Yields the runs of lines that fill all columns. A run that overlaps an earlier one supersedes it.

        A damaged row can be completed by the first lines of the next row, with its own values taken for text. So a row
        that begins within such a run is still followed to its end.
        """
        # For each text column in which a row can go on, the latest line at which such a row begins.
        begun: dict[int, int] = {}
        for index in range(len(self._lines)):
            cells = self._line(index)
            if self._layout.is_plain(cells) or (alone := self._layout.follow(cells)).complete:
                yield _Lines(index, index + 1, complete=True)
                begun = {}
                continue
            followed = [(begun[c], self._layout.follow(cells, c)) for c in sorted(begun, key=begun.__getitem__)]
            followed.append((index, alone))
            begun = {match.text_column: at for at, match in followed if match.text_column is not None}
            if (start := max((at for at, match in followed if match.complete), default=None)) is not None:
                quotes = self._layout.align(self._cells(start, index + 1)).quotes
                begun = {column: at for column, at in begun.items() if quotes and at > start}
                if not self._are_two_rows(self._line(start), cells, quotes=quotes):
                    yield _Lines(start, index + 1, complete=True)

    def _are_two_rows(self, first: Sequence[str], last: Sequence[str], *, quotes: bool) -> bool:
        """Whether the first or last line of a run is rather a damaged row of its own, or a header."""
        if _is_header(first, self._layout) or _is_header(last, self._layout):
            return True
        return quotes and (max(len(first), len(last)) >= self._layout.width or self._layout.has_id(last))

    def _with_quoted_rows(self, found: list[_Lines]) -> Iterator[_Lines]:
        """Merges rows that are only quoted in a text value into the real row, whose two ends lie around them."""
        place = 0
        while place < len(found):
            last = self._end_of_quote(found, place) or place
            yield _Lines(found[place].start, found[last].stop, complete=True) if last > place else found[place]
            place = last + 1

    def _end_of_quote(self, found: list[_Lines], place: int) -> int | None:
        """Returns the index in `found` at which the row at `place` ends, if it quotes rows, and masks those."""
        head = found[place]
        line = self._lines[head.start]
        has_surplus = line.count(self._layout.header.delimiter) >= self._layout.width
        if head.stop > head.start + 1 or (head.complete and not has_surplus):
            return None
        masked = [self._masked(line, at_end=True)]
        if (column := self._breaks_off_in(masked[0])) is None:
            return None
        quotes = int(masked != [line])
        for later in range(place + 1, len(found)):
            start, stop, complete = found[later]
            lines = [self._masked(line) for line in self._lines[start:stop]]
            masked += lines
            has_quote = lines != self._lines[start:stop]
            quotes += has_quote
            if quotes > MAX_QUOTED_ROWS or (not has_quote and (complete or self._breaks_off_in(lines[0]) is not None)):
                break
            filled, column, _ = self._layout.follow(self._layout.cells("\n".join(lines)), column)
            if filled and quotes:
                if self._layout.align(self._layout.cells("\n".join(masked))).quotes:
                    break
                self._lines[head.start : stop] = masked
                return later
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

    def _with_leftovers(self, found: list[_Lines]) -> Iterator[_Lines]:
        """Adds each leftover line to the adjacent row whose text it belongs to, or else to a damaged row."""
        rows = [row for row in found if row.complete]
        done = 0
        for place, row in enumerate(rows):
            start = self._earliest_start(row, done)
            yield from self._damaged(done, start)
            done = self._latest_stop(row, rows[place + 1].start if place + 1 < len(rows) else len(self._lines))
            yield _Lines(start, done, complete=True)
        yield from self._damaged(done, len(self._lines))

    def _earliest_start(self, row: _Lines, limit: int) -> int:
        for goes_on in (self._may_be_text, self._is_text):
            before = takewhile(goes_on, range(row.start - 1, limit - 1, -1))
            start = min((index for index in before if self._lines[index].strip()), default=row.start)
            if start == row.start:
                break
            if self._layout.follow(self._cells(start, row.stop)).complete and self._can_grow(row, start, row.stop):
                return start
        return row.start

    def _latest_stop(self, row: _Lines, limit: int) -> int:
        if row.stop == limit:
            return row.stop
        if (text_column := self._layout.follow(self._cells(row.start, row.stop)).text_column) is None:
            return row.stop
        for goes_on in (self._may_be_text, self._is_text):
            stop = row.stop
            column: int | None = text_column
            for index in takewhile(goes_on, range(row.stop, limit)):
                complete, column, _ = self._layout.follow(self._line(index), column)
                stop = index + 1 if complete else stop
            if self._can_grow(row, row.start, stop):
                return stop
        return row.stop

    def _can_grow(self, row: _Lines, start: int, stop: int) -> bool:
        """Whether a row may take in more lines: a plain row stays unambiguous, and no typed value lands in text."""
        if not (added := [*range(start, row.start), *range(row.stop, stop)]):
            return True
        grown = self._layout.align(self._cells(start, stop))
        in_doubt = any(grown.row[name] and any(others) for name, others in grown.alternatives.items())
        if in_doubt and self._layout.is_plain(self._cells(row.start, row.stop)):
            return False
        return not grown.quotes or all(map(self._is_text, added))

    def _damaged(self, start: int, stop: int) -> Iterator[_Lines]:
        """Groups lines into damaged rows, so that each counts once. A line of another format counts by itself."""
        rows: list[_Lines] = []
        width = self._layout.width
        filled = width
        for index in range(start, stop):
            if is_filler(cells := self._line(index), self._layout):
                continue
            begins_row = self._layout.has_id(cells) or len(cells) >= width
            is_open = filled < width and (filled > 1 or self._layout.first_text == 0)
            if is_open and not begins_row and index < rows[-1].start + MAX_DAMAGED_LINES:
                rows[-1] = rows[-1]._replace(stop=index + 1)
                filled += len(cells) - 1
            else:
                rows.append(_Lines(index, index + 1, complete=False))
                filled = len(cells)
        yield from rows

    def _may_be_text(self, index: int) -> bool:
        cells = self._line(index)
        return not (self._layout.has_id(cells) or (len(cells) >= self._layout.width and is_filler(cells, self._layout)))

    def _is_text(self, index: int) -> bool:
        return self._may_be_text(index) and not self._looks_like_row(self._line(index))

    def _looks_like_row(self, cells: Sequence[str]) -> bool:
        return self._layout.has_id(cells) or (len(cells) > 1 and any(map(TYPED_VALUE.search, cells)))
