"""The charts of a report, one above the other on a shared time axis."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from adapters._shared.text import printable
from adapters.telemetry.colors import AMBER, BLUE, BORDER, FLAVOR_COLORS, GREY, MUTED, PALE_BLUE, RED, TEXT
from adapters.telemetry.summary import MARK_STYLES, Summary, amount
from adapters.telemetry.timeline import BudgetUse, Load, Sample, Usage, merged
from controller.model.pools import OfferingId
from controller.model.units import DAY, GIB

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "text.color": TEXT,
    # Otherwise Matplotlib would render a name with dollar signs as a formula.
    "text.parse_math": False,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "grid.color": BORDER,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "ytick.major.size": 0,
    "ytick.major.pad": 6,
    "legend.borderaxespad": 0,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 0.8,
    "legend.handletextpad": 0.4,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "legend.labelcolor": MUTED,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
}
WIDTH, LEFT, RIGHT = 11.0, 1.3, 0.45
"""The figure's width and side margins. All lengths in this module are in inches."""

_STEPS = 400
_PANEL, _GAP, _AXIS = 1.0, 0.42, 0.45
_LEGEND_LINE, _LEGEND_KEY = 0.19, 0.3
"""The height of a line in a legend, and the width that an entry takes besides its name."""


class _Layer(NamedTuple):
    name: str
    color: str
    height: Callable[[Load], float]


class _Panel(NamedTuple):
    title: str
    layers: Sequence[_Layer]
    limit: _Layer | None = None
    """A line that is drawn over the layers."""

    @property
    def names(self) -> list[str]:
        return [layer.name for layer in (*self.layers, self.limit) if layer]

    @property
    def legend_columns(self) -> int:
        """How many of the names fit beside the title. The others go to further lines, so that none is cut."""
        room = WIDTH - LEFT - RIGHT - text_width(self.title, size=10, weight="bold")
        widest = sorted((text_width(name, size=8.5) + _LEGEND_KEY for name in self.names), reverse=True)
        return max(1, sum(width <= room for width in accumulate(widest)))

    @property
    def height(self) -> float:
        more_lines = max(0, math.ceil(len(self.names) / self.legend_columns) - 1)
        return _GAP + more_lines * _LEGEND_LINE + _PANEL


def text_width(text: str, **font: Any) -> float:
    points, _, _ = text_to_path.get_text_width_height_descent(text, FontProperties(**font), ismath=False)
    return points / 72


class Charts:
    def __init__(self, summary: Summary) -> None:
        self._summary = summary
        self._step = (summary.totals.end - summary.totals.start) / _STEPS
        self._runs = _downsampled(summary.timeline.samples, self._step)
        loads = [sample.load for run in self._runs for sample in run]
        self._panels: list[_Panel] = []
        for panel in *_panels(summary), *_budget_panels(loads, summary.timeline.currency):
            used = [layer for layer in panel.layers if any(layer.height(load) > 0 for load in loads)]
            if used or panel.limit or panel.title in ("Workers", "Queue (jobs)"):
                self._panels.append(panel._replace(layers=used))
        self._bottoms = list(accumulate([*(panel.height for panel in self._panels), _GAP + _PANEL]))
        self.height = self._bottoms[-1] + _AXIS

    def draw(self, figure: Figure, *, top: float) -> None:
        """Draw the panels, beginning `top` inches below the figure's upper edge."""
        tall = figure.get_figheight()
        left, width = LEFT / WIDTH, 1 - (LEFT + RIGHT) / WIDTH
        rows = [figure.add_axes((left, 1 - (top + bottom) / tall, width, _PANEL / tall)) for bottom in self._bottoms]
        for axes, panel in zip(rows, self._panels, strict=False):
            self._stack(axes, panel)
        self._events(rows[-1])
        for axes in rows:
            self._time_axis(axes, labelled=axes is rows[-1])

    def _stack(self, axes: Axes, panel: _Panel) -> None:
        # Each sample is a flat step, and a point without a value breaks the area where nothing is known.
        points: list[tuple[float, Load | None]] = []
        for run in self._runs:
            points += [(at, sample.load) for sample in run for at in (sample.start, sample.end)]
            points.append((run[-1].end, None))
        days, layers = [_day_number(at) for at, _ in points], panel.layers
        drawn: list[Artist] = []
        if layers:
            heights = [[max(0, layer.height(load)) if load else math.nan for _, load in points] for layer in layers]
            drawn += axes.stackplot(days, heights, colors=[layer.color for layer in layers], linewidth=0)
        if limit := panel.limit:
            line = [limit.height(load) if load else math.nan for _, load in points]
            drawn += axes.plot(days, line, color=limit.color, linewidth=1, linestyle="--")
        if drawn:
            axes.legend(drawn, panel.names, loc="lower right", bbox_to_anchor=(1, 1), ncols=panel.legend_columns)
        axes.set_title(panel.title)
        axes.set_ylim(0, None if layers else 1.05 * max(1, axes.get_ylim()[1]))
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=True))
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
        axes.grid(axis="y")

    def _events(self, axes: Axes) -> None:
        marks = [mark for run in self._runs for sample in run for mark in sample.marks]
        for row, (what, (_, color)) in enumerate(MARK_STYLES.items()):
            counts: Counter[float] = Counter()
            for mark in marks:
                if mark.what is what:
                    counts[round(mark.at / self._step) * self._step] += mark.count
            sizes = [min(16 * count**0.7, 120) for count in counts.values()]
            days = [_day_number(at) for at in counts]
            axes.scatter(days, [row] * len(days), sizes, color=color, alpha=0.75, linewidths=0, clip_on=False)
        axes.set_title("Events")
        axes.set_yticks(range(len(MARK_STYLES)), [name for name, _ in MARK_STYLES.values()], fontsize=8.5)
        axes.set_ylim(len(MARK_STYLES) - 0.4, -0.6)
        axes.grid(axis="y")

    def _time_axis(self, axes: Axes, *, labelled: bool) -> None:
        totals, zone = self._summary.totals, self._summary.zone
        axes.set_xlim(_day_number(totals.start), _day_number(totals.end))
        ticks = AutoDateLocator(tz=zone, minticks=4, maxticks=12)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(ticks)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(ticks, tz=zone, show_offset=False))  # type: ignore[no-untyped-call]
        axes.tick_params(axis="x", labelbottom=labelled, length=3 if labelled else 0)
        axes.grid(axis="x")
        ends = [totals.start, *(run[-1].end for run in self._runs)]
        for end, start in zip(ends, [*(run[0].start for run in self._runs), totals.end], strict=True):
            if start - end > self._step:
                gap = _day_number(end), _day_number(start)
                axes.axvspan(*gap, facecolor="none", edgecolor=BORDER, hatch="////", linewidth=0)


def _panels(summary: Summary) -> list[_Panel]:
    def capacity(whole: Callable[[Load], float], used: Callable[[Load], float]) -> list[_Layer]:
        return [_Layer("allocated", BLUE, used), _Layer("free", PALE_BLUE, lambda load: whole(load) - used(load))]

    layers = {
        "Workers": [
            _Layer("busy", BLUE, lambda load: load.busy_workers),
            _Layer("idle", PALE_BLUE, lambda load: load.idle_workers),
            _Layer("starting", AMBER, lambda load: load.starting_workers),
            _Layer("leaving", GREY, lambda load: load.leaving_workers),
        ],
        "CPUs": capacity(lambda load: load.cpus, lambda load: load.cpus_used),
        "Memory (GiB)": capacity(lambda load: load.mem_mib / GIB, lambda load: load.mem_mib_used / GIB),
        "GPUs": capacity(lambda load: load.gpus, lambda load: load.gpus_used),
        "Queue (jobs)": [
            _Layer("running", BLUE, lambda load: load.running_jobs),
            _Layer("waiting for room", AMBER, lambda load: load.waiting_jobs),
            _Layer("held or dependent", BORDER, lambda load: load.held_jobs),
        ],
        f"Cost ({summary.timeline.currency} an hour)": _cost_layers(summary),
    }
    return [_Panel(*each) for each in layers.items()]


def _cost_layers(summary: Summary) -> list[_Layer]:
    def cost_of(offering: OfferingId) -> Callable[[Load], float]:
        return lambda load: load.offerings.get(offering, Usage()).cost_per_hour

    def the_rest(load: Load) -> float:
        rest = load.cost_per_hour - sum(layer.height(load) for layer in costliest)
        return rest if rest > load.cost_per_hour / 1000 else 0

    costliest = [
        _Layer(printable(summary.name_of(flavor)), color, cost_of(flavor.offering))
        for flavor, color in zip(summary.totals.flavors, FLAVOR_COLORS, strict=False)
    ]
    return [*costliest, _Layer("others" if costliest else "all workers", GREY if costliest else BLUE, the_rest)]


def _budget_panels(loads: Sequence[Load], unit: str) -> list[_Panel]:
    """Return a panel for the day's budget and one for the month's, if that was set at any time."""

    def panel(period: str, amounts: set[float]) -> _Panel:
        def use(load: Load) -> BudgetUse:
            return load.budgets.get(period, BudgetUse(0, 0))

        layers = [
            _Layer(f"spent in the {period} so far", BLUE, lambda load: min(use(load).spent, use(load).amount)),
            _Layer("over the budget", RED, lambda load: use(load).spent - use(load).amount),
        ]
        name = f"budget of {amount(*amounts)}" if len(amounts) == 1 else "budget"
        limit = _Layer(name, TEXT, lambda load: use(load).amount if period in load.budgets else math.nan)
        return _Panel(f"Budget per {period} ({unit})", layers, limit)

    return [
        panel(period, amounts)
        for period in ("day", "month")
        if (amounts := {load.budgets[period].amount for load in loads if period in load.budgets})
    ]


def _downsampled(samples: Sequence[Sample], step: float) -> list[list[Sample]]:
    """Merge the samples into ones of about `step` seconds, and split the list at every gap longer than `step`."""
    runs: list[list[list[Sample]]] = []
    for sample in samples:
        if not runs or sample.start - runs[-1][-1][-1].end > step:
            runs.append([[sample]])
        elif sample.start - runs[-1][-1][0].start >= step:
            runs[-1].append([sample])
        else:
            runs[-1][-1].append(sample)
    return [[merged(group) for group in run] for run in runs]


def _day_number(at: float) -> float:
    """Convert Unix time to a Matplotlib date, which counts days since the epoch."""
    return at / DAY
