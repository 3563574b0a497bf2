"""A table that never breaks or cuts a cell, so that the names in it can be copied."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from rich.console import Group
from rich.text import Text

from adapters.cli.views.text import Cell, text

GAP = 2


@dataclass(frozen=True)
class NameTable:
    """Rich's own tables cannot serve, because they fold or cut the cells of a column that is too wide."""

    columns: Mapping[str, Sequence[Cell]]
    """The cells by their heading, which may have two lines. The first column holds the names."""
    numbers: Collection[str] = ()
    groups: Sequence[str] = ()
    """For each row, the title that it stands under. Rows of one title are drawn together."""

    @property
    def widths(self) -> list[int]:
        return [
            max(text(cell).cell_len for cell in (*heading.split("\n"), *cells))
            for heading, cells in self.columns.items()
        ]

    @property
    def width(self) -> int:
        return sum(self.widths) + GAP * (len(self.columns) - 1)

    def room_for_names(self, room: int) -> int:
        return room - self.width + self.widths[0]

    def within(self, room: int) -> Group:
        """A name that would make its row wider than `room` gets a line of its own, above the rest of the row."""
        heading, names = next(iter(self.columns.items()))
        most, lengths = self.room_for_names(room), (text(name).cell_len for name in names)
        widths = [max([len(heading), *(length for length in lengths if length <= most)]), *self.widths[1:]]
        return Group(*(self._line(cells, widths) for cells in self._lines(widths[0])))

    def _lines(self, name_width: int) -> Iterator[Sequence[Cell]]:
        headings = [heading.upper().rpartition("\n") for heading in self.columns]
        for line in filter(any, ([upper for upper, _, _ in headings], [lower for _, _, lower in headings])):
            yield [text(words, "bold") for words in line]
        by_title: dict[str, list[Sequence[Cell]]] = {}
        for index, row in enumerate(zip(*self.columns.values(), strict=True)):
            by_title.setdefault(self.groups[index] if self.groups else "", []).append(row)
        for title, rows in by_title.items():
            if title:
                yield [text(f"{title}:", "italic")]
            for name, *rest in rows:
                yield from [[name, *rest]] if text(name).cell_len <= name_width else [[name], ["", *rest]]

    def _line(self, cells: Sequence[Cell], widths: Sequence[int]) -> Text:
        padded = []
        for heading, cell, width in zip(self.columns, map(text, cells), widths, strict=False):
            padding = " " * (width - cell.cell_len)
            padded.append(Text.assemble(padding, cell) if heading in self.numbers else Text.assemble(cell, padding))
        line = Text(" " * GAP, overflow="ignore", no_wrap=True).join(padded)
        line.rstrip()
        return line
