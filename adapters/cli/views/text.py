"""The building blocks of every view. They escape control characters, and never read text as markup."""

from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime

from rich.table import Table
from rich.text import Text

from adapters._shared.text import printable
from controller.model.schedule import local_time
from controller.model.units import GIB, format_money

Cell = str | Text


def text(content: Cell, style: str = "") -> Text:
    return content if isinstance(content, Text) else Text(printable(content), style=style)


def table(headings: Sequence[str], rows: Iterable[Sequence[Cell]], *, numbers: Collection[str] = ()) -> Table:
    result = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        result.add_column(heading.upper(), justify="right" if heading in numbers else "left", overflow="fold")
    for row in rows:
        result.add_row(*map(text, row))
    return result


def labelled(rows: Iterable[Sequence[Cell]], *, columns: int = 2) -> Table:
    """Build a grid with short labels in the first columns, and wrapping text in the last."""
    grid = Table.grid(padding=(0, 2))
    for _ in range(columns - 1):
        grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for row in rows:
        grid.add_row(*map(text, row))
    return grid


def gib(mib: float) -> str:
    return f"{mib / GIB:.0f}" if mib >= 10 * GIB else f"{round(mib / GIB, 1):g}"


def money(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return f"{amount:.3g}" if 0 < amount < 0.1 else f"{amount:,.2f}"


def priced(amount: float, unit: str | None) -> str:
    """Return the amount with its unit, for a sentence. What an older release has published has none."""
    return format_money(amount, unit or "").rstrip()


def local(at: float, zone: str) -> str:
    return f"{local_time(at, zone):%Y-%m-%d %H:%M %Z}"


def iso_time(at: float | None) -> str | None:
    return None if at is None else f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%SZ}"
