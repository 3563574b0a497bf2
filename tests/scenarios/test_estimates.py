"""Estimates, held against what the simulated world then does."""

from contextlib import closing

import pytest

from controller.model.units import HOUR, MINUTE
from controller.planning.estimate.gathering import basis_of
from controller.planning.estimate.ranges import estimate
from controller.planning.inputs import PlanInput
from tests.support.builders import PLAIN, SMALL, rules
from tests.support.embedded.fleet import Fleet

RUN = 20 * MINUTE


class Estimating(Fleet):
    def publish(self, publication):
        super().publish(publication)
        self.seen = publication

    def learn(self, **fields):
        jobs = [self.submit(RUN, **fields) for _ in range(100)]
        self.until(lambda: all(job.ended_at for job in jobs) and self.is_empty, within=2 * HOUR)

    def estimate(self, job):
        self.wait(6)
        seen = self.seen
        (shown,) = (each for each in seen.snapshot.cluster.view.jobs if each.id == job.spec.id)
        return estimate(
            basis_of(shown, self.why(job).reason, PlanInput.of(seen.snapshot, seen.state, self.rules, seen.at))
        )

    def seconds_until_the_end_of(self, job):
        began = self.now
        self.until(lambda: job.ended_at, within=5 * HOUR)
        return job.ended_at - began


@pytest.fixture
def fleet():
    with closing(Estimating()) as fleet:
        yield fleet


def test_a_lone_job_is_expected_to_pay_for_the_room_that_it_leaves_unused(fleet):
    fleet.learn(cpus=1)
    job = fleet.submit(RUN, cpus=1)

    expected = fleet.estimate(job)

    whole_worker = SMALL.price * RUN / HOUR
    assert expected.cost.low <= whole_worker <= expected.cost.high < 1.3 * whole_worker
    assert expected.seconds.low <= fleet.seconds_until_the_end_of(job) <= expected.seconds.high < 1.5 * RUN


@pytest.mark.parametrize(
    "limit",
    [
        {"max_workers": 2},
        {"max_cost_per_hour": 2 * SMALL.price},
        {"users": {"*": {"max_cost_per_hour": 2 * SMALL.price}}},
    ],
    ids=lambda limit: next(iter(limit)),
)
def test_the_end_allows_for_the_jobs_ahead_under_a_limit(fleet, limit):
    fleet.learn(user="ada")
    fleet.rules = rules(**PLAIN | limit)
    fleet.restart_controller()
    *_, last = (fleet.submit(RUN, user="ada") for _ in range(12))

    low, high = fleet.estimate(last).seconds

    truth = fleet.seconds_until_the_end_of(last)
    assert truth > 6 * RUN
    assert 0.6 * truth < low <= truth <= high < 1.5 * truth
