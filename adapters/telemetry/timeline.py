"""A fleet's history as plain values, which reports are drawn from.

`Sample` and the classes in it are the stored schema of `samples/v1/`: field names are the JSON keys, enum values
are stored as they are, and a named tuple is an array. A field that is renamed must keep its key as an alias.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum, auto
from typing import Any, NamedTuple, Self, TypeVar

from controller.model.pools import DEFAULT_POOL, OfferingId
from controller.state.bill import Bill

K = TypeVar("K")


class Usage(NamedTuple):
    """The part of the fleet that one flavor, pool or user accounts for."""

    workers: float = 0
    cost_per_hour: float = 0


class BudgetUse(NamedTuple):
    amount: float
    spent: float
    """What was spent since the day or month began."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Load:
    """The fleet at one moment, or on average over some time. What a source does not know stays 0 or empty."""

    busy_workers: float = 0
    idle_workers: float = 0
    starting_workers: float = 0
    leaving_workers: float = 0
    cpus: float = 0
    """The CPUs of the busy and idle workers. `mem_mib` and `gpus` count the same workers."""
    cpus_used: float = 0
    mem_mib: float = 0
    mem_mib_used: float = 0
    gpus: float = 0
    gpus_used: float = 0
    running_jobs: float = 0
    waiting_jobs: float = 0
    held_jobs: float = 0
    """The jobs that wait for something other than a worker. They are not among `waiting_jobs`."""
    cost_per_hour: float = 0
    flavors: Mapping[str, Usage] = field(default_factory=dict)
    """The usage by a flavor's bare name, in whichever pool."""
    pools: Mapping[str, Mapping[str, Usage]] = field(default_factory=dict)
    """The usage by pool and flavor. It is empty if the only pool is `default`, as before there were pools."""
    users: Mapping[str, Usage] = field(default_factory=dict)
    """The usage by user name, with each busy worker split among the owners of its jobs."""
    budgets: Mapping[str, BudgetUse] = field(default_factory=dict)
    """The fleet's budgets, by `day` and `month`. Over some time, each is as it stood when the most was spent."""

    @property
    def workers(self) -> float:
        return self.busy_workers + self.idle_workers + self.starting_workers + self.leaving_workers

    @property
    def offerings(self) -> dict[OfferingId, Usage]:
        pools = self.pools or {DEFAULT_POOL: self.flavors}
        return {OfferingId(pool, name): usage for pool, flavors in pools.items() for name, usage in flavors.items()}

    def with_offerings(self, offerings: Mapping[OfferingId, Usage], pool_names: Iterable[str]) -> Self:
        """The named pools are kept even without workers, so that a report can show that they were not used."""
        pools: dict[str, dict[str, Usage]] = {name: {} for name in pool_names}
        for (pool, flavor), usage in offerings.items():
            pools.setdefault(pool, {})[flavor] = usage
        flavors = summed((offering.flavor, 1, usage) for offering, usage in offerings.items())
        return replace(self, flavors=flavors, pools=pools if pools.keys() - {DEFAULT_POOL} else {})


class MarkKind(StrEnum):
    LAUNCHED = auto()
    DELETED = auto()
    FAILED = auto()
    PROBLEM = auto()
    FLEET_STATUS = auto()


@dataclass(frozen=True, slots=True)
class Mark:
    """An event on the timeline, such as the launch of `count` workers."""

    at: float
    what: MarkKind
    detail: str = ""
    count: int = 1


@dataclass(frozen=True, slots=True)
class Sample:
    start: float
    end: float
    load: Load
    waits: Mapping[int, int] = field(default_factory=dict)
    """How many jobs started, by the seconds that they had waited, rounded to two significant digits."""
    marks: tuple[Mark, ...] = ()

    @property
    def seconds(self) -> float:
        return self.end - self.start


@dataclass(frozen=True)
class Timeline:
    title: str
    samples: Sequence[Sample]
    """The samples, oldest first. Nothing is known of a gap between two."""
    currency: str = "credits"
    bill: Bill | None = None
    """What the ledger has for the period, gaps included. Without it, the samples tell what was spent."""
    billed_period: tuple[float, float] | None = None
    """The start and the end of the time that `bill` covers."""

    def between(self, since: float | None, until: float | None) -> "Timeline":
        """Keep only the samples that began in this period, so that adjacent reports count each sample once."""
        first = -math.inf if since is None else since
        last = math.inf if until is None else until
        return replace(self, samples=[sample for sample in self.samples if first <= sample.start < last])


_AMOUNTS = [each.name for each in fields(Load) if each.type is float]


def merged(samples: Sequence[Sample]) -> Sample:
    """Merge samples into one, whose load is their time-weighted mean."""
    seconds = sum(sample.seconds for sample in samples) or 1
    weighted = [(sample.seconds / seconds, sample.load) for sample in samples]
    amounts: dict[str, Any] = {name: _round(sum(w * getattr(load, name) for w, load in weighted)) for name in _AMOUNTS}
    waits: Counter[int] = Counter()
    for sample in samples:
        waits.update(sample.waits)
    offerings = _mean_usage((weight, load.offerings) for weight, load in weighted)
    users = _mean_usage((weight, load.users) for weight, load in weighted)
    marks = tuple(mark for sample in samples for mark in sample.marks)
    pools = (pool for _, load in weighted for pool in load.pools)
    mean = Load(**amounts, users=users, budgets=_most_spent(samples)).with_offerings(offerings, pools)
    return Sample(samples[0].start, samples[-1].end, mean, dict(waits), marks)


def summed(weighted: Iterable[tuple[K, float, Usage]]) -> dict[K, Usage]:
    """Add up (name, weight, usage) entries by name."""
    sums: defaultdict[K, Usage] = defaultdict(Usage)
    for name, weight, (workers, cost) in weighted:
        sums[name] = Usage(sums[name].workers + weight * workers, sums[name].cost_per_hour + weight * cost)
    return dict(sums)


def _mean_usage(weighted: Iterable[tuple[float, Mapping[K, Usage]]]) -> dict[K, Usage]:
    sums = summed((name, weight, usage) for weight, usages in weighted for name, usage in usages.items())
    return {name: Usage(*map(_round, usage)) for name, usage in sums.items() if any(usage)}


def _most_spent(samples: Sequence[Sample]) -> dict[str, BudgetUse]:
    """A mean would hide that a budget ran out shortly before it was renewed."""
    uses = sorted((each for sample in samples for each in sample.load.budgets.items()), key=lambda each: each[1].spent)
    return {period: BudgetUse(use.amount, _round(use.spent)) for period, use in uses}


def _round(amount: float) -> float:
    """Round to six significant digits, which is more than a report shows and halves the size of a stored sample."""
    return float(f"{amount:.6g}")
