"""The demand table: a row for each present and planned worker, then the waiting jobs by reason."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Table
from rich.text import Text

from adapters._shared.errors import UsageError
from adapters.cli.views.text import Cell, gib, iso_time, labelled, money, table, text
from controller.model.cloud import Market
from controller.model.phase import Phase
from controller.model.plan import JobVerdict, NodeVerdict
from controller.model.pools import OfferingId
from controller.model.reasons import JobReason, NodeReason
from controller.model.units import format_duration, some_of

_GAP = 2
_SENTENCES_PER_REASON = 3
_COLOURS = {Phase.READY: "green", Phase.DRAINING: "magenta", Phase.DELETING: "red", Phase.GONE: "dim"}


def state_of(row: NodeVerdict) -> str:
    return row.phase or ("planned" if row.reason is NodeReason.PLANNED else "-")


def flavor_of(row: NodeVerdict, *, pools: bool) -> str:
    """The row's flavor as it is typed: after its pool, if there are several `pools`."""
    return str(OfferingId(row.pool, row.flavor)) if pools and row.pool else row.flavor


def market_of(row: NodeVerdict) -> Market | None:
    """None for a node that is no worker of ours."""
    return (Market.SPOT if row.spot else Market.ON_DEMAND) if row.flavor else None


def _jobs(row: NodeVerdict) -> str:
    return f"{len(row.running)}+{row.planned_jobs}" if row.planned_jobs else str(len(row.running))


COLUMNS: Mapping[str, Callable[[NodeVerdict, float], Cell]] = {
    "name": lambda row, _: row.name,
    "node": lambda row, _: row.node,
    "state": lambda row, _: text(state_of(row), _COLOURS.get(row.phase, "yellow") if row.phase else "cyan"),
    "pool": lambda row, _: row.pool,
    "flavor": lambda row, _: row.flavor,
    "market": lambda row, _: market_of(row) or "",
    "jobs": lambda row, _: _jobs(row),
    "job_ids": lambda row, _: some_of(row.running, 10),
    "cpus": lambda row, _: f"{row.free.cpus:g}/{row.size.cpus:g}" if row.size.cpus else "",
    "gib": lambda row, _: f"{gib(row.free.mem_mib)}/{gib(row.size.mem_mib)}" if row.size.mem_mib else "",
    "gpus": lambda row, _: f"{row.free.gpus}/{row.size.gpus}" if row.size.gpus else "",
    "scratch": lambda row, _: gib(row.size.tmp_mib) if row.size.tmp_mib else "",
    "price": lambda row, _: "" if row.price is None else money(row.price),
    "left": lambda row, now: "" if row.until is None else format_duration(row.until - now),
    "reason": lambda row, _: row.reason,
    "detail": lambda row, _: row.detail,
}
USUAL_COLUMNS = ("name", "state", "pool", "flavor", "market", "jobs", "cpus", "gib", "gpus", "left", "reason")
_NUMBERS = {"jobs", "cpus", "gib", "gpus", "scratch", "price", "left"}


def chosen_columns(typed: str | None) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(re.findall(r"[^,\s]+", (typed or "").lower())))
    for name in names:
        if name not in COLUMNS:
            raise UsageError(f"There is no column {name!r}.", f"Choose from {', '.join(COLUMNS)}.")
    return names


@dataclass(frozen=True)
class WorkerTable:
    """A table of workers. In a narrow terminal without `chosen` columns, it groups by flavor and shortens names."""

    rows: Sequence[NodeVerdict]
    now: float
    chosen: Sequence[str] = ()
    usual: Sequence[str] = USUAL_COLUMNS
    pools: bool = False
    """Whether there are several pools. Otherwise the pool is shown only if it is `chosen`."""
    unit: str | None = None

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if not self.rows:
            yield text("No workers.")
            return
        yield from self._table(options.max_width)
        if self.unit and "price" in (self.chosen or self.usual) and any(row.price is not None for row in self.rows):
            yield text(f"Prices are in {self.unit} per hour.", "dim")

    def _table(self, room: int) -> RenderResult:
        rows = sorted(self.rows, key=lambda row: (self._flavor(row), row.phase is None, _in_natural_order(row.name)))
        telling = {"pool": self.pools, "market": any(row.spot for row in rows)}
        names = self.chosen or [name for name in self.usual if telling.get(name, True)]
        cells = {name: [text(COLUMNS[name](row, self.now)) for row in rows] for name in names}
        if not self.chosen:
            cells = {name: column for name, column in cells.items() if any(column)}
        if self.chosen or _width(cells) <= room:
            yield table(list(cells), zip(*cells.values(), strict=True), numbers=_NUMBERS)
            return
        cells = {name: column for name, column in cells.items() if name not in ("pool", "flavor", "market")}
        flavors = list(map(self._flavor, rows))
        if _width(cells) > room and (prefix := _shared_prefix(rows)):
            cells["name"] = [text(re.sub(f"^{re.escape(prefix)}", "…", row.name)) for row in rows]
            yield from _under_flavors(flavors, cells, room)
            yield text(f"… stands for {prefix}", "dim")
        else:
            yield from _under_flavors(flavors, cells, room)

    def _flavor(self, row: NodeVerdict) -> str:
        return flavor_of(row, pools=self.pools) + " (spot)" * row.spot


def _widths(cells: Mapping[str, Sequence[Text]]) -> dict[str, int]:
    return {name: max(len(name), *(cell.cell_len for cell in column)) for name, column in cells.items()}


def _width(cells: Mapping[str, Sequence[Text]]) -> int:
    return sum(_widths(cells).values()) + _GAP * (len(cells) - 1)


def _under_flavors(flavors: Sequence[str], cells: Mapping[str, Sequence[Text]], room: int) -> RenderResult:
    widths = _widths(cells)
    widths["name"] = max(8, widths["name"] - max(0, _width(cells) - room))

    def part(lines: Sequence[Sequence[Cell]], *, header: bool = False) -> Table:
        result = table(list(cells), lines, numbers=_NUMBERS)
        result.show_header = header
        for column, width in zip(result.columns, widths.values(), strict=True):
            column.width = width
        return result

    by_flavor = defaultdict(list)
    for flavor, line in zip(flavors, zip(*cells.values(), strict=True), strict=True):
        by_flavor[flavor].append(line)
    yield part([], header=True)
    for flavor, lines in by_flavor.items():
        yield text(f"{flavor or 'No flavor'}:", "italic")
        yield part(lines)


def _shared_prefix(rows: Sequence[NodeVerdict]) -> str:
    """Return the prefix that the longest worker names share, ending before a `-`, `_` or `.`."""
    longest = max(len(row.name) for row in rows)
    names = [re.split(r"(?=[-_.])", row.name)[:-1] for row in rows if len(row.name) > longest * 2 // 3]
    return "".join(parts[0] for parts in takewhile(lambda parts: len(set(parts)) == 1, zip(*names, strict=False)))


def _in_natural_order(name: str) -> str:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(12), name)


def by_reason(verdicts: Sequence[JobVerdict]) -> dict[JobReason, list[JobVerdict]]:
    groups: dict[JobReason, list[JobVerdict]] = {reason: [] for reason in JobReason}
    for verdict in verdicts:
        groups[verdict.reason].append(verdict)
    return {reason: group for reason, group in groups.items() if group}


def waiting_jobs(verdicts: Sequence[JobVerdict]) -> Table | Text:
    if not verdicts:
        return text("No jobs are waiting.")
    result = labelled([[text(heading, "bold") for heading in ("WAITING", "REASON", "WHY")]], columns=3)
    result.columns[0].justify = "right"
    for reason, group in by_reason(verdicts).items():
        tasks = sum(verdict.tasks for verdict in group)
        result.add_row(f"{tasks:,}", text(reason), Text("\n").join(_sentences(group)))
    return result


def _sentences(group: Sequence[JobVerdict]) -> Iterator[Text]:
    largest = sorted(group, key=lambda verdict: -verdict.tasks)
    for verdict in largest[:_SENTENCES_PER_REASON]:
        first, *others = verdict.jobs
        yield text(verdict.sentence(f"{first} (like {len(others):,} more)" if others else first))
    if rest := [job for verdict in largest[_SENTENCES_PER_REASON:] for job in verdict.jobs]:
        yield text(f"Also {some_of(rest)}.", "dim")


def node_json(row: NodeVerdict, unit: str | None) -> dict[str, object]:
    return {
        "name": row.name,
        "reason": row.reason,
        "detail": row.detail,
        "state": None if state_of(row) == "-" else state_of(row),
        "node": row.node or None,
        "pool": row.pool or None,
        "flavor": row.flavor or None,
        "market": market_of(row),
        "price": row.price,
        "unit": unit,
        "size": row.size.amounts(),
        "free": row.free.amounts(),
        "job_ids": row.running,
        "planned_jobs": row.planned_jobs,
        "until": iso_time(row.until),
    }


def job_json(job: str, verdict: JobVerdict) -> dict[str, object]:
    return {"id": job, "reason": verdict.reason, "detail": verdict.sentence(job)}
