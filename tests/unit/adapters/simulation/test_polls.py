import asyncio

import pytest

from adapters.simulation.polls import Polls
from adapters.simulation.replay_loop import ReplayLoop
from adapters.simulation.simulation import Simulation
from adapters.simulation.virtual_time import elapsed
from adapters.simulation.workload import Site, WorkloadJob
from controller.model.resources import Resources
from controller.runtime.wakeup import Wakeup
from tests.support.builders import SMALL


def polls_in_two_minutes(*, job_at=None, stop_at=None, skips=True):
    """The time of each poll of an observer with an interval of 10 s, and how much it skipped before."""
    jobs = [] if job_at is None else [WorkloadJob("1", "align", job_at, 100, Resources(1))]
    simulation, made = Simulation(Site([SMALL]), jobs), []
    polls = Polls(simulation, skips=skips)

    async def observe():
        wakeup, timer = Wakeup(), polls.timer()
        while True:
            await wakeup.wait(10, timer)
            simulation.world.catch_up()
            made.append((elapsed(), timer.skipped))

    async def run():
        observer = asyncio.create_task(observe())
        if stop_at is not None:
            asyncio.get_running_loop().call_at(stop_at, lambda: simulation.request(start=False))
        await asyncio.sleep(120)
        observer.cancel()

    with asyncio.Runner(loop_factory=lambda: ReplayLoop(polls)) as runner:
        runner.run(run())
    return made


def test_without_skipping_every_poll_is_made():
    assert polls_in_two_minutes(skips=False) == [(at, 0) for at in range(10, 121, 10)]


@pytest.mark.parametrize(
    ("change", "polls"),
    [
        ({}, []),
        ({"job_at": 3}, [(10, 0)]),
        ({"job_at": 50}, [(50, 40)]),
        ({"job_at": 51}, [(60, 50)]),
        ({"stop_at": 49.5}, [(50, 40)]),
        ({"stop_at": 50}, [(60, 50)]),
        ({"stop_at": 25, "job_at": 95}, [(30, 20), (100, 60)]),
    ],
    ids=str,
)
def test_only_the_first_poll_that_can_show_a_change_is_made(change, polls):
    assert polls_in_two_minutes(**change) == polls
