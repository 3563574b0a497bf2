"""Renders a report as one image, for PNG and PDF."""

from collections.abc import Sequence
from io import BytesIO
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from adapters.telemetry.charts import RIGHT, WIDTH, Charts
from adapters.telemetry.colors import BORDER, MUTED
from adapters.telemetry.summary import NotableEvent, ReportRow, Summary, amount, label

_MARGIN, _HEAD, _LINE, _HEADING = RIGHT, 2.05, 0.22, 0.55
_INNER = WIDTH - 2 * _MARGIN
_COLUMN = _INNER / 2 - 0.25
_ROWS, _EVENTS = 8, 6


def render_image(summary: Summary, suffix: str) -> bytes:
    charts = Charts(summary)
    flavors, users, notable_events = summary.flavors(_ROWS), summary.users(_ROWS), summary.notable_events
    pools, pools_at = summary.pools(_ROWS), _HEAD + charts.height
    tables_at = pools_at + _block_height(len(pools))
    notices_at = tables_at + _block_height(max(len(flavors), len(users)))
    canvas = _Canvas(notices_at + _block_height(min(len(notable_events), _EVENTS)) + 0.25)

    canvas.head(summary)
    charts.draw(canvas.figure, top=_HEAD)
    canvas.table("By pool", pools, summary, _MARGIN, pools_at)
    canvas.table("By flavor", flavors, summary, _MARGIN, tables_at)
    canvas.table("By user", users, summary, WIDTH - _MARGIN - _COLUMN, tables_at)
    canvas.notable_events(notable_events, notices_at)
    picture = BytesIO()
    canvas.figure.savefig(picture, format=suffix, dpi=140)
    return picture.getvalue()


def _block_height(lines: int) -> float:
    return _HEADING + lines * _LINE if lines else 0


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

    def table(self, title: str, rows: Sequence[ReportRow], summary: Summary, x: float, y: float) -> None:
        if not rows:
            return
        hours_at, cost_at = x + _COLUMN - 0.8, x + _COLUMN
        self._heading(title, x, y, _COLUMN)
        self._text(hours_at, y + 0.15, "worker-hours", ha="right", size=8.5, color=MUTED)
        self._text(cost_at, y + 0.15, summary.timeline.currency, ha="right", size=8.5, color=MUTED)
        for line, row in enumerate(rows, start=2):
            at = y + line * _LINE
            self._text(x, at, label(row.name, 30))
            self._box(x + 2.15, at - 0.06, 1.2 * row.share, 0.12, row.color)
            self._text(hours_at, at, amount(row.worker_hours), ha="right")
            self._text(cost_at, at, amount(row.cost) if summary.totals.cost else "n/a", ha="right")

    def notable_events(self, notable_events: Sequence[NotableEvent], y: float) -> None:
        if not notable_events:
            return
        part = f" (the last {_EVENTS} of {len(notable_events):,})" if len(notable_events) > _EVENTS else ""
        self._heading(f"Notable events{part}", _MARGIN, y, _INNER)
        for line, event in enumerate(notable_events[-_EVENTS:], start=2):
            at = y + line * _LINE
            self._text(_MARGIN, at, event.when, color=MUTED)
            self._box(_MARGIN + 1.3, at - 0.045, 0.08, 0.08, event.color)
            self._text(_MARGIN + 1.45, at, event.what)
            self._text(_MARGIN + 2.5, at, label(event.detail, 110))

    def _heading(self, title: str, x: float, y: float, width: float) -> None:
        self._text(x, y + 0.15, title, size=10, weight="bold")
        self._box(x, y + 0.28, width, 0.01, BORDER)

    def _text(self, x: float, y: float, text: str, **style: Any) -> None:
        self._axes.text(x, y, text, va="center_baseline", **style)

    def _box(self, x: float, y: float, width: float, height: float, color: str) -> None:
        self._axes.add_patch(Rectangle((x, y), width, height, facecolor=color, linewidth=0))
