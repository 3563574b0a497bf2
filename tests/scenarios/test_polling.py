"""A steady fleet reads the cloud once a minute, and is no slower for it."""

import pytest

from controller.model.cluster import Hold
from controller.model.requests import RequestKind
from controller.model.units import HOUR, MINUTE
from tests.support.builders import LARGE, SMALL, sold_out


@pytest.fixture
def new_fleet(new_fleet):
    def build(*flavors, steady_interval=MINUTE, **settings):
        fleet = new_fleet(*flavors, running=False, **settings)
        fleet.steady_poll_interval = steady_interval
        fleet.run_controller()
        return fleet

    return build


def reads_in_ten_minutes(fleet):
    before = len(fleet.calls["provider.observe"])
    fleet.wait(10 * MINUTE)
    return len(fleet.calls["provider.observe"]) - before


def test_an_empty_fleet_a_working_one_a_full_one_and_a_stopped_one_are_read_once_a_minute(new_fleet):
    fleet = new_fleet(max_workers=1)
    fleet.wait(2 * MINUTE)
    assert reads_in_ten_minutes(fleet) == 10

    fleet.run_job()
    fleet.world.holds[fleet.submit().spec.id] = Hold.HELD
    fleet.wait(MINUTE)
    assert reads_in_ten_minutes(fleet) == 10

    fleet.submit()
    fleet.wait(MINUTE)
    assert reads_in_ten_minutes(fleet) == 10

    fleet.stop()
    fleet.wait(HOUR)
    assert (reads_in_ten_minutes(fleet), fleet.plan.problems) == (10, ())


@pytest.mark.parametrize("submitted_at", range(300, 360, 7))
def test_a_job_starts_and_its_worker_goes_no_later_than_with_a_read_every_ten_seconds(new_fleet, submitted_at):
    def times(fleet):
        fleet.wait(submitted_at)
        job = fleet.submit(5 * MINUTE)
        fleet.until(lambda: job.ended_at and fleet.is_empty, HOUR)
        return fleet.calls["provider.launch"][0].at, job.ended_at, fleet.now

    steady, constant = times(new_fleet()), times(new_fleet(steady_interval=0))

    assert all(ours <= theirs for ours, theirs in zip(steady, constant, strict=True)), (steady, constant)


@pytest.mark.parametrize("settings", [{}, {"min_workers": 1}, {"spare_workers": 1}], ids=str)
def test_quota_that_comes_free_is_seen_within_ten_seconds_by_whatever_waits_for_it(new_fleet, settings):
    fleet = new_fleet(**settings)
    fleet.cloud.listed_as["small"] = sold_out(SMALL)
    if not settings:
        fleet.submit()
    fleet.wait(5 * MINUTE + 15)
    assert fleet.workers == []

    fleet.cloud.listed_as.clear()

    fleet.until(lambda: fleet.workers, within=11)


def test_a_job_does_not_wait_on_a_quota_that_has_come_free_since_the_last_read(new_fleet):
    fleet = new_fleet()
    fleet.cloud.listed_as["small"] = sold_out(SMALL)
    fleet.wait(5 * MINUTE + 25)
    fleet.cloud.listed_as.clear()

    fleet.submit()

    fleet.until(lambda: fleet.workers, within=6)


def test_a_job_gets_the_cheap_flavor_that_has_come_free_since_the_last_read(new_fleet):
    fleet = new_fleet(SMALL, LARGE)
    fleet.cloud.listed_as["small"] = sold_out(SMALL)
    fleet.wait(5 * MINUTE + 25)
    fleet.cloud.listed_as.clear()

    fleet.run_job()

    assert fleet.bought == ["small"]


def test_a_worker_that_was_added_in_the_cloud_since_the_last_read_counts_against_the_limit(new_fleet):
    fleet = new_fleet(max_workers=1)
    fleet.wait(5 * MINUTE + 25)
    fleet.cloud.create(SMALL)

    fleet.run_job()

    assert fleet.workers == ["w1"]


def test_an_operator_is_answered_from_a_new_read(new_fleet):
    fleet = new_fleet()
    fleet.cloud.listed_as["small"] = sold_out(SMALL)
    fleet.wait(5 * MINUTE + 25)
    fleet.cloud.listed_as.clear()

    request = fleet.ask(RequestKind.ADD, flavor="small", count=1)

    fleet.until(lambda: fleet.workers, within=3)
    assert fleet.answer_to(request).ok


def test_a_request_is_answered_at_once_also_if_the_new_read_shows_no_change(new_fleet):
    fleet = new_fleet()
    fleet.wait(5 * MINUTE + 25)

    assert "no such worker" in fleet.answer_to(fleet.ask(RequestKind.REMOVE, "w9"), within=3).message


def test_a_worker_that_dies_under_a_job_is_replaced_as_soon_as_before(new_fleet):
    def seconds_until_replaced(fleet):
        fleet.run_job()
        fleet.wait(10 * MINUTE)
        fleet.world.power_off("w1")
        died_at = fleet.now
        fleet.until(lambda: len(fleet.bought) == 2)
        return fleet.now - died_at

    assert seconds_until_replaced(new_fleet()) <= seconds_until_replaced(new_fleet(steady_interval=0))
