"""Renders a report as one image, for PNG and PDF."""

from collections.abc import Sequence
from io import BytesIO
from textwrap import wrap
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from adapters.telemetry.charts import RIGHT, WIDTH, Charts, text_width
from adapters.telemetry.colors import BORDER, MUTED
from adapters.telemetry.summary import NotableEvent, ReportRow, Summary, amount

_MARGIN, _HEAD, _LINE, _HEADING = RIGHT, 2.05, 0.22, 0.55
_INNER = WIDTH - 2 * _MARGIN
_BETWEEN = 0.5
_COLUMN = (_INNER - _BETWEEN) / 2
_FIGURES = 2.8
"""The width that the bar and the numbers take in a row of a table."""
_ROWS, _EVENTS = 8, 6


def render_image(summary: Summary, suffix: str) -> bytes:
    picture = BytesIO()
    draw_image(summary).savefig(picture, format=suffix, dpi=140)
    return picture.getvalue()


def draw_image(summary: Summary) -> Figure:
    charts = Charts(summary)
    pools, flavors, users = summary.pools(_ROWS), summary.flavors(_ROWS), summary.users(_ROWS)
    width = _table_width([*pools, *flavors], least=_COLUMN)
    beside = _INNER - width - _BETWEEN
    side_by_side = _table_width(users) <= beside
    pools_at = _HEAD + charts.height
    flavors_at = pools_at + _block_height(len(pools))
    users_at = flavors_at if side_by_side else flavors_at + _block_height(len(flavors))
    notices_at = max(flavors_at + _block_height(len(flavors)), users_at + _block_height(len(users)))
    notable_events = summary.notable_events
    event_lines = sum(len(_lines_of(event)) for event in notable_events[-_EVENTS:])
    canvas = _Canvas(notices_at + _block_height(event_lines) + 0.25)

    canvas.head(summary)
    charts.draw(canvas.figure, top=_HEAD)
    canvas.table("By pool", pools, summary, (_MARGIN, pools_at), width)
    canvas.table("By flavor", flavors, summary, (_MARGIN, flavors_at), width)
    if side_by_side:
        canvas.table("By user", users, summary, (_MARGIN + width + _BETWEEN, users_at), beside)
    else:
        canvas.table("By user", users, summary, (_MARGIN, users_at), _table_width(users, least=width))
    canvas.notable_events(notable_events, notices_at)
    return canvas.figure


def _block_height(lines: int) -> float:
    return _HEADING + lines * _LINE if lines else 0


def _table_width(rows: Sequence[ReportRow], *, least: float = 0) -> float:
    return min(_INNER, max([least, *(text_width(row.name) + _FIGURES for row in rows)]))


def _lines_of(event: NotableEvent) -> list[str]:
    return wrap(event.detail, 110, break_on_hyphens=False) or [""]


class _Canvas:
    """Draws text and boxes on a figure, at positions in inches from its upper left corner."""

    def __init__(self, height: float) -> None:
        self.figure = Figure(figsize=(WIDTH, height))
        self._axes = self.figure.add_axes((0, 0, 1, 1), xlim=(0, WIDTH), ylim=(height, 0))
        self._axes.set_axis_off()

    def head(self, summary: Summary) -> None:
        self._text(_MARGIN, 0.5, summary.title, size=16, weight="bold")
        self._text(_MARGIN, 0.8, summary.period, color=MUTED)
        pitch = (_INNER + 0.1) / len(summary.headlines)
        for place, headline in enumerate(summary.headlines):
            x = _MARGIN + place * pitch
            self._box(x, 1.05, pitch - 0.1, 0.9, "#f5f7fa")
            self._text(x + 0.1, 1.22, headline.label, size=8.5, color=MUTED)
            self._text(x + 0.1, 1.52, headline.value, size=16, weight="bold")
            self._text(x + 0.1, 1.79, headline.note, size=7.2, color=MUTED)

    def table(
        self, title: str, rows: Sequence[ReportRow], summary: Summary, corner: tuple[float, float], width: float
    ) -> None:
        if not rows:
            return
        x, y = corner
        hours_at, cost_at = x + width - 0.8, x + width
        self._heading(title, x, y, width)
        self._text(hours_at, y + 0.15, "worker-hours", ha="right", size=8.5, color=MUTED)
        self._text(cost_at, y + 0.15, summary.timeline.currency, ha="right", size=8.5, color=MUTED)
        for line, row in enumerate(rows, start=2):
            at = y + line * _LINE
            self._text(x, at, row.name)
            self._box(cost_at - _FIGURES + 0.15, at - 0.06, 1.2 * row.share, 0.12, row.color)
            self._text(hours_at, at, amount(row.worker_hours), ha="right")
            self._text(cost_at, at, amount(row.cost) if summary.totals.cost else "n/a", ha="right")

    def notable_events(self, notable_events: Sequence[NotableEvent], y: float) -> None:
        if not notable_events:
            return
        part = f" (the last {_EVENTS} of {len(notable_events):,})" if len(notable_events) > _EVENTS else ""
        self._heading(f"Notable events{part}", _MARGIN, y, _INNER)
        at = y + 2 * _LINE
        for event in notable_events[-_EVENTS:]:
            self._text(_MARGIN, at, event.when, color=MUTED)
            self._box(_MARGIN + 1.3, at - 0.045, 0.08, 0.08, event.color)
            self._text(_MARGIN + 1.45, at, event.what)
            for line in _lines_of(event):
                self._text(_MARGIN + 2.5, at, line)
                at += _LINE

    def _heading(self, title: str, x: float, y: float, width: float) -> None:
        self._text(x, y + 0.15, title, size=10, weight="bold")
        self._box(x, y + 0.28, width, 0.01, BORDER)

    def _text(self, x: float, y: float, text: str, **style: Any) -> None:
        self._axes.text(x, y, text, va="center_baseline", **style)

    def _box(self, x: float, y: float, width: float, height: float, color: str) -> None:
        self._axes.add_patch(Rectangle((x, y), width, height, facecolor=color, linewidth=0))
