"""A job whose turn it is gets its worker, also while workers that cannot run it fill a limit."""

import pytest

from controller.model.events import Event
from controller.model.reasons import NodeReason
from controller.model.requests import RequestKind
from controller.model.units import HOUR, MINUTE
from tests.support.builders import LARGE, SMALL

WIDE = LARGE.size.cpus


def made_room(fleet):
    return [event["worker"] for event in fleet.logged(Event.WORKER_DRAINING, reason=NodeReason.IN_THE_WAY)]


@pytest.mark.parametrize(
    "settings",
    [
        {"min_workers": 2, "max_workers": 2},
        {"spare_workers": 1, "max_cost_per_hour": LARGE.price + 1},
        {"min_workers": 2, "max_memory_gib": 72},
    ],
)
def test_an_idle_worker_of_the_reserve_gives_way_at_once(new_fleet, settings):
    fleet = new_fleet(SMALL, LARGE, **settings)
    fleet.wait(3 * MINUTE)
    reserve = fleet.bought

    job = fleet.submit(cpus=WIDE)
    fleet.until(lambda: job.runs, within=3 * MINUTE)

    assert (fleet.bought, len(made_room(fleet))) == ([*reserve, "large"], 1)


def test_later_jobs_pass_a_large_one_only_until_max_wait(new_fleet):
    fleet = new_fleet(SMALL, LARGE, max_cost_per_hour=LARGE.price + SMALL.price, max_wait=5 * MINUTE)
    fleet.run_jobs(3, 4 * MINUTE)
    large = fleet.submit(cpus=WIDE)
    fleet.wait(1)
    later = [fleet.submit(4 * MINUTE) for _ in range(60)]

    fleet.wait(4 * MINUTE)
    assert not made_room(fleet)
    fleet.wait(MINUTE + 20)
    assert "to make room" in fleet.why(large).detail
    fleet.until(lambda: large.runs, within=7 * MINUTE)

    assert (fleet.bought, len(made_room(fleet))) == (["small"] * 6 + ["large"], 5)
    assert not later[-1].runs


def test_a_large_job_does_not_pass_the_jobs_before_it(new_fleet):
    fleet = new_fleet(SMALL, LARGE, max_cost_per_hour=LARGE.price, max_wait=MINUTE)
    fleet.run_job(4 * MINUTE)
    earlier = [fleet.submit(4 * MINUTE) for _ in range(20)]
    fleet.wait(1)
    large = fleet.submit(cpus=WIDE)

    fleet.until(lambda: large.runs, within=HOUR)

    assert all(job.runs for job in earlier)


def test_a_job_that_the_limit_could_never_hold_disturbs_nobody(new_fleet):
    fleet = new_fleet(SMALL, LARGE, min_workers=1, max_cost_per_hour=LARGE.price - 1, max_wait=MINUTE)
    fleet.submit(cpus=WIDE)
    fleet.wait(5 * MINUTE)

    fleet.run_jobs(2)

    assert fleet.bought == ["small"] * 2


def test_a_worker_that_an_operator_keeps_does_not_give_way(new_fleet):
    fleet = new_fleet(SMALL, LARGE, max_workers=1, max_wait=MINUTE)
    fleet.leave_idle(1)
    fleet.have(RequestKind.KEEP, "w1")

    fleet.submit(cpus=WIDE)
    fleet.wait(5 * MINUTE)

    assert fleet.workers == ["w1"]


def test_a_job_of_several_nodes_keeps_the_workers_that_it_can_use(new_fleet):
    fleet = new_fleet(SMALL, LARGE, max_workers=2, idle_timeout=HOUR)
    fleet.run_job(3 * MINUTE, cpus=WIDE)
    fleet.run_job(MINUTE)
    fleet.wait(3 * MINUTE)

    job = fleet.submit(cpus=WIDE, nodes=2)
    fleet.until(lambda: job.runs, within=3 * MINUTE)

    assert (fleet.bought, made_room(fleet)) == (["large", "small", "large"], ["w2"])
