"""Aligns the cells of a sacct row with its columns, when free text holds the delimiter.

A cell is the text between two delimiters, so such a row has more cells than the header has columns. A typed column
takes one cell, which must match its `shape`, and a text column takes one or more.
"""

import re
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import NamedTuple

from adapters.slurm.sacct_columns import RESOURCE, TYPED_VALUE, TextColumn, TypedColumn, kind_of
from adapters.slurm.sacct_header import Header
from adapters.slurm.sacct_job import IDS, KEY_COLUMNS, BadColumn

_COMMA_CELL = re.compile(r"((?:\[[0-9,:%-]*+\]|[^,])*+),")

# The best alignment has the least sum of these penalties and of `TextColumn.rank`.
_MISMATCH = 10**15
_VALUE_IN_TEXT = 10**12
_UNUSUAL_START = 10**9
_EMPTY_VALUE = 10**6
_EMPTY_CELL_IN_TEXT = 10**3

_Choices = dict[int, tuple[int, int]]
"""Maps each cell index at which a column can end to the least penalty so far and the index at which it then starts."""


class RowMatch(NamedTuple):
    """How far a line's cells get through the columns of a row."""

    complete: bool
    """Whether the row can end with the line."""
    text_column: int | None
    """The last text column that the row has reached. The row can go on in it after a line break."""
    stuck_at: tuple[int, str | None]
    """The furthest column that was tried, with the cell that did not fit it, or None if no cell was left."""


class Alignment(NamedTuple):
    row: dict[str, str]
    """Each column's value, without the spaces around it."""
    alternatives: dict[str, set[str]]
    """The other values that any alignment has for each of the `KEY_COLUMNS`."""
    has_embedded_row: bool
    """Whether a text column holds what looks like the cells of a row."""
    penalty: int = 0
    mismatch: BadColumn | None = None
    """Why no alignment fits all shapes, if none does."""


class Layout:
    def __init__(self, header: Header) -> None:
        self.header = header
        self.width = len(header.columns)
        self._kinds = [kind_of(column, header.delimiter) for column in header.columns]
        self._id_column = next(header.columns.index(column) for column in IDS if column in header.columns)
        self._key_columns = {name: column for column, name in enumerate(header.columns) if name in KEY_COLUMNS}
        self.first_text = next((at for at, kind in enumerate(self._kinds) if isinstance(kind, TextColumn)), self.width)
        shapes = [kind.shape if isinstance(kind, TypedColumn) else None for kind in self._kinds]
        patterns = (shape.pattern if shape else ".*" for shape in shapes)
        self._plain = re.compile("".join(f"(?>{pattern}\n)" for pattern in patterns), re.IGNORECASE)
        # No cell fits after the last column.
        self._shapes = [*shapes, re.compile("(?!)")]

    def cells(self, text: str) -> list[str]:
        return _comma_cells(text) if self.header.delimiter == "," else text.split(self.header.delimiter)

    def is_plain(self, cells: Sequence[str]) -> bool:
        """Whether the cells of one line fit the columns one to one."""
        return len(cells) == self.width and bool(self._plain.fullmatch("\n".join(cells) + "\n"))

    def has_id(self, cells: Sequence[str]) -> bool:
        """Whether the cells begin as a row does, up to and with the job's id."""
        pairs = zip(self._shapes[: self._id_column + 1], cells, strict=False)
        return len(cells) > max(1, self._id_column) and all(not shape or shape.fullmatch(cell) for shape, cell in pairs)

    def follow(self, cells: Sequence[str], text_column: int | None = None) -> RowMatch:
        """Matches one line against the columns: from the first, or from `text_column` if it continues that column.

        Text can take any cells, so once a text column is reached the columns before it need not be tried again.
        """
        # The columns that the next cell can begin, the furthest first.
        awaited = [0 if text_column is None else text_column + 1]
        stuck_at: tuple[int, str | None] = (-1, None)
        for cell in cells[0 if text_column is None else 1 :]:
            tried, awaited = awaited, []
            for column in tried:
                if (shape := self._shapes[column]) is None:
                    text_column = column
                    break
                if shape.fullmatch(cell):
                    awaited.append(column + 1)
                elif column > stuck_at[0]:
                    stuck_at = (column, cell)
            if text_column is not None:
                awaited.append(text_column + 1)
        if awaited and awaited[0] > stuck_at[0]:
            stuck_at = (awaited[0], None)
        return RowMatch(self.width in awaited, text_column, stuck_at)

    def align(self, cells: Sequence[str], pinned: Mapping[str, set[str]] | None = None) -> Alignment:
        """Returns the likeliest alignment, or raises `BadColumn` if there is none.

        An odd value in an unused column should do no harm. So with one cell for each column no shape is checked, and if
        no alignment fits all shapes, the one with the fewest mismatches is taken. `pinned` restricts key columns to
        some of their `alternatives`.
        """
        if len(cells) == self.width:
            return Alignment(self._row(cells), {}, False)
        if len(cells) < self.width or self.first_text == self.width:
            raise self._fault(cells)
        allowed = {self._key_columns[name]: values for name, values in (pinned or {}).items()}
        mismatch = None
        if len(cells) not in (table := self._table(cells, allowed, strict=True))[-1]:
            mismatch, table = self._fault(cells), self._table(cells, allowed, strict=False)
            if len(cells) not in table[-1]:
                raise mismatch

        values, alternatives, has_embedded_row = [""] * self.width, {}, False
        end, possible_ends = len(cells), {len(cells)}
        for column in reversed(range(self.width)):
            start = table[column + 1][end][1]
            values[column] = self.header.delimiter.join(cells[start:end])
            if isinstance(self._kinds[column], TextColumn):
                has_embedded_row |= end - start > 1 and any(map(TYPED_VALUE.search, cells[start:end]))
                latest = max(possible_ends)
                possible_ends = {cell for cell in table[column] if cell < latest}
            else:
                possible_ends = {cell - 1 for cell in possible_ends}
                name = self.header.columns[column]
                others = {cells[cell].strip() for cell in possible_ends} - {values[column].strip()}
                if others and self._key_columns.get(name) == column:
                    alternatives[name] = others
            end = start
        return Alignment(self._row(values), alternatives, has_embedded_row, table[-1][len(cells)][0], mismatch)

    def runner_up(self, cells: Sequence[str], best: Alignment, name: str, values: set[str]) -> Alignment | None:
        """Returns the likeliest alignment with one of `values` in column `name`, unless too unlikely to report."""
        other = self.align(cells, pinned={name: values})
        # An empty value must come closer: empty cells are common, so many rows could be aligned to yield one.
        return None if other.penalty - best.penalty > (_MISMATCH if other.row[name] else _VALUE_IN_TEXT) // 2 else other

    def _row(self, values: Sequence[str]) -> dict[str, str]:
        return dict(zip(self.header.columns, map(str.strip, values), strict=True))

    def _table(self, cells: Sequence[str], allowed: Mapping[int, set[str]], *, strict: bool) -> list[_Choices]:
        """Returns the dynamic-programming table: an entry for the row's start, then one for each column."""
        table: list[_Choices] = [{0: (0, 0)}]
        for column, kind in enumerate(self._kinds):
            before, last = table[-1], column + len(cells) - self.width
            if column in allowed:
                before = {start: choice for start, choice in before.items() if cells[start].strip() in allowed[column]}
            if not before:
                break
            if isinstance(kind, TextColumn):
                table.append(_fill_text(kind, cells, before, last))
            else:
                table.append(_fill_typed(kind, cells, before, strict=strict))
        return table

    def _fault(self, cells: Sequence[str]) -> BadColumn:
        column, cell = self.follow(cells).stuck_at
        names = self.header.columns
        name = names[min(column, self.width - 1)] or names[min(column, self.width - 1) - 1]
        if cell is None:
            return BadColumn(name, "the row is cut off")
        if column >= self.width or not names[column]:
            return BadColumn(name, f"{cell[:40]!r} comes after it, though it is the last column")
        return BadColumn(name, f"{cell[:40]!r} does not fit it")


def _fill_typed(kind: TypedColumn, cells: Sequence[str], before: _Choices, *, strict: bool) -> _Choices:
    choices: _Choices = {}
    for start, (penalty, _) in before.items():
        if kind.shape.fullmatch(cell := cells[start]):
            choices[start + 1] = (penalty + (_EMPTY_VALUE if kind.usually_filled and not cell.strip() else 0), start)
        elif not strict and "\n" not in cell:
            choices[start + 1] = (penalty + _MISMATCH, start)
    return choices


def _fill_text(kind: TextColumn, cells: Sequence[str], before: _Choices, last: int) -> _Choices:
    """Returns a text column's `_Choices`, up to cell `last`. In a tie, the earlier text column gets the extra cells."""
    choices: _Choices = {}
    going_on: list[tuple[int, int]] = []
    for index in range(min(before), last + 1):
        empty = 0 if cells[index].strip() else _EMPTY_CELL_IN_TEXT
        value = _VALUE_IN_TEXT if TYPED_VALUE.search(cells[index]) else 0
        added = value + empty + kind.rank
        ending = going_on = [(penalty + added, start) for penalty, start in going_on]
        if index in before:
            penalty = before[index][0] + value + (0 if kind.usual_start.match(cells[index]) else _UNUSUAL_START)
            ending = [(penalty, index), *going_on]
            going_on = [min([(penalty + empty, index), *going_on], key=itemgetter(0))]
        choices[index + 1] = min(ending, key=itemgetter(0))
    return choices


def _comma_cells(text: str) -> list[str]:
    """Splits at commas, except those within `w[1,3]` and `cpu=1,mem=1G`. A repeated resource starts a new list."""
    cells: list[str] = []
    listed: set[str] = set()
    for cell in _COMMA_CELL.findall(text + ","):
        # Each line is cut as it would be alone, since rows are found line by line.
        lines = cell.split("\n")
        resource = RESOURCE.fullmatch(lines[0])
        if resource and listed and resource[1] not in listed:
            cells[-1] += f",{cell}"
        else:
            cells.append(cell)
            listed = set()
        if len(lines) > 1:
            resource, listed = RESOURCE.fullmatch(lines[-1]), set()
        if resource:
            listed.add(resource[1])
    return cells
