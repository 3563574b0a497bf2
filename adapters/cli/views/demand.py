"""The demand table: a row for each present and planned worker, then the waiting jobs by reason."""

import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Table
from rich.text import Text

from adapters._shared.errors import UsageError
from adapters.cli.views.name_table import GAP, NameTable
from adapters.cli.views.text import Cell, gib, iso_time, labelled, money, text
from controller.model.cloud import Market
from controller.model.phase import Phase
from controller.model.plan import JobVerdict, NodeVerdict
from controller.model.pools import OfferingId
from controller.model.reasons import JobReason, NodeReason
from controller.model.units import format_duration, some_of

_SENTENCES_PER_REASON = 3
_NUMBER = "[-_.]?[0-9]+$"
_COLOURS = {Phase.READY: "green", Phase.DRAINING: "magenta", Phase.DELETING: "red", Phase.GONE: "dim"}


def state_of(row: NodeVerdict) -> str:
    return row.phase or ("planned" if row.reason is NodeReason.PLANNED else "-")


def flavor_of(row: NodeVerdict, *, pools: bool) -> str:
    """The row's flavor as it is typed: after its pool, if there are several `pools`."""
    return str(OfferingId(row.pool, row.flavor)) if pools and row.pool else row.flavor


def market_of(row: NodeVerdict) -> Market | None:
    """None for a node that is no worker of ours."""
    return (Market.SPOT if row.spot else Market.ON_DEMAND) if row.flavor else None


def _used(size: float, free: float, spelt: Callable[[float], str] = "{:g}".format) -> str:
    return f"{spelt(size - free)}/{spelt(size)}" if size else ""


class _Column(NamedTuple):
    heading: str
    width: int
    """What the longest real values take. The layout follows from this, so that it does not change with the fleet."""
    cell: Callable[[NodeVerdict, float], Cell]


COLUMNS: Mapping[str, _Column] = {
    "name": _Column("name", 36, lambda row, _: row.name),
    "node": _Column("node", 36, lambda row, _: row.node),
    "state": _Column(
        "state", 11, lambda row, _: text(state_of(row), _COLOURS.get(row.phase, "yellow") if row.phase else "cyan")
    ),
    "pool": _Column("pool", 12, lambda row, _: row.pool),
    "flavor": _Column("flavor", 33, lambda row, _: row.flavor),
    "market": _Column("market", 9, lambda row, _: market_of(row) or ""),
    "jobs": _Column("jobs\nrunning", 7, lambda row, _: str(len(row.running))),
    "job_ids": _Column("job_ids", 40, lambda row, _: some_of(row.running, 10)),
    "cpus": _Column("cpus\nused", 7, lambda row, _: _used(row.size.cpus, row.free.cpus)),
    "gib": _Column("gib\nused", 9, lambda row, _: _used(row.size.mem_mib, row.free.mem_mib, gib)),
    "gpus": _Column("gpus\nused", 4, lambda row, _: _used(row.size.gpus, row.free.gpus)),
    "scratch": _Column("scratch", 7, lambda row, _: gib(row.size.tmp_mib) if row.size.tmp_mib else ""),
    "price": _Column("price", 6, lambda row, _: "" if row.price is None else money(row.price)),
    "left": _Column("time\nleft", 6, lambda row, now: "" if row.until is None else format_duration(row.until - now)),
    "reason": _Column("reason", 11, lambda row, _: row.reason),
    "detail": _Column("detail", 40, lambda row, _: row.detail),
}
"""The columns by the names that `--columns` takes. There, `jobs` brings the planned jobs along."""
_ALL_COLUMNS = {**COLUMNS, "planned": _Column("jobs\nplanned", 7, lambda row, _: str(row.planned_jobs or ""))}
USUAL_COLUMNS = ("name", "state", "pool", "flavor", "jobs", "planned", "cpus", "gib", "gpus", "left", "reason")
_NUMBERS = {
    _ALL_COLUMNS[name].heading for name in ("jobs", "planned", "cpus", "gib", "gpus", "scratch", "price", "left")
}


def chosen_columns(typed: str | None) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(re.findall(r"[^,\s]+", (typed or "").lower())))
    for name in names:
        if name not in COLUMNS:
            raise UsageError(f"There is no column {name!r}.", f"Choose from {', '.join(COLUMNS)}.")
    return names


@dataclass(frozen=True)
class WorkerTable:
    """A table of workers. Without `chosen` columns, a narrow terminal gets them under their flavors."""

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
        rows = sorted(self.rows, key=lambda row: (self._flavor(row), row.phase is None, _in_natural_order(row.name)))
        yield from self._chosen_table(rows) if self.chosen else self._usual_table(rows, options.max_width)
        shown = set(self.chosen or self.usual)
        if shown & {"cpus", "gib", "gpus"} and any(row.planned_jobs for row in rows):
            yield text("USED includes the planned jobs.", "dim")
        if self.unit and "price" in shown and any(row.price is not None for row in rows):
            yield text(f"Prices are in {self.unit} per hour.", "dim")

    def _chosen_table(self, rows: Sequence[NodeVerdict]) -> RenderResult:
        """Yield one line for each row, however long, so that a pipe gets whole rows."""
        names = [each for name in self.chosen for each in (("jobs", "planned") if name == "jobs" else (name,))]
        yield NameTable(self._cells(names, rows), _NUMBERS).within(sys.maxsize)

    def _usual_table(self, rows: Sequence[NodeVerdict], room: int) -> RenderResult:
        telling = {"pool": self.pools, "gpus": any(row.size.gpus for row in rows)}
        names = [name for name in self.usual if telling.get(name, True)]
        if _usual_width(names) <= room:
            marked = [replace(row, flavor=row.flavor + " (spot)" * row.spot) for row in rows]
            yield NameTable(self._cells(names, marked), _NUMBERS).within(room)
            return
        names = [name for name in names if name not in ("pool", "flavor")]
        grouped = NameTable(self._cells(names, rows), _NUMBERS, [self._flavor(row) or "No flavor" for row in rows])
        if _usual_width(names) > room and (stem := _commonest_stem(rows, longer_than=grouped.room_for_names(room))):
            shortened = [replace(row, name=re.sub(f"^{re.escape(stem)}(?={_NUMBER})", "…", row.name)) for row in rows]
            yield replace(grouped, columns=self._cells(names, shortened)).within(room)
            yield text(f"… stands for {stem}", "dim")
        else:
            yield grouped.within(room)

    def _cells(self, names: Sequence[str], rows: Sequence[NodeVerdict]) -> dict[str, list[Cell]]:
        columns = (_ALL_COLUMNS[name] for name in names)
        return {column.heading: [column.cell(row, self.now) for row in rows] for column in columns}

    def _flavor(self, row: NodeVerdict) -> str:
        return flavor_of(row, pools=self.pools) + " (spot)" * row.spot


def _usual_width(names: Sequence[str]) -> int:
    return sum(_ALL_COLUMNS[name].width + GAP for name in names) - GAP


def _commonest_stem(rows: Sequence[NodeVerdict], *, longer_than: int) -> str:
    """Return what stands before the last number in most of the long names, or "" if no two of them share that."""
    matches = (re.fullmatch(f"(.+?){_NUMBER}", row.name) for row in rows if len(row.name) > longer_than and row.phase)
    stems = Counter(match[1] for match in matches if match)
    return next((stem for stem, count in stems.most_common(1) if count > 1), "")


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
    return {"id": job, "reason": verdict.reason, "detail": verdict.sentence(job), "setting": verdict.setting or None}
