"""What was spent in some period, and its splits. All of them add up the same lines, and so to the same total."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple, Self, TypeVar

from controller.model.units import HOUR
from controller.state.charges import Charge, Item, Use

K = TypeVar("K", bound=Hashable)

NO_JOB, _NO_ACCOUNT, _OTHER_JOBS, UNKNOWN = _OUR_NAMES = "(no job)", "(no account)", "(other jobs)", "(unknown)"


class Split(StrEnum):
    USER = auto()
    ACCOUNT = auto()
    JOB = auto()
    FLAVOR = auto()
    POOL = auto()

    def name_of(self, item: Item) -> str:
        if item.use is not Use.JOB and self in (Split.USER, Split.ACCOUNT, Split.JOB):
            return NO_JOB
        name: str = getattr(item, self)
        if name in _OUR_NAMES:
            return f'"{name}"'
        return name or {Split.ACCOUNT: _NO_ACCOUNT, Split.JOB: _OTHER_JOBS}.get(self, UNKNOWN)


class Amount(NamedTuple):
    cost: float = 0
    worker_hours: float = 0
    estimated: float = 0
    """The part of `cost` that is an estimate."""

    def plus(self, other: "Amount") -> "Amount":
        return Amount(self.cost + other.cost, self.worker_hours + other.worker_hours, self.estimated + other.estimated)


@dataclass(frozen=True)
class Bill:
    lines: Mapping[Item, Amount]

    @classmethod
    def of(cls, charges: Iterable[Charge], since: float, until: float) -> Self:
        lines = defaultdict[Item, Amount](Amount)
        for start, end, rates in charges:
            hours = (min(end, until) - max(start, since)) / HOUR
            for item, workers, per_hour in rates if hours > 0 else ():
                cost = per_hour * hours
                lines[item] = lines[item].plus(Amount(cost, workers * hours, cost * item.estimated))
        return cls(dict(lines))

    @property
    def total(self) -> Amount:
        return Amount(*map(sum, zip(*self.lines.values(), strict=True)))

    def by(self, key: Callable[[Item], K]) -> dict[K, Amount]:
        """Returns the subtotals, dearest first."""
        sums = defaultdict[K, Amount](Amount)
        for item, amount in self.lines.items():
            name = key(item)
            sums[name] = sums[name].plus(amount)
        return dict(sorted(sums.items(), key=lambda entry: entry[1], reverse=True))

    def cost_of(self, use: Use) -> float:
        return sum(amount.cost for item, amount in self.lines.items() if item.use is use)
