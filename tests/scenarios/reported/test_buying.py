"""What went wrong for operators of other autoscalers, with demand and with the cloud's limits."""

from dataclasses import replace

import pytest

from controller.model.cluster import Hold
from controller.model.reasons import JobReason
from controller.model.units import GIB, MINUTE
from tests.support.builders import GPU, LARGE, SMALL, flavor, job, launches, needs, plain_plan
from tests.support.embedded.world import Defect

MEDIUM = flavor("medium", 8, 32)


@pytest.mark.parametrize(("rate", "workers"), [(None, 10), (4, 4)])
def test_an_array_is_demand_for_all_its_tasks_limited_only_by_the_start_rate(rate, workers):
    array = job(needs(4), copies=40)

    plan = plain_plan([array], flavors=[LARGE], max_workers=20, max_launches_per_minute=rate)

    assert launches(plan) == {"large": workers}


def test_jobs_that_wait_for_licences_neither_buy_nor_hold_a_worker(fleet):
    licensed = [fleet.submit() for _ in range(30)]
    fleet.world.holds = {job.spec.id: Hold.BLOCKED for job in licensed}

    fleet.run_jobs(2, MINUTE)
    fleet.until(lambda: fleet.is_empty, within=3 * MINUTE)

    assert fleet.bought == ["small", "small"]
    assert {fleet.why(job).reason for job in licensed} == {JobReason.BLOCKED}


def test_a_job_that_needs_all_the_advertised_memory_gets_the_next_flavor(new_fleet):
    fleet = new_fleet(replace(flavor("32g", 8, 30), ram_mib=32 * GIB), flavor("64g", 8, 64))

    fleet.run_job(gib=32)

    assert fleet.bought == ["64g"]


def test_a_flavor_that_turns_out_too_small_for_a_job_is_not_bought_for_it_again(new_fleet):
    fleet = new_fleet(flavor("32g", 8, 30), flavor("64g", 8, 64))
    fleet.cloud.listed_as["32g"] = flavor("32g", 8, 32)

    fleet.run_job(gib=32)

    assert fleet.bought == ["32g", "64g"]


def test_a_job_of_more_nodes_than_may_start_in_a_minute_gathers_them_and_runs(new_fleet):
    fleet = new_fleet(max_launches_per_minute=1, idle_timeout=30)

    fleet.run_job(nodes=4)

    assert fleet.bought == ["small"] * 4


def test_a_job_of_several_nodes_keeps_the_early_ones_while_the_cloud_gives_one_at_a_time(new_fleet):
    fleet = new_fleet(idle_timeout=30)
    fleet.cloud.most_per_launch = 1
    gang = fleet.submit(nodes=4)

    fleet.until(lambda: gang.runs, within=20 * MINUTE)

    assert fleet.bought == ["small"] * 4


def test_a_job_of_several_nodes_keeps_the_sound_ones_while_a_failed_one_is_replaced(new_fleet):
    fleet = new_fleet(idle_timeout=0)
    fleet.cloud.next_defects.append(Defect.ERROR)

    fleet.run_job(nodes=4)

    assert fleet.bought == ["small"] * 5


def test_a_refused_flavor_delays_neither_another_launch_nor_a_removal(new_fleet):
    fleet = new_fleet(SMALL, MEDIUM, GPU, idle_timeout=10)
    fleet.cloud.refused.add("gpu")
    fleet.leave_idle(1)
    fleet.submit(cpus=8, gpus=1)
    fleet.submit(cpus=8)

    fleet.wait(15)

    assert "gpu" in [call.args[0] for call in fleet.calls["provider.launch"]]
    assert [machine.flavor.name for machine in fleet.world.machines] == ["medium"]


def test_a_refused_flavor_backs_off_and_the_next_best_runs_the_job(new_fleet):
    fleet = new_fleet(MEDIUM, LARGE)
    fleet.cloud.refused.add("medium")

    fleet.run_job(cpus=8)

    assert [call.args[0] for call in fleet.calls["provider.launch"]] == ["medium", "large"]


def test_what_is_left_of_the_quota_is_bought_and_the_shortfall_is_reported(new_fleet):
    fleet = new_fleet(quota_cpus=14)
    jobs = [fleet.submit() for _ in range(10)]

    fleet.wait(2 * MINUTE)

    assert len(fleet.world.running) == 3
    assert len(fleet.calls["provider.launch"]) == 1
    assert (fleet.why(jobs[-1]).reason, fleet.why(jobs[-1]).tasks) == (JobReason.QUOTA, 7)


def test_what_is_left_of_the_quota_is_bought_also_where_the_cloud_promises_more(new_fleet):
    fleet = new_fleet(quota_cpus=14)
    fleet.cloud.listed_as["small"] = replace(SMALL, available=50)
    for _ in range(10):
        fleet.submit()

    fleet.until(lambda: len(fleet.world.running) == 3, within=40 * MINUTE)
