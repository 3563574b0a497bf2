"""The embedded cloud's spot market, without a controller."""

import math
from dataclasses import replace
from statistics import mean

import anyio
import pytest

from adapters.simulation.replay import SpotOutcome, outcome_of
from adapters.simulation.simulation import Simulation
from adapters.simulation.virtual_time import EPOCH
from adapters.simulation.workload import SimPool, Site, WorkloadJob
from controller.model.cloud import Quota, WorkerState
from controller.model.cluster import ON_DEMAND_FEATURE, NodeState
from controller.model.errors import NoCapacity
from controller.model.pools import PoolSpec
from controller.model.units import DAY, HOUR
from tests.support.builders import SMALL
from tests.support.embedded.world import NOTICE, Cloud, FaultyWorld

FLAVOR = replace(SMALL, price=3600, spot_price=360)
BOOT = 10


class Market(Simulation):
    """Its workers join by themselves."""

    def __init__(self, *jobs, most=None, spot_life=math.inf, seed=0):
        pools = {"default": SimPool([FLAVOR], Quota(workers=most), spec=PoolSpec(configures=False))}
        specs = [WorkloadJob(str(id), "job", 0, HOUR, FLAVOR.size, **fields) for id, fields in enumerate(jobs, 1)]
        super().__init__(Site(boot_s=BOOT, pools=pools, spot_life=spot_life, seed=seed), specs)
        (pool,) = self.ports.pools
        self.scheduler, self.cloud, self.spot = self.ports.scheduler, pool.provider, pool.spot_market

    async def wait(self, seconds):
        await anyio.sleep(seconds)
        self.world.catch_up()

    async def interrupt_the_first_after(self, seconds):
        self.world.at(self.world.now + seconds, lambda: self.world.take_back(self.world.machines[0]))
        await self.wait(seconds)


async def test_without_a_spot_life_there_is_no_spot():
    market = Market(spot_life=None)
    await market.cloud.launch("small", 1, "")

    assert (market.spot, (await market.cloud.observe()).flavors[0].spot_price) == (None, None)
    assert market.world.events == [{"t": 0, "event": "worker_requested", "worker": "w1", "flavor": "small"}]


async def test_an_interrupted_worker_stays_listed_and_its_job_starts_again_from_the_beginning():
    market = Market({})
    await market.spot.launch_spot("small", 1, "")
    await market.cloud.launch("small", 1, "")
    await market.interrupt_the_first_after(BOOT + 900)

    (spot, on_demand), cluster = (await market.cloud.observe()).workers, await market.scheduler.observe()
    assert (spot.state, spot.reclaimed, spot.spot, spot.price) == (WorkerState.OFF, True, True, 360)
    assert (spot.started_at, spot.ended_at) == (EPOCH, EPOCH + 910)
    assert (on_demand.spot, on_demand.price, on_demand.ended_at) == (False, None, None)
    assert [node.state for node in cluster.nodes] == [NodeState.UNRESPONSIVE, NodeState.UP]
    assert [(job.nodes, job.restarts) for job in cluster.jobs] == [(("w2",), 1)]

    await market.wait(HOUR)
    await market.scheduler.drain(["w1"])
    await market.cloud.release(["w1", "w2"])

    assert not (await market.cloud.observe()).workers
    assert [tuple(event.values()) for event in market.world.events] == [
        (0, "worker_requested", "w1", "small", "spot"),
        (0, "worker_requested", "w2", "small", "on_demand"),
        (10, "worker_joined", "w1"),
        (10, "worker_joined", "w2"),
        (10, "job_started", 1, "w1"),
        (910, "worker_interrupted", "w1"),
        (910, "job_started", 1, "w2"),
        (4510, "job_finished", 1, "w2"),
        (4510, "worker_deleted", "w2"),
    ]
    outcome = outcome_of(market)
    assert (outcome.credits, outcome.mean_wait_s) == (91 + 4510, 910)
    assert outcome.spot == SpotOutcome(910 / (910 + 4510), 1, FLAVOR.size.cpus / 4)


async def test_a_worker_that_is_interrupted_while_it_boots_never_joins_and_frees_the_shared_quota():
    market = Market(most=1)
    await market.spot.launch_spot("small", 1, "")
    with pytest.raises(NoCapacity):
        await market.cloud.launch("small", 1, "")

    await market.interrupt_the_first_after(1)
    await market.cloud.launch("small", 1, "")
    await market.wait(BOOT)

    assert [worker.state for worker in (await market.cloud.observe()).workers] == [WorkerState.OFF, WorkerState.ACTIVE]
    assert list(market.world.nodes) == ["w2"]


@pytest.mark.parametrize("fields", [{"requeueable": False}, {"asks_on_demand": True}], ids=str)
async def test_a_job_that_must_stay_off_spot_does_so_and_keeps_no_other_job_waiting(fields):
    market = Market(fields, {})
    await market.spot.launch_spot("small", 1, "")
    await market.wait(BOOT)
    await market.cloud.launch("small", 1, "")
    await market.wait(BOOT)

    cluster = await market.scheduler.observe()
    assert {job.id: job.nodes for job in cluster.jobs} == {"1": ("w2",), "2": ("w1",)}
    assert [node.features for node in cluster.nodes] == [set(), {ON_DEMAND_FEATURE}]
    assert [job.id for job in cluster.jobs if job.needs[0].constraint] == ["1"] * ("asks_on_demand" in fields)


async def test_lives_are_exponential_with_the_given_mean_and_follow_from_the_seed():
    async def lives(seed):
        market = Market(spot_life=HOUR, seed=seed)
        await market.spot.launch_spot("small", 2000, "")
        await market.wait(DAY)
        return [machine.interrupted_at - machine.created_at for machine in market.world.machines]

    first = await lives(1)

    assert mean(first) == pytest.approx(HOUR, rel=0.07)
    assert mean(life > HOUR for life in first) == pytest.approx(1 / math.e, abs=0.03)
    assert first == await lives(1) != await lives(2)


async def test_a_test_can_give_notice_refuse_spot_and_change_its_price():
    world = FaultyWorld(Site([FLAVOR], boot_s=0, spot_life=math.inf))
    cloud = Cloud(world)
    await cloud.launch_spot("small", 1, "")
    cloud.spot_prices["small"] = 500
    cloud.refused_on_spot.add("small")
    world.interrupt("w1", notice=True)

    await anyio.sleep(NOTICE - 1)
    view = await cloud.observe()
    assert [(each.state, each.reclaimed, each.price) for each in view.workers] == [(WorkerState.ACTIVE, True, 500)]
    assert view.flavors[0].spot_price == 500
    await anyio.sleep(1)
    assert (await cloud.observe()).workers[0].state is WorkerState.OFF
    with pytest.raises(NoCapacity):
        await cloud.launch_spot("small", 1, "")
    assert await cloud.launch("small", 1, "") == 1
