"""GPU and high-memory workers live only as long as jobs need them."""

import pytest

from controller.model.reasons import NodeReason
from controller.model.units import DAY, HOUR, MINUTE
from tests.support.builders import FLAVORS, GPU, HIGHMEM, LARGE, SMALL, rules


@pytest.fixture
def balanced(new_fleet):
    def build(*flavors, **policy):
        fleet = new_fleet(*flavors or FLAVORS, running=False)
        fleet.rules = rules("balanced", **policy)
        fleet.run_controller()
        return fleet

    return build


def present(fleet):
    return {machine.flavor.name for machine in fleet.world.machines}


@pytest.mark.parametrize("short_jobs_before", [0, 3])
@pytest.mark.parametrize("arrives_after", [MINUTE, 5 * MINUTE + 20])
def test_a_small_job_with_a_long_limit_does_not_pin_a_gpu_worker(balanced, short_jobs_before, arrives_after):
    fleet = balanced()
    fleet.run_jobs(short_jobs_before, 30, cpus=1, name="quick")
    fleet.run_job(5 * MINUTE, cpus=1, gpus=1, name="train", time_limit_s=10 * MINUTE)
    fleet.wait(arrives_after)

    small = fleet.run_job(DAY, cpus=1, name="notebook", time_limit_s=2 * DAY)
    fleet.wait(15 * MINUTE)

    assert (small.nodes[0].machine.flavor, present(fleet)) == (SMALL, {"small"})


@pytest.mark.parametrize(
    ("gpu_job", "small_job"), [({"cpus": 8}, {}), ({"cpus": 1, "nodes": 2}, {"nodes": 2})], ids=["full", "two nodes"]
)
def test_neither_a_full_gpu_worker_nor_several_are_pinned(balanced, gpu_job, small_job):
    fleet = balanced()
    fleet.run_job(MINUTE, gpus=2, name="train", **gpu_job)

    fleet.run_job(DAY, cpus=1, name="notebook", time_limit_s=2 * DAY, **small_job)
    fleet.wait(15 * MINUTE)

    assert present(fleet) == {"small"}


@pytest.mark.parametrize(("time_limit", "bought"), [(2 * DAY, ["small", "gpu"]), (10 * MINUTE, ["gpu"])])
def test_a_small_job_is_packed_onto_a_new_gpu_worker_only_if_it_is_short(balanced, time_limit, bought):
    fleet = balanced()
    small = fleet.submit(cpus=1, name="notebook", time_limit_s=time_limit)
    fleet.run_job(cpus=1, gpus=1, name="train", time_limit_s=10 * MINUTE)

    assert (fleet.bought, small.nodes[0].machine.flavor.name) == (bought, bought[0])


def test_a_job_that_must_be_short_uses_the_room_beside_a_gpu_job(balanced):
    fleet = balanced()
    fleet.run_job(20 * MINUTE, cpus=1, gpus=1, name="train")
    assert fleet.row("w1").reason is NodeReason.OVERSIZED

    fleet.run_job(MINUTE, cpus=1, name="plot", time_limit_s=5 * MINUTE)

    assert fleet.bought == ["gpu"]


@pytest.mark.parametrize(("max_workers", "at_once"), [(None, 40), (2, 800)])
def test_an_array_of_short_tasks_moves_from_dear_workers_to_plain_ones(balanced, max_workers, at_once):
    fleet = balanced(max_workers=max_workers)
    fleet.submit(3 * MINUTE, cpus=1, gpus=2, name="train")
    fleet.run_job(3 * MINUTE, cpus=1, gib=200, name="assemble")
    tasks = []
    for number in range(800):
        after = (tasks[number - at_once].spec.id,) if number >= at_once else ()
        tasks.append(fleet.submit(40, cpus=1, name="task", time_limit_s=5 * MINUTE, after=after))

    fleet.until(lambda: all(task.completed for task in tasks), within=HOUR)

    dear = [each for each in (*fleet.world.deleted, *fleet.world.machines) if each.flavor in (GPU, HIGHMEM)]
    assert [(each.deleted_at or HOUR) < 9 * MINUTE < fleet.now for each in dear] == [True, True]
    assert all(task.runs == 1 for task in tasks)


def test_a_dear_worker_stays_if_the_limits_allow_no_plain_one_that_does_as_much(balanced):
    fleet = balanced(SMALL, GPU, max_workers=1)
    fleet.run_job(MINUTE, cpus=1, gpus=2, name="train")
    tasks = [fleet.submit(40, cpus=1, name="task") for _ in range(100)]

    fleet.until(lambda: all(task.completed for task in tasks), within=15 * MINUTE)

    assert fleet.bought == ["gpu"]


def test_the_scheduler_prefers_cheap_nodes_also_after_its_restart(new_fleet):
    fleet = new_fleet(GPU, LARGE, prefer_cheap_nodes=True, idle_timeout=HOUR)
    fleet.run_job(1, gpus=1)
    fleet.run_job(1, cpus=16)

    for _ in range(2):
        assert fleet.run_job().nodes[0].machine.flavor == LARGE
        fleet.world.reset_weights()
        fleet.wait(10)


def test_a_dear_worker_that_has_just_joined_is_not_preferred_to_the_cheapest(new_fleet):
    fleet = new_fleet(GPU, LARGE, prefer_cheap_nodes=True)
    fleet.run_job(cpus=10)
    fleet.submit(cpus=1, gpus=1)
    fleet.until(lambda: len(fleet.world.nodes) == 2)

    cheap, dear = fleet.world.nodes.values()
    assert fleet.world.weight_of(cheap) == 1 <= fleet.world.weight_of(dear)


def test_weights_are_left_alone_unless_the_option_is_on(new_fleet):
    fleet = new_fleet(GPU, LARGE)
    fleet.run_job(gpus=1)

    assert not fleet.world.weights
