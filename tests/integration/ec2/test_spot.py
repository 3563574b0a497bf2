"""Buying in the market that the controller has chosen, and interruption notices."""

import time
from dataclasses import replace

import pytest

from adapters.ec2.adapter import Ec2Adapter
from controller.model.cloud import WorkerState
from controller.model.errors import NoCapacity, OutcomeUnknown
from tests.integration.ec2.account import SMALL, places

REQUESTS = "DescribeSpotInstanceRequests"


@pytest.fixture
async def marked(new_ec2, account, faults):
    """The provider, and its only worker as it was before its notice."""
    ec2 = new_ec2(market="auto")
    await ec2.launch_spot(SMALL, 1, "first")
    (worker,) = (await ec2.observe()).workers
    faults.spot.requests[worker.name] = "marked-for-termination"
    return ec2, worker


@pytest.mark.parametrize("market", ["on_demand", "spot", "spot_then_on_demand", "auto"])
async def test_only_auto_leaves_the_market_to_the_controller(account, faults, tmp_path, market):
    adapter = Ec2Adapter.model_validate(account.settings(faults.url, market=market).model_dump(mode="json"))

    async with adapter.open(tmp_path, None) as ports:
        assert (ports.spot_market is not None) == (market == "auto")


async def test_auto_buys_spot_in_the_cheapest_zone_and_on_demand_in_the_first(new_ec2, account, faults):
    faults.spot.set_price(SMALL, account.zones[0], 0.08)
    faults.spot.set_price(SMALL, account.zones[1], 0.06)
    ec2 = new_ec2(market="auto")
    await ec2.observe()

    assert (await ec2.launch_spot(SMALL, 2, "a"), await ec2.launch(SMALL, 1, "b")) == (2, 1)
    assert places(account) == {(1, "spot"): 2, (0, "on_demand"): 1}
    assert sorted(worker.spot for worker in (await ec2.observe()).workers) == [False, True, True]


async def test_only_a_launch_on_demand_takes_from_the_warm_pool(new_ec2, account, faults):
    warm = account.launch_by_hand({"fleetkeeper:cluster": account.cluster_id, "fleetkeeper:role": "warm"})
    account.power_off(warm)
    ec2 = new_ec2(market="auto", warm_pool={"size": 1})
    await ec2.observe()
    faults.room["spot"] = 0

    with pytest.raises(NoCapacity):
        await ec2.launch_spot(SMALL, 1, "a")
    assert len(faults.made("RunInstances")) == len(account.subnets)
    assert not account.instances("running")

    await ec2.launch(SMALL, 1, "b")
    assert list(account.instances("running")) == [warm]


async def test_a_repeat_after_a_crash_orders_nothing_twice_though_another_zone_is_now_cheaper(new_ec2, account, faults):
    faults.lag(account.cluster_id)
    faults.lose_reply("RunInstances")
    with pytest.raises(OutcomeUnknown):
        await new_ec2(market="auto").launch_spot(SMALL, 2, "t")

    faults.spot.set_price(SMALL, account.zones[1], 0.01)
    ec2 = new_ec2(market="auto")
    await ec2.observe()
    assert await ec2.launch_spot(SMALL, 2, "t") == 2
    assert places(account) == {(0, "spot"): 2}


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("marked-for-termination", "marked for termination"),
        ("instance-terminated-no-capacity", "marked for termination"),
        ("marked-for-stop", "marked for stop"),
        ("marked-for-hibernation", "marked for hibernation"),
    ],
)
async def test_a_notice_shows_at_the_next_poll_and_changes_nothing_else(new_ec2, faults, code, status):
    ec2 = new_ec2(market="spot")
    await ec2.launch(SMALL, 2, "t")
    first, second = (await ec2.observe()).workers
    faults.spot.requests |= {first.name: code, "i-of-another-cluster": code}

    assert (first.state, first.reclaimed) == (WorkerState.ACTIVE, False)
    assert (await ec2.observe()).workers == (replace(first, reclaimed=True, status=status), second)


async def test_a_notice_stays_when_the_request_moves_on_or_cannot_be_read(marked, faults):
    ec2, worker = marked
    noticed = (await ec2.observe()).workers
    assert noticed[0].reclaimed

    faults.spot.requests[worker.name] = "instance-terminated-by-user"
    faults.refuse(REQUESTS, "RequestLimitExceeded", 503)
    failed, next_one = await ec2.observe(), await ec2.observe()
    assert failed.workers == next_one.workers == noticed
    assert (len(failed.problems), next_one.problems) == (1, ())


async def test_the_replacement_of_a_marked_worker_goes_to_another_subnet(marked, account):
    ec2, _ = marked
    await ec2.observe()

    await ec2.launch_spot(SMALL, 1, "second")
    assert places(account) == {(0, "spot"): 1, (1, "spot"): 1}


async def test_a_reclaimed_worker_tells_when_it_began_and_ended(marked, faults):
    ec2, before = marked
    faults.show(before.name, "launchTime", "2026-01-01T00:00:00Z")
    ending = int(time.time())
    faults.end(before.name, "Server.SpotInstanceTermination")

    (after,) = (await ec2.observe()).workers
    assert (before.ended_at, after.spot, after.started_at) == (None, True, 1767225600)
    assert ending <= after.ended_at <= time.time()


async def test_notices_cost_no_call_without_a_spot_worker(marked, faults):
    ec2, worker = marked
    await ec2.release([worker.name])
    await ec2.launch(SMALL, 1, "on demand")
    calls = faults.made(REQUESTS)

    await ec2.observe()
    assert faults.made(REQUESTS) == calls


@pytest.mark.parametrize(("market", "alerts"), [("spot", False), ("spot_then_on_demand", False), ("auto", True)])
async def test_a_missing_right_to_notices_alerts_only_under_new_settings(new_ec2, faults, market, alerts):
    faults.denied = {REQUESTS}
    ec2 = new_ec2(market=market)
    await ec2.launch_spot(SMALL, 1, "t")
    view = await ec2.observe()

    (problem,) = view.problems
    assert (len(view.workers), problem.needs_a_person) == (1, alerts)
    assert f"ec2:{REQUESTS}" in problem.remedy
    assert await ec2.observe() == view
    assert len(faults.made(REQUESTS)) == 1
