"""What `cost --waste` prints."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from io import StringIO

from rich.console import Group, RenderableType
from rich.padding import Padding

from adapters.cli.views.cost import as_cell
from adapters.cli.views.text import iso_time, labelled, text
from controller.model.schedule import local_time
from controller.model.units import GIB, counted, format_mib, format_money, some_of
from controller.planning.waste import Advice, NoAdvice, Waste

_MOST_SHOWN = 20
_LONGEST_NAME = 32
_WHY = {
    NoAdvice.OUT_OF_MEMORY: "A run was out of memory.",
    NoAdvice.NOT_COMPLETED: "Too many runs failed, or none completed.",
    NoAdvice.NO_USAGE: "The accounting has no usage for too many runs.",
    NoAdvice.NO_FLAVOR: "No allowed flavor holds the request, so it has no price.",
    NoAdvice.NO_SAVING: "No smaller request would be both safe and cheaper.",
}
_ON_CPUS = "The use of CPUs is a mean, not a peak. The saving allows for the slowest case."
_ON_PRICES = "Savings are at today's prices, if other jobs take the room that is freed."

_COLUMNS = (
    *("user", "name", "cpus", "mem_mib", "gpus", "runs", "measured_runs", "peak_mem_mib", "mean_cpus", "cost"),
    *("estimated", "saving", "options", "advised_cpus", "advised_mem_mib", "slowdown", "no_advice"),
)


@dataclass(frozen=True)
class WasteReport:
    kinds: Sequence[Waste]
    unit: str
    why_unmeasured: str
    since: float
    until: float | None
    zone: str

    @property
    def total(self) -> float:
        return sum(each.saving or 0 for each in self.kinds)

    @property
    def lacks_usage(self) -> bool:
        return any(each.no_advice is NoAdvice.NO_USAGE for each in self.kinds)

    def as_json(self) -> dict[str, object]:
        rows = [dict(zip(_COLUMNS, _values(each), strict=True)) for each in self.kinds]
        period = {"since": iso_time(self.since), "until": iso_time(self.until)}
        return {"total": round(self.total, 6), "unit": self.unit, **period, "rows": rows}

    def as_csv(self) -> str:
        output = StringIO()
        rows = [(*_COLUMNS, "unit"), *((*_values(each), self.unit) for each in self.kinds)]
        cells = ([as_cell(value) if isinstance(value, str) else value for value in row] for row in rows)
        csv.writer(output, lineterminator="\n").writerows(cells)
        return output.getvalue()

    def as_text(self) -> Group:
        advised = [(each, each.advice) for each in self.kinds if each.advice]
        shown = advised[:_MOST_SHOWN]
        parts: list[RenderableType] = [text(self._headline(len(advised)), "bold")]
        if self.kinds:
            parts.append(text(f"These jobs ended {self._period()}."))
        for waste, advice in shown:
            details = Padding(labelled(_details(waste, advice, self.unit)), (0, 0, 0, 2), expand=False)
            parts += ["", text(_title(waste), "bold"), details]
        if hidden := len(advised) - len(shown):
            parts += ["", text(f"and {hidden:,} more; --json and --csv have all", "dim")]
        if shown:
            parts += ["", text(_ON_PRICES)]
        if any(_has_fewer_cpus(waste) for waste, _ in shown):
            parts.append(text(_ON_CPUS))
        for reason, why in _WHY.items():
            if titles := list(dict.fromkeys(_title(each) for each in self.kinds if each.no_advice is reason)):
                remedy = f" {self.why_unmeasured}" if reason is NoAdvice.NO_USAGE else ""
                parts += ["", text(f"No advice for {some_of(titles)}. {why}{remedy}")]
        return Group(*parts)

    def _headline(self, advised: int) -> str:
        if not self.kinds:
            return f"No job has ended {self._period()}."
        among = f"{advised} of {counted(len(self.kinds), 'kind')} of job could have asked for less"
        return f"{among}, and saved {format_money(self.total, self.unit)}." if self.total else f"{among}."

    def _period(self) -> str:
        since, until = (f"{local_time(at or 0, self.zone):%Y-%m-%d %H:%M}" for at in (self.since, self.until))
        return f"since {since} ({self.zone})" if self.until is None else f"from {since} to {until} ({self.zone})"


def _values(waste: Waste) -> tuple[object, ...]:
    advice = waste.advice
    return (
        *(waste.kind.user, waste.kind.name, *waste.size[:3], waste.runs, waste.measured_runs, waste.peak_mem_mib),
        *(_rounded(waste.mean_cpus, 2), _rounded(waste.cost, 6), waste.estimated, _rounded(waste.saving, 6)),
        *((_options(waste, advice), *advice.size[:2], round(advice.slowdown, 2)) if advice else (None,) * 4),
        waste.no_advice,
    )


def _title(waste: Waste) -> str:
    name = waste.kind.name
    shown = f"{name[: _LONGEST_NAME - 3]}..." if len(name) > _LONGEST_NAME else name
    return f"{shown or 'unnamed'} ({waste.kind.user})"


def _details(waste: Waste, advice: Advice, unit: str) -> Iterator[tuple[str, str]]:
    runs = f"{waste.runs:,} {'run' if waste.runs == 1 else 'runs'}"
    yield "asked for", f"{waste.size}{', as a whole node' if waste.exclusive else ''}; {runs}"
    yield "used", f"{format_mib(waste.peak_mem_mib or 0)} at the peak, and {waste.mean_cpus:.2f} CPUs on average"
    alone = ", without --exclusive" if waste.exclusive and _has_fewer_cpus(waste) else ""
    yield "ask for", f"{_options(waste, advice)}{alone}"
    if longer := round(100 * (advice.slowdown - 1)):
        yield "", f"A run may then take up to {longer}% longer."
    if waste.saving is None or waste.cost is None:
        yield "saves", "an unknown amount, since the flavor has no price"
    else:
        cost = f"{'about ' if waste.estimated else ''}{format_money(waste.cost, unit)}"
        yield "saves", f"{format_money(waste.saving, unit)} of {cost}"


def _options(waste: Waste, advice: Advice) -> str:
    """Names the memory even if only the CPUs change, since memory for each CPU would shrink with them."""
    if advice.mem_per_cpu_mib:
        return f"--mem-per-cpu={_size(advice.mem_per_cpu_mib)}"
    cpus = [f"--ntasks=1 --cpus-per-task={advice.size.cpus:g}"] if _has_fewer_cpus(waste) else []
    return " ".join(cpus + ([f"--mem={_size(advice.size.mem_mib)}"] if advice.size.mem_mib else []))


def _has_fewer_cpus(waste: Waste) -> bool:
    return bool(waste.advice and waste.advice.size.cpus < waste.size.cpus)


def _size(mib: int) -> str:
    return f"{mib}M" if mib % GIB else f"{mib // GIB}G"


def _rounded(amount: float | None, digits: int) -> float | None:
    return None if amount is None else round(amount, digits)
