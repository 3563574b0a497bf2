"""What each kind of job asked for and did not use, the request that would have done, and what that would have saved."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from enum import StrEnum, auto
from typing import NamedTuple

from controller.model.resources import Needs, Resources
from controller.model.units import GIB, HOUR
from controller.model.usage import Ending, JobUsage, TaskLayout, UsageRecords
from controller.planning.scale_up.shapes import Shapes
from controller.policy import HistoryRules
from controller.state.job_kinds import Kind
from controller.state.offerings import Offering

MEMORY_MARGIN = 1.25
# A mean hides the peaks. With twice the mean, a job takes less than half as long again, however high they were.
CPU_MARGIN = 2
_TIME_MARGIN = 1.25
# The share of a kind's runs that may have failed or lack usage, while the others still speak for it.
_MOST_IN_DOUBT = 0.1
_LEAST_SAVING = 0.05
# A node may have a little more memory than is expected of its flavor.
_EXPECTED_MEMORY = 0.9

_RunCosts = Mapping[tuple[str, float], float]
"""What runs really cost, by the job's id and start."""


class NoAdvice(StrEnum):
    """Why a kind of job is not told to ask for less."""

    OUT_OF_MEMORY = auto()
    NOT_COMPLETED = auto()
    NO_USAGE = auto()
    NO_FLAVOR = auto()
    NO_SAVING = auto()


class Advice(NamedTuple):
    size: Resources
    """What to ask for on each node."""
    mem_per_cpu_mib: int | None
    """The same memory, if it must be asked for with each CPU."""
    slowdown: float
    """How many times as long the job could take, at worst, for having fewer CPUs."""


class Waste(NamedTuple):
    kind: Kind
    size: Resources
    runs: int
    measured_runs: int
    """The runs that completed and have usage. The saving counts only these."""
    peak_mem_mib: int | None
    mean_cpus: float | None
    """The highest mean of any run."""
    exclusive: bool
    cost: float | None
    estimated: bool
    """Whether some of the cost comes from the flavors' prices, and not from what was paid."""
    advice: Advice | None = None
    saving: float | None = None
    no_advice: NoAdvice | None = None


def find_waste(
    usage: UsageRecords, offerings: Iterable[Offering], rules: HistoryRules, costs: Mapping[str, float]
) -> list[Waste]:
    """Returns one entry for each kind, the largest saving first and then the dearest.

    `costs` has what was paid for a job, by its id, where that is known.
    """
    kinds: dict[Kind, list[JobUsage]] = {}
    too_little: dict[Kind, int] = {}
    for run in usage.runs:
        if run.whole_memory and not usage.counts_memory:
            run = run._replace(job=run.job._replace(size=run.job.size._replace(mem_mib=0)), whole_memory=False)
        kind = Kind.of(run.job, rules)
        kinds.setdefault(kind, []).append(run)
        # Workflow tools try such a job again with more memory, and its samples may again miss the peak.
        if run.ending is Ending.OUT_OF_MEMORY:
            too_little[kind.of_any_size] = max(too_little.get(kind.of_any_size, 0), run.job.size.mem_mib)
    prices, paid = _Prices(offerings, counts_memory=usage.counts_memory), _by_run(costs, usage.runs)
    found = (_judge(kind, runs, too_little.get(kind.of_any_size, 0), prices, paid) for kind, runs in kinds.items())
    return sorted(found, key=lambda each: (not each.advice, -(each.saving or 0), -(each.cost or 0), each.kind))


def _by_run(costs: Mapping[str, float], runs: Sequence[JobUsage]) -> _RunCosts:
    """The runs of a requeued job share its cost by their length."""
    known, seconds = [run for run in runs if run.job.id in costs], defaultdict[str, float](float)
    for run in known:
        seconds[run.job.id] += run.seconds
    return {_key(run): costs[run.job.id] * run.seconds / (seconds[run.job.id] or 1) for run in known}


class _Rate(NamedTuple):
    """What an hour of a request's cheapest share of a worker costs."""

    weight: float
    price: float | None


class _Prices:
    def __init__(self, offerings: Iterable[Offering], *, counts_memory: bool) -> None:
        on_cluster = [replace(each, spec=replace(each.spec, counts_memory=counts_memory)) for each in offerings]
        self._shapes, self._counts_memory = Shapes(on_cluster, lambda _: True), counts_memory

    def is_safe(self, size: Resources, peak_mib: int) -> bool:
        """Whether the request's memory is set aside, or else its CPUs' share of any worker for it leaves the margin."""
        if self._counts_memory and size.mem_mib:
            return True
        mem_mib = size.mem_mib or peak_mib * MEMORY_MARGIN
        workers = (each.spec.size for each in self._shapes.of(Needs(size)).offerings)
        return all(worker.mem_mib * size.cpus >= mem_mib * worker.cpus for worker in workers)

    def of(self, size: Resources, *, whole_memory: bool = False) -> _Rate | None:
        """Returns None if no allowed flavor holds the size."""
        if whole_memory:
            size = size._replace(mem_mib=int(size.mem_mib * _EXPECTED_MEMORY))
        shares = self._shapes.of(Needs(size, whole_memory=whole_memory)).offerings
        if not shares:
            return None
        best = min(shares, key=lambda offering: offering.weight * shares[offering])
        return _Rate(best.weight * shares[best], None if best.price is None else best.price * shares[best])


def _judge(kind: Kind, runs: Sequence[JobUsage], too_little: int, prices: _Prices, paid: _RunCosts) -> Waste:
    size = Resources.largest({run.job.size for run in runs})
    measured = [run for run in runs if run.measured and run.ending is Ending.COMPLETED]
    rate = prices.of(size, whole_memory=all(run.whole_memory for run in runs))
    price = rate.price if rate else None
    waste = Waste(
        kind,
        size,
        runs=len(runs),
        measured_runs=len(measured),
        peak_mem_mib=max(run.peak_mem_mib for run in runs) if measured else None,
        mean_cpus=max(run.mean_cpus for run in runs if run.measured) if measured else None,
        exclusive=any(run.exclusive for run in runs),
        cost=_cost(runs, price, paid),
        estimated=any(_key(run) not in paid for run in runs),
    )
    if doubt := _doubt(runs, len(measured)):
        return waste._replace(no_advice=doubt)
    if not rate:
        return waste._replace(no_advice=NoAdvice.NO_FLAVOR)

    def share_saved(advice: Advice) -> float:
        new_rate = prices.of(advice.size)
        return round(1 - new_rate.weight * advice.slowdown / rate.weight, 9) if new_rate else 0

    peak = max(too_little, *(run.peak_mem_mib for run in runs))
    safe = (each for each in _smaller_requests(size, runs, peak, too_little) if prices.is_safe(each.size, peak))
    advice = max(safe, key=share_saved, default=None)
    if not advice or share_saved(advice) < _LEAST_SAVING or price == 0:
        return waste._replace(no_advice=NoAdvice.NO_SAVING)
    if price is None:
        return waste._replace(advice=advice)
    # A job that was alone on a worker has paid for more than its share, and a smaller request would not mend that.
    at_stake = sum(min(_listed(run, price), paid.get(_key(run), math.inf)) for run in measured)
    return waste._replace(advice=advice, saving=at_stake * share_saved(advice))


def _doubt(runs: Sequence[JobUsage], measured: int) -> NoAdvice | None:
    if any(run.ending is Ending.OUT_OF_MEMORY for run in runs):
        return NoAdvice.OUT_OF_MEMORY
    failed = sum(run.ending is Ending.FAILED for run in runs)
    unmeasured = sum(run.ending is Ending.COMPLETED for run in runs) - measured
    if measured and failed + unmeasured <= _MOST_IN_DOUBT * (failed + unmeasured + measured):
        return None
    return NoAdvice.NO_USAGE if unmeasured > failed else NoAdvice.NOT_COMPLETED


def _smaller_requests(size: Resources, runs: Sequence[JobUsage], peak: int, too_little: int) -> Iterator[Advice]:
    """Yields the requests that would have done, with the most CPUs first. Runs that did not complete count here too."""
    if 0 < size.mem_mib < peak * MEMORY_MARGIN:
        return
    layouts = {run.layout for run in runs}
    if TaskLayout.UNEVEN in layouts:
        per_cpu = _with_margin(max(too_little / size.cpus, *(run.peak_mem_per_cpu_mib for run in runs)))
        if per_cpu * size.cpus < size.mem_mib:
            yield Advice(size._replace(mem_mib=int(per_cpu * size.cpus)), per_cpu, 1)
        return
    size = size._replace(mem_mib=min(size.mem_mib, _with_margin(peak)))
    yield Advice(size, None, 1)
    if layouts == {TaskLayout.ONE_TASK} and (mean := max(run.mean_cpus for run in runs if run.measured)):
        time_used = max(run.seconds / (run.job.time_limit or math.inf) for run in runs)
        for cpus in reversed(range(math.ceil(mean * CPU_MARGIN), int(size.cpus))):
            # At worst, all the work was done in bursts that kept every CPU busy.
            slowdown = 1 + mean * (1 / cpus - 1 / size.cpus)
            if time_used * slowdown * _TIME_MARGIN <= 1:
                yield Advice(size._replace(cpus=cpus), None, slowdown)


def _with_margin(peak_mib: float) -> int:
    step = GIB if peak_mib > 8 * GIB else 128
    return math.ceil(peak_mib * MEMORY_MARGIN / step) * step


def _cost(runs: Sequence[JobUsage], price: float | None, paid: _RunCosts) -> float | None:
    known = sum(paid.get(_key(run), 0) for run in runs)
    if not (others := [run for run in runs if _key(run) not in paid]):
        return known
    return None if price is None else known + sum(_listed(run, price) for run in others)


def _listed(run: JobUsage, price: float) -> float:
    return price * run.job.nodes * run.seconds / HOUR


def _key(run: JobUsage) -> tuple[str, float]:
    return run.job.id, run.job.started_at
