"""What `cost` prints: a table, JSON or CSV."""

import csv
import re
from dataclasses import dataclass
from functools import cached_property, reduce
from io import StringIO

from rich.console import Group, RenderableType

from adapters._shared.text import printable
from adapters.cli.views.text import iso_time, table, text
from adapters.service.ledger import Books
from controller.model.schedule import local_time
from controller.model.units import MINUTE, format_money
from controller.state.bill import Amount, Bill, Split
from controller.state.charges import Use

# A controller that has workers writes the ledger about once a minute.
_BEHIND_AFTER = 3 * MINUTE
_MOST_SHOWN = 100
# Where the comma is the decimal sign, a spreadsheet begins a new cell after a semicolon.
_BEFORE_A_FORMULA = re.compile(r'(^|;)(?=[ "]*[-=+@＝＋－＠])')  # noqa: RUF001
_WITHOUT_A_JOB = {Use.BOOT: "booting", Use.IDLE: "idle", Use.UNKNOWN: "not known"}


@dataclass(frozen=True)
class Statement:
    bill: Bill
    split: Split
    since: float
    until: float | None
    books: Books

    @cached_property
    def rows(self) -> dict[str, Amount]:
        return self.bill.by(self.split.name_of)

    def as_json(self) -> dict[str, object]:
        total = self.bill.total
        return {
            "total": total.cost,
            "unit": self.books.unit,
            "estimated": total.estimated,
            "by": self.split,
            "since": iso_time(self.since),
            "until": iso_time(self.until),
            "charged_until": iso_time(self.books.charged_until),
            "no_job": {use: self.bill.cost_of(use) for use in _WITHOUT_A_JOB},
            "rows": [{"name": name, **amount._asdict()} for name, amount in self.rows.items()],
        }

    def as_csv(self) -> str:
        output = StringIO()
        writer = csv.writer(output, lineterminator="\n")
        writer.writerow(["name", "cost", "unit", "estimated", "worker_hours"])
        for name, amount in self.rows.items():
            cost, hours, estimated = (f"{max(0, figure):.6f}" for figure in amount)
            writer.writerow([as_cell(name), cost, as_cell(self.books.unit), estimated, hours])
        return output.getvalue()

    def as_text(self) -> RenderableType:
        period = f"since {self._time(self.since)}"
        if self.until is not None:
            period = f"from {self._time(self.since)} to {self._time(self.until)}"
        if not self.rows:
            return text(f"Nothing was spent {period} ({self.books.zone}).")
        total, unit = self.bill.total, self.books.unit
        digits = 2 if total.cost >= 1 else 4
        has_estimates = round(total.estimated, digits) > 0

        def cells(name: str, amount: Amount) -> list[str]:
            share = f"{amount.cost / total.cost:.0%}" if total.cost else ""
            figures = [name, f"{amount.cost:,.{digits}f}", share, f"{amount.worker_hours:,.1f}"]
            return [*figures, f"{amount.estimated:,.{digits}f}"] if has_estimates else figures

        numbers = [unit, "share", "worker-hours", *["estimated"] * has_estimates]
        rows = table([self.split, *numbers], (cells(*row) for row in self._dearest_rows()), numbers=numbers)
        costs = {words: self.bill.cost_of(use) for use, words in _WITHOUT_A_JOB.items()}
        parts = [f"{format_money(cost, unit)} {words}" for words, cost in costs.items() if round(cost, digits)]
        notes = [f"Without a job: {', '.join(parts)}."] if parts else []
        if has_estimates:
            notes.append(f"An estimate of {format_money(total.estimated, unit)} stands for time that was not watched.")
        if len(self.rows) > _MOST_SHOWN:
            notes.append("--json and --csv have every row.")
        if not total.cost:
            notes.append("These workers are free, or have no known price. `fleetkeeper flavors` shows which.")
        heading = text(f"Spent {period} ({self.books.zone}): {format_money(total.cost, unit)}", "bold")
        return Group(heading, "", rows, *([""] if notes else []), *map(text, notes))

    def warning(self, now: float) -> str:
        """Says so if the period reaches into time that is yet to be charged."""
        end, per_hour = self.books.charged_until, self.books.per_hour
        if not (end and per_hour and end < min(now, self.until or now) - _BEHIND_AFTER):
            return ""
        rate = f"{format_money(per_hour, self.books.unit)} an hour"
        return f"The ledger ends at {self._time(end)}, when the workers cost {rate}. The controller will add the rest."

    def _dearest_rows(self) -> list[tuple[str, Amount]]:
        """The rest become one row, so that the table still adds up."""
        rows = list(self.rows.items())
        if rest := [amount for _, amount in rows[_MOST_SHOWN:]]:
            return [*rows[:_MOST_SHOWN], (f"({len(rest):,} more)", reduce(Amount.plus, rest))]
        return rows

    def _time(self, at: float) -> str:
        return f"{local_time(at, self.books.zone):%Y-%m-%d %H:%M}"


def as_cell(name: str) -> str:
    """A spreadsheet takes a cell for text if it begins with an apostrophe."""
    return _BEFORE_A_FORMULA.sub(r"\1'", printable(name))
