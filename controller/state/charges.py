"""Who pays for which worker, from when until when. The budgets, the ledger and the metrics add up these charges."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum, auto
from itertools import groupby
from typing import NamedTuple

from controller.model.units import HOUR, MINUTE

# In every time zone, a day begins at a quarter of an hour.
QUARTER = 15 * MINUTE


class Use(StrEnum):
    JOB = auto()
    BOOT = auto()
    IDLE = auto()
    """The worker has joined and has no job, which includes its removal."""
    UNKNOWN = auto()


class Item(NamedTuple):
    """What a charge is for. A field that is not known, or does not apply, is empty."""

    use: Use
    pool: str = ""
    flavor: str = ""
    worker: str = ""
    user: str = ""
    account: str = ""
    job: str = ""
    estimated: bool = False


class Rate(NamedTuple):
    item: Item
    workers: float
    """The item's share of its worker."""
    per_hour: float


class Charge(NamedTuple):
    """Rates that held for some time. Negative ones take back an estimate."""

    start: float
    end: float
    rates: Sequence[Rate]

    def hours_since(self, moment: float) -> float:
        return max(0, self.end - max(self.start, moment)) / HOUR

    def taken_back(self) -> "Charge":
        return self._replace(rates=[Rate(item, -workers, -per_hour) for item, workers, per_hour in self.rates])


def merged_by_quarter(charges: Iterable[Charge]) -> Iterator[Charge]:
    """Merges consecutive charges that lie within one quarter of an hour, into one for each item."""
    # A charge that reaches into another quarter is a group of its own.
    for _, group in groupby(charges, key=lambda charge: (charge.start // QUARTER, charge.end // QUARTER)):
        yield from _merged(group)


def _merged(charges: Iterable[Charge]) -> Iterator[Charge]:
    starts: dict[Item, float] = {}
    ends: dict[Item, float] = {}
    worker_seconds, costs = defaultdict[Item, float](float), defaultdict[Item, float](float)
    for start, end, rates in charges:
        for item, workers, per_hour in rates:
            starts.setdefault(item, start)
            ends[item] = end
            worker_seconds[item] += workers * (end - start)
            costs[item] += per_hour * (end - start)
    for item, start in starts.items():
        seconds = ends[item] - start
        yield Charge(start, ends[item], [Rate(item, worker_seconds[item] / seconds, costs[item] / seconds)])
