"""Adds charges up by calendar day and month, for the fleet and for each user and account."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from controller.model.schedule import local_time
from controller.state.charges import Charge, Use
from controller.state.spending_record import Spending, Spent


@lru_cache(maxsize=2)
def starts_of(day: str, zone: str) -> tuple[float, float]:
    """Returns when the day began, and when its month did."""
    midnight = datetime.fromisoformat(day).replace(tzinfo=ZoneInfo(zone))
    return midnight.timestamp(), midnight.replace(day=1).timestamp()


def on_day_of(spending: Spending, now: float, zone: str) -> Spending:
    """Returns the spending with the totals of an earlier day or month cleared."""
    day = local_time(now - spending.jumped_by, zone).date().isoformat()
    if day <= spending.day:
        return spending if day == spending.day else replace(spending, day=day)
    if day[:7] != spending.day[:7]:
        return replace(spending, day=day, today=0, this_month=0, users={}, accounts={})
    users, accounts = (
        {name: replace(spent, today=0) for name, spent in each.items()} for each in (spending.users, spending.accounts)
    )
    return replace(spending, day=day, today=0, users=users, accounts=accounts)


def with_charges(spending: Spending, charges: Iterable[Charge], zone: str) -> Spending:
    """Returns the spending with the charges in its totals, and with each `per_hour` as its rates give it."""
    midnight, first_of_month = starts_of(spending.day, zone)
    today, this_month = spending.today, spending.this_month
    by_payer: defaultdict[tuple[str, str], list[float]] = defaultdict(lambda: [0, 0, 0])
    for charge in charges:
        hours_today, hours_this_month = charge.hours_since(midnight), charge.hours_since(first_of_month)
        for item, _, per_hour in charge.rates:
            today += per_hour * hours_today
            this_month += per_hour * hours_this_month
            if item.use is Use.JOB:
                added = by_payer[item.user, item.account]
                added[0] += per_hour * hours_today
                added[1] += per_hour * hours_this_month
    for item, _, per_hour in spending.rates:
        if item.use is Use.JOB:
            by_payer[item.user, item.account][2] += per_hour
    return replace(
        spending,
        today=max(0, today),
        this_month=max(0, this_month),
        per_hour=sum(meter.per_hour for meter in spending.meters.values() if not meter.stopped_at),
        users=_plus(spending.users, ((user, added) for (user, _), added in by_payer.items())),
        accounts=_plus(spending.accounts, ((account, added) for (_, account), added in by_payer.items())),
    )


def _plus(spent: Mapping[str, Spent], additions: Iterable[tuple[str, list[float]]]) -> dict[str, Spent]:
    result = {
        name: Spent(old.today, old.this_month) if old.per_hour else old for name, old in spent.items() if old.this_month
    }
    for name, (today, this_month, per_hour) in additions:
        if this_month or per_hour:
            old = result.get(name) or Spent()
            result[name] = Spent(old.today + today, old.this_month + this_month, old.per_hour + per_hour)
    return result
