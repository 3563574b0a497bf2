"""A job that does not start on the empty worker that was bought for it costs a few workers, and ever more seldom."""

from dataclasses import replace
from itertools import pairwise

import pytest

from controller.model.cluster import Hold
from controller.model.problems import Trouble
from controller.model.reasons import JobReason
from controller.model.units import HOUR, MINUTE
from tests.support.builders import GPU, HIGHMEM, PLAIN, SMALL, flavor, rules
from tests.support.embedded.world import Defect

LADDER = (SMALL, *(flavor(f"c{cpus}", cpus, 2 * cpus) for cpus in (5, 6, 7, 8, 9)))


def misjudged(fleet, number=1, reason="Resources", **fields):
    """Jobs that fit every flavor for all that can be seen, and that start on none."""
    jobs = [fleet.submit(**fields) for _ in range(number)]
    fleet.world.masked |= {job.spec.id for job in jobs}
    fleet.world.reasons |= {job.spec.id: reason for job in jobs}
    fleet.world.changed()
    return jobs


def until_paused(fleet, job):
    fleet.until(lambda: fleet.bought and fleet.is_empty and fleet.why(job).reason is JobReason.NOT_STARTING, HOUR)


def test_a_kind_tries_three_larger_flavors_one_at_a_time_and_then_waits(new_fleet):
    fleet = new_fleet(*LADDER, idle_timeout=0)
    first, *_ = misjudged(fleet)
    fleet.until(lambda: fleet.problem(Trouble.JOBS_NOT_STARTING))
    misjudged(fleet, 5)

    fleet.until(lambda: "gets no new worker" in fleet.why(first).detail)

    assert fleet.bought == ["small", "c5", "c6", "c7"]
    assert {launch.args[1] for launch in fleet.calls["provider.launch"]} == {1}


def test_no_pause_has_more_than_three_trials_and_each_is_twice_as_long(new_fleet):
    fleet = new_fleet(*LADDER)
    misjudged(fleet)

    fleet.wait(3 * HOUR)

    assert fleet.bought == ["small", "c5", "c6", "c7", *["small", "c5", "c6"] * 4]
    starts = [launch.at for launch in fleet.calls["provider.launch"] if launch.args[0] == "small"]
    assert [round((b - a) / MINUTE - 2.5, -1) for a, b in pairwise(starts)] == [10, 20, 40, 80]


def test_a_trial_is_never_of_a_gpu_or_high_memory_flavor(new_fleet):
    fleet = new_fleet(SMALL, HIGHMEM, GPU)
    misjudged(fleet)

    fleet.wait(HOUR)

    assert fleet.bought == ["small"] * 3


def test_a_trial_has_no_more_gpus_than_the_first_worker(new_fleet):
    fleet = new_fleet(GPU, flavor("more", 32, 128, gpus=8), flavor("larger", 16, 64, gpus=2))
    misjudged(fleet, gpus=1)

    fleet.wait(9 * MINUTE)

    assert fleet.bought == ["gpu", "larger"]


def test_later_jobs_that_start_do_not_let_those_that_never_do_buy_all_at_once_again(fleet):
    first, *_ = misjudged(fleet, 5, reason="Priority")
    until_paused(fleet, first)

    for _ in range(12):
        fleet.submit(runtime=30)
        fleet.wait(5 * MINUTE)

    assert {launch.args[1] for launch in fleet.calls["provider.launch"][1:]} == {1}


def test_no_other_flavor_is_tried_unless_the_scheduler_finds_fault_with_the_nodes(new_fleet):
    fleet = new_fleet(*LADDER)
    misjudged(fleet, reason="Priority")

    fleet.wait(20 * MINUTE)

    assert fleet.bought == ["small"] * 2


def test_once_a_like_job_starts_the_others_get_their_workers(new_fleet):
    fleet = new_fleet(*LADDER, idle_timeout=0)
    fleet.world.unmasked_by = {"c5"}
    first, *_ = misjudged(fleet)
    fleet.until(lambda: fleet.problem(Trouble.JOBS_NOT_STARTING))
    others = misjudged(fleet, 3)

    fleet.until(lambda: first.runs)
    fleet.until(lambda: all(job.runs for job in others), within=2 * MINUTE)

    assert not fleet.problem(Trouble.JOBS_NOT_STARTING)


def test_why_quotes_the_reason_from_beside_the_empty_worker_and_the_status_shows_the_problem(fleet):
    (job,) = misjudged(fleet)
    until_paused(fleet, job)

    fleet.world.reasons[job.spec.id] = "Nodes required for job are DOWN"
    fleet.world.changed()
    fleet.wait(10)

    assert "an empty small worker (the scheduler said: Resources)" in fleet.why(job).detail
    assert "Resources" in fleet.problem(Trouble.JOBS_NOT_STARTING).detail


def test_the_pause_outlasts_its_job_and_a_restart_but_holds_up_no_other_kind(fleet):
    (job,) = misjudged(fleet)
    until_paused(fleet, job)
    fleet.world.waiting.remove(job)
    fleet.world.changed()
    fleet.wait(10)
    fleet.restart_controller()

    again = fleet.submit(name="under another name")
    fleet.wait(2 * MINUTE)
    assert (fleet.bought, fleet.why(again).reason) == (["small"], JobReason.NOT_STARTING)

    fleet.run_job(cpus=2)


@pytest.mark.parametrize("change", [{"policy": rules(**PLAIN, max_workers=9).policy}, {"adapters": "another image"}])
def test_a_change_of_the_settings_ends_the_pause(fleet, change):
    jobs = misjudged(fleet, 2)
    until_paused(fleet, jobs[0])
    fleet.world.masked.clear()

    fleet.rules = replace(fleet.rules, **change)
    fleet.restart_controller()

    fleet.until(lambda: all(job.runs for job in jobs), within=2 * MINUTE)


def test_workers_that_turn_out_too_small_are_not_bought_one_flavor_after_the_other(new_fleet):
    real = [replace(each, size=each.size._replace(mem_mib=1024 * (n + 1))) for n, each in enumerate(LADDER)]
    fleet = new_fleet(*real)
    fleet.cloud.listed_as = {
        each.name: replace(each, size=each.size._replace(mem_mib=4**n * 8192)) for n, each in enumerate(real)
    }
    job = fleet.submit(gib=7)

    fleet.wait(9 * MINUTE)

    assert fleet.bought == ["small", "c5", "c6", "c7"]
    assert fleet.why(job).reason is JobReason.NOT_STARTING


def block_beside_an_idle_worker(fleet, job):
    """As Slurm does for most limits, which it names only while a node stands idle for the job."""
    fleet.world.masked.add(job.spec.id)
    fleet.until(lambda: fleet.world.nodes)
    fleet.world.holds[job.spec.id], fleet.world.reasons[job.spec.id] = Hold.BLOCKED, "QOSGrpCPURunMinutesLimit"
    fleet.world.changed()


def unblock(fleet):
    fleet.world.holds.clear()
    fleet.world.reasons.clear()
    fleet.world.changed()


def test_a_cause_that_shows_only_beside_an_idle_worker_costs_one_worker(new_fleet):
    fleet = new_fleet(*LADDER, idle_timeout=0)
    job = fleet.submit()
    block_beside_an_idle_worker(fleet, job)

    fleet.until(lambda: fleet.is_empty)
    unblock(fleet)
    fleet.wait(5 * MINUTE)

    assert fleet.bought == ["small"]
    assert "QOSGrpCPURunMinutesLimit" in fleet.why(job).detail


def test_a_reason_that_is_seen_only_once_starts_no_pause(new_fleet):
    fleet = new_fleet(idle_timeout=0)
    job = fleet.submit()
    block_beside_an_idle_worker(fleet, job)
    fleet.until(lambda: fleet.why(job).reason is JobReason.BLOCKED)

    unblock(fleet)
    fleet.wait(30)

    assert (fleet.why(job).reason, fleet.problem(Trouble.JOBS_NOT_STARTING)) == (JobReason.HAS_ROOM, None)


def test_a_reason_that_comes_and_goes_while_the_worker_boots_does_not_keep_it_from_being_replaced(fleet):
    fleet.cloud.next_defects.append(Defect.ERROR)
    job = fleet.submit()
    for _ in range(2):
        fleet.wait(6)
        fleet.world.holds[job.spec.id] = Hold.BLOCKED
        fleet.world.changed()
        fleet.wait(6)
        unblock(fleet)

    fleet.until(lambda: job.runs, within=4 * MINUTE)
