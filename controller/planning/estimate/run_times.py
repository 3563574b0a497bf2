"""How long a job may run, as a distribution. The planner's `Forecast` gives only the one figure that it buys by."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import accumulate

from controller.model.units import DAY
from controller.planning.estimate.basis import Likeness, LikeRuns, Range
from controller.state.histogram import runs_in

# The quantiles at which a range ends. Run times have a long tail, so a range is narrowest if it leaves that out.
LOW, HIGH = 0.01, 0.87
# A run may be longer or shorter than one that was seen: by this logarithm, plus `FEW_RUNS` over the number of runs.
BLUR, FEW_RUNS = 0.1, 4
# A job that has outrun all others of its kind is taken to end within this many times as long as it has run.
OVERRUN = 2
# The next run may be unlike any that was seen. That weighs as one run, plus this share of runs of another kind.
OTHER_KIND = 0.5
_STEPS = 20

Weighted = tuple[float, float]


class Distribution:
    def __init__(self, values: Iterable[Weighted]) -> None:
        self.values = sorted(values)
        self._cumulated = list(accumulate(weight for _, weight in self.values))

    @property
    def mean(self) -> float:
        """Without the far end of the tail, which is guesswork and would outweigh the rest."""
        most = self.quantile(0.95)
        return sum(min(value, most) * weight for value, weight in self.values) / self._cumulated[-1]

    def quantile(self, share: float) -> float:
        return self.values[bisect_left(self._cumulated, share * self._cumulated[-1])][0]

    @property
    def range(self) -> Range:
        return Range(self.quantile(LOW), self.quantile(HIGH))


def run_time(like: LikeRuns, time_limit: float | None) -> Distribution | None:
    """Returns None if no like job has completed."""
    if not (runs := runs_in(like.completed)):
        return None
    blur = math.exp(BLUR + FEW_RUNS / runs)
    seen = [(seconds * by, weight / 3) for seconds, weight in _with_running(like) for by in (1 / blur, 1, blur)]
    surprise = 1 if like.likeness is Likeness.KIND else 1 + OTHER_KIND * runs
    unseen = _between(1, time_limit or DAY, surprise)
    return Distribution((min(seconds, time_limit or seconds), weight) for seconds, weight in (*seen, *unseen))


def time_left(times: Distribution | None, time_limit: float | None, elapsed: float) -> Range:
    """Returns how much longer a job that has run for `elapsed` seconds will run."""
    longer = [(seconds - elapsed, weight) for seconds, weight in times.values if seconds > elapsed] if times else []
    return Distribution(longer).range if longer else Range(0, max(0, (time_limit or math.inf) - elapsed))


def _with_running(like: LikeRuns) -> Iterator[Weighted]:
    """Short runs complete first, so by themselves they would mislead.

    Each running job is taken to end like one of the runs that took longer than it has, or else to overrun.
    """
    yield from like.completed
    for elapsed, jobs in like.running:
        longer = tuple((seconds, count) for seconds, count in like.completed if seconds > elapsed)
        weight = jobs / (runs_in(longer) + 1)
        yield from ((seconds, count * weight) for seconds, count in longer)
        yield from _between(elapsed, OVERRUN * elapsed, weight)


def _between(shortest: float, longest: float, weight: float) -> Iterator[Weighted]:
    """Spreads the weight evenly on a logarithmic scale."""
    return ((shortest * (longest / shortest) ** ((step + 0.5) / _STEPS), weight / _STEPS) for step in range(_STEPS))
