"""The embedded scheduler's holds, and the weights that the tests' world adds."""

import anyio
import pytest

from adapters.simulation.workload import Site, WorkloadJob
from controller.model.cluster import Hold, OurHold
from tests.support.builders import SMALL
from tests.support.embedded.world import Cloud, FaultyWorld, Scheduler


@pytest.fixture
def world():
    return FaultyWorld(Site([SMALL], boot_s=0))


@pytest.fixture
def scheduler(world):
    return Scheduler(world)


def add_node(world):
    world.join(Cloud(world).create(SMALL))
    world.changed()


def submit(world, id="1", **fields):
    world.submit([WorkloadJob(id, "job", world.now, 100, SMALL.size, **fields)])
    world.catch_up()
    return world.jobs[id]


async def jobs_of(scheduler):
    return (await scheduler.observe()).jobs


async def test_a_held_job_waits_beside_a_free_node_and_starts_with_its_release(world, scheduler):
    job = submit(world, account="lab", interactive=True)
    await scheduler.hold(await jobs_of(scheduler))
    add_node(world)
    await anyio.sleep(1000)

    (shown,) = await jobs_of(scheduler)
    assert (shown.our_hold, shown.hold, shown.nodes) == (OurHold.IN_FORCE, None, ())
    assert (shown.account, shown.interactive) == ("lab", True)

    await scheduler.release([shown])

    assert (job.started_at, job.marked) == (1000, False)


async def test_a_release_by_hand_leaves_the_mark_until_we_release_too(world, scheduler):
    job = submit(world)
    await scheduler.hold(await jobs_of(scheduler))
    world.set_job(job, held=False)

    (shown,) = await jobs_of(scheduler)
    await scheduler.release([shown])

    assert (shown.our_hold, (await jobs_of(scheduler))[0].our_hold) == (OurHold.MARK_ONLY, None)


async def test_the_hold_of_another_is_neither_marked_nor_released(world, scheduler):
    job = submit(world)
    seen = await jobs_of(scheduler)
    world.set_job(job, held=True)

    await scheduler.hold(seen)
    await scheduler.release(seen)

    (shown,) = await jobs_of(scheduler)
    assert (shown.hold, shown.our_hold) == (Hold.HELD, None)


async def test_a_job_that_has_started_since_it_was_seen_is_not_held(world, scheduler):
    job = submit(world)
    seen = await jobs_of(scheduler)
    add_node(world)

    await scheduler.hold(seen)

    assert (job.runs, job.held, job.marked) == (1, False, False)


async def test_a_job_goes_to_the_lowest_weight_until_a_restart_resets_the_weights(world, scheduler):
    for _ in range(3):
        add_node(world)
    await scheduler.set_weights({"w1": 9, "w2": 5, "w3": 7, "gone": 1})
    assert [node.weight for node in (await scheduler.observe()).nodes] == [9, 5, 7]

    submit(world, "1")
    world.reset_weights()
    submit(world, "2")

    view = await scheduler.observe()
    assert [job.nodes for job in view.jobs] == [("w2",), ("w1",)]
    assert [node.weight for node in view.nodes] == [1, 1, 1]
