"""Estimates, held against what the simulated world then does."""

from contextlib import closing

import pytest

from adapters.cli.estimating import estimate_job
from controller.model.units import HOUR, MINUTE
from tests.support.builders import PLAIN, SMALL, rules
from tests.support.embedded.fleet import Fleet

RUN = 20 * MINUTE


class Estimating(Fleet):
    def learn(self, **fields):
        jobs = [self.submit(RUN, **fields) for _ in range(100)]
        self.until(lambda: all(job.ended_at for job in jobs) and self.is_empty, within=2 * HOUR)

    def estimate(self, job):
        self.wait(6)
        return estimate_job(job.spec.id, self.seen, self.rules).estimate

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


@pytest.mark.parametrize("accounts", [{}, {"*": {"max_cost_per_hour": 4 * SMALL.price}}], ids=["apart", "one account"])
def test_jobs_that_the_limit_of_another_user_holds_back_are_not_ahead(fleet, accounts):
    fleet.learn(user="bob")
    limits = {"max_workers": 4, "users": {"ada": {"max_cost_per_hour": SMALL.price}}, "accounts": accounts}
    fleet.rules = rules(**PLAIN | limits)
    fleet.restart_controller()
    for _ in range(100):
        fleet.submit(RUN, user="ada", account="lab", time_limit_s=HOUR)
    fleet.wait(5 * MINUTE)
    job = fleet.submit(RUN, user="bob", account="lab")

    low, high = fleet.estimate(job).seconds

    assert low <= fleet.seconds_until_the_end_of(job) <= high < 1.5 * RUN


def test_jobs_that_are_held_back_are_not_expected_to_share_the_price_of_a_worker(fleet):
    fleet.learn(user="bob", cpus=1)
    fleet.rules = rules(**PLAIN | {"users": {"ada": {"max_cost_per_hour": SMALL.price / 2}}})
    fleet.restart_controller()
    for _ in range(3):
        fleet.submit(RUN, user="ada", cpus=1)

    assert fleet.estimate(fleet.submit(RUN, user="bob", cpus=1)).per_hour.high == SMALL.price


def test_a_job_that_cannot_afford_a_whole_worker_has_no_end(fleet):
    fleet.rules = rules(**PLAIN | {"users": {"ada": {"max_cost_per_hour": 0.6 * SMALL.price}}})
    fleet.restart_controller()
    job = fleet.submit(RUN, user="ada", cpus=1)

    assert fleet.estimate(job).seconds is None
    fleet.wait(HOUR)
    assert not job.runs
