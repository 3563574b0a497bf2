"""Works out the ranges of a job's cost and end from its `Basis` alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from controller.model.units import HOUR
from controller.planning.estimate.basis import Basis, Bottleneck, Range
from controller.planning.estimate.run_times import HIGH, LOW, Distribution, run_time

# How much of the variance of their costs the tasks of one array share. Only the rest averages out in their sum.
CORRELATION = 0.8
# How full a worker is that jobs of any kind share, as equally likely cases.
FULLNESS = (1, 1, 0.9)


@dataclass(frozen=True, slots=True)
class Estimate:
    run_time: Range
    """Of one task, as is `per_hour`."""
    per_hour: Range | None
    """None if a flavor has no price."""
    cost: Range | None
    """Of all tasks."""
    seconds: Range | None
    """Until the last task ends. None if a limit leaves no room for even one."""


def estimate(basis: Basis) -> Estimate:
    times, rates = run_time(basis.like_runs, basis.time_limit), _rates(basis)
    per_hour = Range(min(rates), max(rates)) if rates else None
    if times is None:
        one = average = longest = Range(0, basis.time_limit or math.inf)
        cost = per_hour and Range(0, per_hour.high and basis.tasks * per_hour.high * one.high / HOUR)
    else:
        one, average, longest = times.range, _average(times, basis.tasks), _longest(times, basis.tasks)
        cost = _cost(times, rates, basis.tasks) if rates else None
    if any(part.on_own_nodes for part in basis.parts):
        per_hour, cost = (each and each._replace(low=0) for each in (per_hour, cost))
    seconds = _until_the_end(basis, average, longest)
    if seconds and any(budget.may_stop(cost) for budget in basis.budgets):
        # What a spent budget holds back may wait for the next period, or for several.
        seconds = seconds._replace(high=math.inf)
    return Estimate(one, per_hour, cost, seconds)


def _rates(basis: Basis) -> list[float]:
    """Returns what a task may be billed for an hour, as equally likely cases. Jobs pay for unused room too."""
    cases = []
    for part in basis.parts:
        if part.price is None or part.least is None or part.alone is None:
            return []
        shared = [min(part.price, part.least / full) for full in FULLNESS]
        # Like tasks are more likely to have a worker to themselves if it is bought for them.
        alone = [max(*shared, part.alone)] * (len(shared) if basis.needs_new_worker else 1)
        on_demand = [part.nodes * rate for rate in shared + alone]
        discount = part.spot_price / part.price if part.spot_price and part.price else 1
        cases.append(on_demand + [rate * discount for rate in on_demand])
    return [sum(case) for case in zip(*cases, strict=True)]


def _cost(times: Distribution, rates: Sequence[float], tasks: int) -> Range:
    costs = Distribution((seconds * rate / HOUR, weight) for seconds, weight in times.values for rate in rates)
    low, high = _average(costs, tasks)
    return Range(tasks * low, tasks * high)


def _independent(tasks: int) -> float:
    """Returns the number of unrelated tasks whose average varies as much as that of these, which are alike."""
    return 1 / (CORRELATION + (1 - CORRELATION) / tasks)


def _average(of_one: Distribution, tasks: int) -> Range:
    """Returns the range of the average over an array, which is nearer the mean than that of one task."""
    (low, high), mean, spread = of_one.range, of_one.mean, _independent(tasks) ** -0.5
    if tasks > 1:
        # One task seldom is among a kind's few long runs, but an array holds its share of them.
        high = max(high, mean)
    return Range(*(end**spread * mean ** (1 - spread) for end in (low, high)))


def _longest(times: Distribution, tasks: int) -> Range:
    return Range(*(times.quantile(share ** (1 / _independent(tasks))) for share in (LOW, HIGH)))


def _until_the_end(basis: Basis, average: Range, longest: Range) -> Range | None:
    if not all(each.room for each in basis.bottlenecks):
        return None
    waits = [Range(0, 0), *(_wait(each, basis.tasks, average) for each in basis.bottlenecks)]
    wait = Range(max(each.low for each in waits), max(each.high for each in waits))
    return Range(*map(sum, zip(basis.delay, wait, longest, strict=True)))


def _wait(limit: Bottleneck, tasks: int, average: Range) -> Range:
    """Returns the wait of the last task: at least until enough of the work ahead is done, and at most until all is."""
    ahead = limit.taken + tasks - 1
    if (excess := ahead + 1 - limit.room) <= 0:
        return Range(0, 0)
    own = Range(*((tasks - 1) * seconds for seconds in average)) if tasks > 1 else Range(0, 0)
    low, high = limit.work.low + own.low, limit.work.high + own.high
    return Range(low / limit.room * excess / ahead, high / min(ahead, limit.room))
