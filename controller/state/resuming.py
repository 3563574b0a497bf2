"""Reconciles the journal's spending with the ledger's. The two are written apart, and either may be lost."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from controller.model.snapshot import Boot
from controller.model.units import HOUR, MINUTE
from controller.state.charges import Charge, Item, Rate, Use
from controller.state.clock import follow_clock
from controller.state.records import State
from controller.state.spending_record import Spending, Spent
from controller.state.totals import on_day_of, starts_of

# A ledger that is further behind the journal than this was not being written.
LONGEST_LAG = 5 * MINUTE
# Samples are rounded to six digits.
_ROUNDING = 1e-5


def resume(state: State, booked: State, boot: Boot, zone: str, now: float) -> State:
    """Returns the journal's state with the spending to carry on from.

    That is the ledger's, so every second after its last charge is charged once, whenever a crash came.
    """
    if not booked.spending.day:
        return replace(state, spending=replace(state.spending, rates=(), charges=()))
    state, booked = follow_clock(state, boot, now), follow_clock(booked, boot, now)
    if booked.at is not None and (state.at or 0) <= booked.at + LONGEST_LAG:
        spending = booked.spending
    else:
        spending = _at_least(on_day_of(state.spending, now, zone), on_day_of(booked.spending, now, zone))
    return replace(state, spending=replace(spending, rates=(), charges=()))


def _at_least(ours: Spending, booked: Spending) -> Spending:
    def larger(first: Mapping[str, Spent], second: Mapping[str, Spent]) -> dict[str, Spent]:
        pairs = {name: (first.get(name, Spent()), second.get(name, Spent())) for name in {*first, *second}}
        return {name: Spent(max(a.today, b.today), max(a.this_month, b.this_month)) for name, (a, b) in pairs.items()}

    return replace(
        ours,
        today=max(ours.today, booked.today),
        this_month=max(ours.this_month, booked.this_month),
        users=larger(ours.users, booked.users),
        accounts=larger(ours.accounts, booked.accounts),
    )


def shortfall(spent: Spending, booked: Spending, zone: str, since: float, until: float) -> Iterator[Charge]:
    """Yields estimates for what the totals hold beyond the ledger's, spread over the time that the ledger lacks."""
    midnight, first_of_month = starts_of(spent.day, zone)
    booked = on_day_of(replace(booked, jumped_by=0), midnight, zone)

    def missing(ours: Spending | Spent, theirs: Spending | Spent) -> tuple[float, float]:
        in_month = ours.this_month - theirs.this_month
        in_month = in_month if in_month > ours.this_month * _ROUNDING else 0
        today = min(in_month, max(0, ours.today - theirs.today))
        return in_month - today, today

    of_users = {name: missing(each, booked.users.get(name, Spent())) for name, each in spent.users.items()}
    for period, (first, last) in enumerate([(first_of_month, midnight), (midnight, max(until, midnight + 1))]):
        whole, of_jobs = missing(spent, booked)[period], sum(each[period] for each in of_users.values())
        # Users can lack more than the fleet does: samples hold the time of an outage, but as nobody's.
        share = min(1, whole / (of_jobs or 1))
        amounts = {Item(Use.JOB, user=name, estimated=True): each[period] * share for name, each in of_users.items()}
        amounts[Item(Use.UNKNOWN, estimated=True)] = whole - of_jobs
        end = min(last, until) if first < until else last
        start = since if first < since < end else first
        if start < end:
            rates = [Rate(item, 0, amount * HOUR / (end - start)) for item, amount in amounts.items() if amount > 0]
            yield Charge(start, end, rates)
