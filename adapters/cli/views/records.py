"""A list that is printed as a table or as JSON, both from the same records."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rich.console import Group, RenderableType

from adapters._shared.output import show, show_json
from adapters.cli.views.text import Cell, gib, table, text

Record = dict[str, Any]
NUMBERS = {"cpus", "gib", "gpus", "scratch", "advertised", "price", "spot", "available", "runs", "mean"}


def _plain_table(cells: Mapping[str, Sequence[Cell]]) -> RenderableType:
    return table(list(cells), zip(*cells.values(), strict=True), numbers=NUMBERS)


@dataclass(frozen=True)
class RecordList:
    records: list[Record]
    columns: Mapping[str, Callable[[Record], Cell]]
    if_empty: str = ""
    footnotes: Sequence[str] = ()
    layout: Callable[[Mapping[str, Sequence[Cell]]], RenderableType] = _plain_table
    """Makes the table from the cells by their heading."""

    def show(self, as_json: bool, limit: int | None = None) -> None:
        if as_json:
            show_json(self.records)
        else:
            show(self._table(limit))

    def _table(self, limit: int | None) -> Group:
        footnotes = list(map(text, self.footnotes))
        if not self.records:
            return Group(text(self.if_empty), *footnotes)
        shown = self.records[:limit]
        cells = {heading: list(map(cell, shown)) for heading, cell in self.columns.items()}
        cells = {heading: column for heading, column in cells.items() if any(column)}
        hidden = len(self.records) - len(shown)
        more = [text(f"and {hidden:,} more; --limit 0 shows all", "dim")] if hidden else []
        return Group(self.layout(cells), *more, *footnotes)


def size_columns(size: Callable[[Record], Record]) -> dict[str, Callable[[Record], Cell]]:
    return {
        "cpus": lambda record: f"{size(record)['cpus']:g}",
        "gib": lambda record: gib(size(record)["mem_mib"]) if size(record)["mem_mib"] else "",
        "gpus": lambda record: str(size(record)["gpus"] or ""),
        "scratch": lambda record: gib(size(record)["tmp_mib"]) if size(record)["tmp_mib"] else "",
    }
