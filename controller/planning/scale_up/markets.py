"""Chooses between spot and on-demand by the expected cost, which includes the work that interruptions lose."""

import math
from collections.abc import Iterable
from functools import cache, cached_property
from statistics import fmean

from controller.model.pools import OfferingId
from controller.planning.inputs import PlanInput
from controller.planning.scale_up.demand import PendingGroup
from controller.planning.scale_up.forecast import Forecast
from controller.state.backoff import launch_key
from controller.state.interruptions import interruption_rates
from controller.state.offerings import Offering

# Where the policy plans without forecasts, a group's first jobs stand for the run times of all.
SAMPLED_JOBS = 20


class Markets:
    def __init__(self, inputs: PlanInput) -> None:
        self._inputs, self.offer_spot = inputs, inputs.offers_spot
        self.relative_cost = cache(self._relative_cost)
        self._run_time = cache(self._expected_run_time)

    def judge(self, groups: Iterable[PendingGroup]) -> None:
        for group in groups:
            group.suits_spot = any(self.is_spot_for(group, offering) for offering in group.shape.offerings)

    def is_spot_for(self, group: PendingGroup, offering: Offering) -> bool:
        return offering.spot is not None and self.relative_cost(group, offering) < 1

    def _relative_cost(self, group: PendingGroup, offering: Offering) -> float:
        """Returns what the group's work is expected to cost in the better market, as a share of on-demand's cost."""
        spot = offering.spot
        if not (spot and offering.price) or group.avoids_spot or self._was_refused(offering):
            return 1
        if not all(shape.taken_on(spot.spec) for shape in group.parts if offering in shape.offerings):
            return 1
        # A job loses its work when any of its workers goes.
        rate = self._rates[offering.id] * sum(shape.needs.nodes for shape in group.parts)
        seconds = self._run_time(group) + self._inputs.pools[offering.pool].lead_time
        return min(1, spot.price / offering.price * _time_with_restarts(rate * seconds))

    def _was_refused(self, offering: Offering) -> bool:
        backoff = self._inputs.pools[offering.pool].state.flavor_backoff.get(launch_key(offering.name, spot=True))
        return backoff is not None and not self._inputs.deadlines.passed_or_add(backoff.until)

    def _expected_run_time(self, group: PendingGroup) -> float:
        if self._inputs.policy.forecast:
            return group.run_time
        return fmean(map(self._forecast.run_time, group.jobs[:SAMPLED_JOBS]))

    @cached_property
    def _forecast(self) -> Forecast:
        return Forecast(self._inputs)

    @cached_property
    def _rates(self) -> dict[OfferingId, float]:
        by_pool = {name: interruption_rates(pool.state, self._inputs.now) for name, pool in self._inputs.pools.items()}
        return {OfferingId(pool, flavor): rate for pool, rates in by_pool.items() for flavor, rate in rates.items()}


def _time_with_restarts(lives: float) -> float:
    """Returns how many times its length a job takes on average, if it begins anew after each interruption.

    `lives` is that length over the mean time between interruptions, which come at random.
    """
    return math.expm1(min(lives, 100)) / lives
