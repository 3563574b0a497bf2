"""The ledger's rows: charges summed by item and period. Older rows have longer periods, and name less."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import IntEnum
from functools import lru_cache
from sqlite3 import Connection
from zoneinfo import ZoneInfo

from pydantic import FiniteFloat, TypeAdapter

from controller.model.units import HOUR
from controller.state.bill import Amount, Bill
from controller.state.charges import QUARTER, Charge, Item, Use

MOST_JOB_ROWS = 500_000

_KEY = "grain, period, use, pool, flavor, worker, user, account, job, estimated"
TABLE = f"""
CREATE TABLE charges (
    grain INTEGER, period INTEGER, use TEXT, pool TEXT, flavor TEXT, worker TEXT, user TEXT, account TEXT, job TEXT,
    estimated INTEGER, first REAL, last REAL, worker_hours REAL, cost REAL, PRIMARY KEY ({_KEY})
) WITHOUT ROWID;
"""
# SQLite before 3.35 needs the conflict's columns.
_ADD_UP = f"""
ON CONFLICT ({_KEY}) DO UPDATE SET first = min(first, excluded.first), last = max(last, excluded.last),
    worker_hours = worker_hours + excluded.worker_hours, cost = cost + excluded.cost
"""
# What the rounding of floats leaves of an estimate that was taken back.
_IS_NOTHING = "abs(worker_hours) < 1e-7 AND abs(cost) < 1e-6"
_LINE = TypeAdapter(tuple[Use, str, str, str, str, str, str, bool, FiniteFloat, FiniteFloat])


class Grain(IntEnum):
    """A row's period, and whether it names the job. The numbers are stored."""

    QUARTER = 0
    DAY_BY_JOB = 1
    DAY = 2
    MONTH = 3


DAYS_KEPT = {Grain.QUARTER: 3, Grain.DAY_BY_JOB: 100, Grain.DAY: 400}


@dataclass(slots=True)
class _Sum:
    first: float
    last: float
    worker_hours: float = 0
    cost: float = 0


class Rows:
    """Charges that are summed in memory, until they are added to the table."""

    def __init__(self, zone: str) -> None:
        self._zone = zone
        self._sums: dict[tuple[Grain, int, Item], _Sum] = {}

    def __len__(self) -> int:
        return len(self._sums)

    def add(self, charges: Iterable[Charge], today: str) -> None:
        for charge in charges:
            for grain, period, start, end in self._periods(charge, today):
                for item, workers, per_hour in charge.rates:
                    key = grain, period, _at_grain(item, grain)
                    row = self._sums.get(key) or self._sums.setdefault(key, _Sum(start, end))
                    row.first, row.last = min(row.first, start), max(row.last, end)
                    row.worker_hours += workers * (end - start) / HOUR
                    row.cost += per_hour * (end - start) / HOUR

    def _periods(self, charge: Charge, today: str) -> Iterator[tuple[Grain, int, float, float]]:
        start = charge.start
        while start < charge.end:
            grain = next((each for each in DAYS_KEPT if start >= _kept_since(each, today, self._zone)), Grain.MONTH)
            period, following = _period(grain, int(start // QUARTER * QUARTER), self._zone)
            yield grain, period, start, min(charge.end, following)
            start = following

    def store(self, connection: Connection) -> None:
        rows = [
            (int(grain), period, *item, row.first, row.last, row.worker_hours, row.cost)
            for (grain, period, item), row in self._sums.items()
        ]
        connection.executemany(f"INSERT INTO charges VALUES ({', '.join('?' * 14)}) {_ADD_UP}", rows)
        delete = f"DELETE FROM charges WHERE ({_KEY}) = ({', '.join('?' * 10)}) AND {_IS_NOTHING}"
        connection.executemany(delete, (row[:10] for row in rows if row[2] is Use.UNKNOWN))


def _at_grain(item: Item, grain: Grain) -> Item:
    return item if grain is Grain.QUARTER else item._replace(worker="", job=item.job * (grain is Grain.DAY_BY_JOB))


@lru_cache(maxsize=16)
def _kept_since(grain: Grain, today: str, zone: str) -> float:
    return (datetime.fromisoformat(today).replace(tzinfo=ZoneInfo(zone)) - timedelta(DAYS_KEPT[grain])).timestamp()


@lru_cache(maxsize=1024)
def _period(grain: Grain, quarter: int, zone: str) -> tuple[int, int]:
    """Returns the start and the end of the period that holds this quarter of an hour."""
    if grain is Grain.QUARTER:
        return quarter, quarter + QUARTER
    start = datetime.fromtimestamp(quarter, ZoneInfo(zone)).replace(hour=0, minute=0, second=0, fold=0)
    end = start + timedelta(1)
    if grain is Grain.MONTH:
        start = start.replace(day=1)
        end = (start + timedelta(31)).replace(day=1)
    return int(start.timestamp()), int(end.timestamp())


def roll_up(connection: Connection, today: str, zone: str) -> None:
    """Sums the rows that have grown too old for their grain into the next."""
    connection.create_function("period_of", 2, lambda grain, at: _period(Grain(grain), at, zone)[0])
    for grain in DAYS_KEPT:
        before, coarser = _kept_since(grain, today, zone), Grain(grain + 1)
        if grain in (Grain.QUARTER, Grain.DAY_BY_JOB):
            query = "SELECT period + 1 FROM charges WHERE grain = ? ORDER BY period DESC LIMIT 1 OFFSET ?"
            before = max([before, *(connection.execute(query, (int(grain), MOST_JOB_ROWS)).fetchone() or ())])
        old = f"FROM charges WHERE grain = {grain} AND period < ?"
        job = "job" if coarser is Grain.DAY_BY_JOB else "''"
        key = f"{coarser}, period_of({coarser}, period), use, pool, flavor, '', user, account, {job}, estimated"
        insert = f"INSERT INTO charges SELECT {key}, first, last, worker_hours, cost {old} {_ADD_UP}"
        connection.execute(insert, (before,))
        connection.execute(f"DELETE {old}", (before,))


def read_bill(connection: Connection, since: float, until: float, *, by_job: bool) -> Bill:
    """A row that lies partly in the period counts in proportion. A damaged value raises a `ValidationError`."""
    part = "(min(last, :until) - max(first, :since)) / (last - first)"
    rows = connection.execute(
        f"""SELECT use, pool, flavor, '', user, account, {"job" if by_job else "''"}, estimated,
        sum(cost * {part}), sum(worker_hours * {part})
        FROM charges WHERE first < :until AND last > :since GROUP BY 1, 2, 3, 5, 6, 7, 8""",
        {"since": since, "until": until},
    ).fetchall()  # The controller cannot write until the last row has been fetched.
    return Bill(
        {
            Item._make((*names, estimated)): Amount(cost, hours, cost * estimated)
            for *names, estimated, cost, hours in map(_LINE.validate_python, rows)
        }
    )


def first_charged(connection: Connection, since: float, until: float) -> float:
    """Returns the period's first moment that has a charge, or else its end."""
    query = "SELECT max(:since, coalesce(min(first), :until)) FROM charges WHERE first < :until AND last > :since"
    return float(connection.execute(query, {"since": since, "until": until}).fetchone()[0])
