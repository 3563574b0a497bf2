"""The text and figures of a report, which the image and the HTML page share."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, tzinfo
from typing import NamedTuple

from adapters._shared.text import printable
from adapters.telemetry.colors import AMBER, BLUE, FLAVOR_COLORS, GREEN, GREY, MUTED, RED, VIOLET
from adapters.telemetry.timeline import MarkKind, Timeline
from adapters.telemetry.totals import FlavorSubtotal, Subtotal, totals_of
from controller.model.units import HOUR, format_duration
from controller.state.bill import NO_JOB, UNKNOWN

MARK_STYLES = {
    MarkKind.LAUNCHED: ("launched", GREEN),
    MarkKind.DELETED: ("deleted", MUTED),
    MarkKind.FAILED: ("worker failed", RED),
    MarkKind.PROBLEM: ("problem", AMBER),
    MarkKind.FLEET_STATUS: ("fleet status", VIOLET),
}


class Headline(NamedTuple):
    label: str
    value: str
    note: str


class ReportRow(NamedTuple):
    name: str
    worker_hours: float
    cost: float
    share: float
    """The row's share of the cost, or of the worker-hours if no prices are known."""
    color: str


class NotableEvent(NamedTuple):
    when: str
    what: str
    color: str
    detail: str


class Summary:
    def __init__(self, timeline: Timeline, zone: tzinfo) -> None:
        self.timeline = timeline
        self.zone = zone
        self.totals = totals_of(timeline)
        self.title = label(timeline.title, 70)

    @property
    def period(self) -> str:
        start, end = self.totals.start, self.totals.end
        text = f"{self._time(start)} to {self._time(end)} ({self.zone}), {format_duration(end - start)}"
        unwatched = end - start - self.totals.watched_hours * HOUR
        if unwatched > (end - start) / 100:
            what = "Only the costs and worker-hours include" if self.timeline.bill else "The totals leave out"
            return f"{text}. {what} {format_duration(unwatched)} for which there are no samples."
        return text

    @property
    def headlines(self) -> list[Headline]:
        totals, waits = self.totals, self.totals.waits
        has_prices = totals.cost or not totals.worker_hours
        unit = self.timeline.currency
        unit += f", {amount(totals.estimated)} estimated" if totals.estimated >= 0.005 else ""
        spent = (amount(totals.cost), unit) if has_prices else ("n/a", "no prices are known")
        launches = f"{totals.launched:,} launched, {totals.failed:,} failed"
        median, p95 = ("n/a", "no waits are known"), ("n/a", "")
        if waits:
            median = format_duration(waits.median), f"of {waits.jobs:,} jobs started"
            p95 = format_duration(waits.p95), f"the longest {format_duration(waits.longest)}"
        return [
            Headline("Spent", *spent),
            Headline("Worker-hours", amount(totals.worker_hours), launches),
            Headline("Idle", _percent(totals.idle_share), "of the worker-hours"),
            Headline("CPUs allocated", _percent(totals.cpu_share), "on joined workers"),
            Headline("Median wait", *median),
            Headline("95% waited up to", *p95),
        ]

    @property
    def several_pools(self) -> bool:
        return sum(bool(pool.name) for pool in self.totals.pools) > 1

    def name_of(self, flavor: FlavorSubtotal) -> str:
        return str(flavor.offering) if self.several_pools and flavor.pool else flavor.name

    def pools(self, most: int) -> list[ReportRow]:
        return [self._row(pool, MUTED) for pool in _top(self.totals.pools, most)] if self.several_pools else []

    def flavors(self, most: int) -> list[ReportRow]:
        colors = [*FLAVOR_COLORS, *[GREY] * most]
        named = [replace(flavor, name=self.name_of(flavor)) for flavor in self.totals.flavors]
        return list(map(self._row, _top(named, most), colors))

    def users(self, most: int) -> list[ReportRow]:
        totals = self.totals
        if not totals.users:
            return []
        hours = totals.worker_hours - sum(user.worker_hours for user in totals.users)
        idle = Subtotal(NO_JOB, max(0, hours), max(0, totals.cost - sum(user.cost for user in totals.users)))
        return [*(self._row(user, BLUE) for user in _top(totals.users, most - 1)), self._row(idle, GREY)]

    @property
    def notable_events(self) -> list[NotableEvent]:
        """The events other than launches and deletions, oldest first."""
        return [
            NotableEvent(self._time(mark.at), *MARK_STYLES[mark.what], label(mark.detail, 400))
            for sample in self.timeline.samples
            for mark in sample.marks
            if mark.what not in (MarkKind.LAUNCHED, MarkKind.DELETED)
        ]

    def _row(self, share: Subtotal, color: str) -> ReportRow:
        totals = self.totals
        part = share.cost / totals.cost if totals.cost else share.worker_hours / (totals.worker_hours or 1)
        return ReportRow(printable(share.name or UNKNOWN), share.worker_hours, share.cost, part, color)

    def _time(self, at: float) -> str:
        return f"{datetime.fromtimestamp(at, self.zone):%Y-%m-%d %H:%M}"


def label(text: str, width: int) -> str:
    shown = printable(text)
    return shown if len(shown) <= width else f"{shown[: width - 1]}…"


def amount(value: float) -> str:
    return f"{value:,.{0 if value >= 100 or not value else 1 if value >= 10 else 2}f}"


def _percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.0%}"


def _top(shares: Sequence[Subtotal], most: int) -> Sequence[Subtotal]:
    if len(shares) <= most:
        return shares
    rest = shares[most - 1 :]
    others = Subtotal(f"({len(rest)} others)", sum(s.worker_hours for s in rest), sum(s.cost for s in rest))
    return [*shares[: most - 1], others]
