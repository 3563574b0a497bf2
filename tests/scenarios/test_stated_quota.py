"""A cloud like OpenStack: it states its quota as totals, and tells only after a launch that it has no host."""

import pytest

from controller.model.events import Event
from controller.model.problems import Trouble
from controller.model.reasons import NodeReason
from controller.model.requests import RequestKind
from controller.model.status import FleetStatus
from controller.model.units import HOUR, MINUTE
from tests.support.builders import LARGE, SMALL


@pytest.fixture
def new_fleet(new_two_pools):
    def build(*, cpus=None, **settings):
        fleet = new_two_pools(**settings)
        fleet.in_settings = {"default": fleet.own}
        fleet.own.flavors, fleet.own.most, fleet.own.most_cpus = [SMALL, LARGE], None, cpus
        fleet.restart_controller()
        return fleet

    return build


def test_a_sold_out_flavor_gives_way_to_the_next_and_is_no_boot_failure(new_fleet):
    fleet = new_fleet(fleet={"protected_after": 1})
    fleet.own.sold_out = {"small"}

    fleet.run_job()

    assert (fleet.bought, fleet.workers, fleet.status) == (["small", "large"], ["own2"], FleetStatus.RUNNING)
    assert fleet.problem(Trouble.NO_CAPACITY).detail == "No valid host was found."


def test_a_refused_worker_is_not_kept_for_debugging_and_so_frees_the_quota_for_the_next(new_fleet):
    fleet = new_fleet(cpus=LARGE.size.cpus, keep_failed=HOUR)
    fleet.own.sold_out = {"small"}

    fleet.run_job()

    assert fleet.bought == ["small", "large"]


def test_a_cloud_that_stays_sold_out_is_tried_ever_more_seldom_and_calls_a_person_once(new_fleet):
    fleet = new_fleet(denied_flavors=["large"])
    fleet.own.sold_out = {"small"}
    job = fleet.submit()

    fleet.wait(20 * MINUTE)
    assert [call["trouble"] for call in fleet.logged(Event.PERSON_NEEDED)] == [Trouble.NO_CAPACITY]
    fleet.wait(100 * MINUTE)
    assert len(fleet.bought) <= 12
    assert len(fleet.logged(Event.PERSON_NEEDED)) == 1

    fleet.own.sold_out = set()
    fleet.until(lambda: job.runs, within=20 * MINUTE)


def test_an_operator_who_adds_a_sold_out_flavor_is_told_so(new_fleet):
    fleet = new_fleet()
    fleet.own.sold_out = {"small"}

    answer = fleet.answer_to(fleet.ask(RequestKind.ADD, flavor="small", count=1))

    assert (answer.ok, answer.message) == (False, "Only 0 of 1 workers joined. own1: No valid host was found.")


def test_an_idle_worker_of_the_reserve_gives_its_share_of_the_quota_to_a_job(new_fleet):
    fleet = new_fleet(cpus=LARGE.size.cpus + SMALL.size.cpus, min_workers=2)
    fleet.wait(3 * MINUTE)

    job = fleet.submit(cpus=LARGE.size.cpus)
    fleet.until(lambda: job.runs, within=3 * MINUTE)

    assert fleet.bought == ["small", "small", "large"]
    assert len(fleet.logged(Event.WORKER_DRAINING, reason=NodeReason.IN_THE_WAY)) == 1


def test_later_jobs_keep_the_quota_from_a_large_one_only_until_max_wait(new_fleet):
    fleet = new_fleet(cpus=LARGE.size.cpus, max_wait=5 * MINUTE)
    fleet.run_jobs(4, 4 * MINUTE)
    large = fleet.submit(cpus=LARGE.size.cpus)
    for _ in range(100):
        fleet.submit(4 * MINUTE)

    fleet.until(lambda: large.runs, within=15 * MINUTE)

    assert fleet.bought == [*["small"] * 4, "large"]


def test_no_worker_goes_for_a_job_that_the_whole_quota_could_not_hold(new_fleet):
    fleet = new_fleet(cpus=LARGE.size.cpus - 1, min_workers=2)
    fleet.wait(3 * MINUTE)

    fleet.submit(cpus=LARGE.size.cpus)
    fleet.wait(HOUR)

    assert fleet.workers == ["own1", "own2"]
