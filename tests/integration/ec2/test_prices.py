"""Prices that are read from AWS."""

import anyio
import pytest

from adapters.ec2 import background
from controller.model.cloud import Market
from controller.model.units import HOUR, MINUTE
from tests.integration.ec2.account import LARGE, SMALL
from tests.support.aws_pricing import refusal

UNSTATED = {SMALL: None, LARGE: 0.8}


@pytest.fixture(autouse=True)
def spot_prices(faults, account):
    for zone, price in zip([*account.zones, "eu-central-1z"], [0.08, 0.06, 0.01], strict=True):
        faults.spot.set_price(SMALL, zone, 0.5, at=1000)
        faults.spot.set_price(SMALL, zone, price, at=2000)
        faults.spot.set_price(LARGE, zone, 4 * price, at=2000)


def offered(view):
    return {each.name: (each.market, each.price, each.spot_price) for each in view.flavors}


async def view_once(ec2, condition):
    """Only the first poll waits for prices."""
    with anyio.fail_after(60):
        while not condition(view := await ec2.observe()):
            await anyio.lowlevel.checkpoint()
    return view


@pytest.mark.parametrize(
    ("market", "small", "large"),
    [
        ("on_demand", (Market.ON_DEMAND, 0.194, None), (Market.ON_DEMAND, 0.8, None)),
        ("auto", (Market.ON_DEMAND, 0.194, 0.06), (Market.ON_DEMAND, 0.8, 0.24)),
        ("spot", (Market.SPOT, 0.06, None), (Market.SPOT, 0.8, None)),
        ("spot_then_on_demand", (Market.SPOT, 0.194, None), (Market.SPOT, 0.8, None)),
    ],
)
async def test_a_flavor_has_its_stated_price_or_else_the_one_of_its_market(new_ec2, market, small, large):
    view = await new_ec2(market=market, instance_types=UNSTATED).observe()

    assert (offered(view), view.problems) == ({SMALL: small, LARGE: large}, ())


async def test_without_subnets_the_dearest_zone_counts(new_ec2):
    assert offered(await new_ec2(market="auto", subnets=[]).observe())[SMALL][2] == 0.08


@pytest.mark.parametrize(
    ("market", "new_calls"),
    [("on_demand", set()), ("spot", {"DescribeSpotInstanceRequests"})],
)
async def test_with_stated_prices_none_is_read_or_stored(new_ec2, faults, pricing, tmp_path, market, new_calls):
    ec2 = new_ec2(market=market)
    await ec2.launch(SMALL, 1, "t")
    view = await ec2.observe()

    assert (view.workers[0].price, offered(view)[SMALL][1]) == (None, 0.2)
    assert {call["Action"] for call in faults.calls} == {
        "DescribeInstanceTypes",
        "DescribeInstances",
        "RunInstances",
        *new_calls,
    }
    assert not pricing.calls
    assert [path.name for path in tmp_path.iterdir()] == ["ec2-launches.json"]


async def test_each_worker_costs_the_price_of_its_market_and_zone(new_ec2, account, faults):
    ec2 = new_ec2(market="spot_then_on_demand", instance_types=UNSTATED)
    await ec2.observe()
    faults.room |= {account.subnets[1]: 1, "spot": 2}
    await ec2.launch(SMALL, 3, "t")

    paid = sorted((worker.price, worker.spot) for worker in (await ec2.observe()).workers)
    assert paid == [(0.06, True), (0.08, True), (0.194, False)]


async def test_the_spot_price_does_not_stand_in_for_an_on_demand_price_that_cannot_be_read(new_ec2, pricing):
    pricing.reply = refusal("AccessDeniedException")

    view = await new_ec2(market="spot_then_on_demand", instance_types=UNSTATED).observe()

    assert offered(view)[SMALL] == (Market.SPOT, None, None)


async def test_prices_are_read_again_only_when_they_are_old(new_ec2, account, faults, pricing, clock):
    ec2 = new_ec2(market="auto", instance_types=UNSTATED)
    await ec2.observe()
    await ec2.launch_spot(SMALL, 1, "t")
    first = await ec2.observe()
    faults.spot.set_price(SMALL, account.zones[1], 0.07)
    pricing.prices[SMALL] = 0.21
    assert [await ec2.observe() for _ in range(3)] == [first] * 3
    assert len(faults.made("DescribeSpotPriceHistory")) == 1

    clock.ahead = 5 * MINUTE
    view = await view_once(ec2, lambda view: view.workers != first.workers)
    assert (view.workers[0].price, offered(view)[SMALL][1:]) == (0.07, (0.194, 0.07))

    clock.ahead = 12 * HOUR
    await view_once(ec2, lambda view: offered(view)[SMALL][1] == 0.21)


@pytest.mark.parametrize("action", ["DescribeSpotPriceHistory", "DescribeSubnets"])
async def test_without_a_right_auto_offers_no_spot_until_it_is_given(new_ec2, account, faults, clock, action):
    faults.denied = {action}
    ec2 = new_ec2(market="auto")
    view = await ec2.observe()

    (problem,) = view.problems
    assert problem.needs_a_person
    assert f"ec2:{action}" in problem.remedy
    assert all(flavor.may_be_spot for flavor in view.flavors)
    assert offered(view)[SMALL] == (Market.ON_DEMAND, 0.2, None)
    assert await ec2.launch(SMALL, 1, "t") == 1
    await ec2.release(list(account.instances()))
    assert await ec2.observe() == view
    assert len(faults.made(action)) == 1

    faults.denied, clock.ahead = set(), 5 * MINUTE
    await view_once(ec2, lambda view: offered(view)[SMALL][2] == 0.06 and not view.problems)


async def test_in_an_outage_the_last_prices_stay_also_across_a_restart(new_ec2, faults, pricing, clock):
    ec2 = new_ec2(market="auto", instance_types=UNSTATED)
    await ec2.observe()
    await ec2.launch_spot(SMALL, 1, "t")
    before = await ec2.observe()
    pricing.reply, faults.denied = refusal("InternalErrorException", 500), {"DescribeSpotPriceHistory"}
    clock.ahead = 12 * HOUR

    for each in ec2, new_ec2(market="auto", instance_types=UNSTATED):
        view = await view_once(each, lambda view: len(view.problems) == 2)
        assert (view.flavors, view.workers) == (before.flavors, before.workers)
        assert [problem.needs_a_person for problem in view.problems] == [False, True]


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (
            '{"on_demand": {"c5.xlarge": 0.3}, "spot": {"c5.xlarge": {"a": 0.1}}, "zones": {"subnet-1": "a"}}',
            (0.3, 0.1),
        ),
        ('{"on_demand": {"c5.xl', (None, None)),
    ],
    ids=["version 1", "damaged"],
)
async def test_stored_prices_are_taken_if_they_are_whole(new_ec2, account, faults, pricing, tmp_path, stored, expected):
    (tmp_path / f"ec2-prices.eu-central-1.{account.cluster_id}.json").write_text(stored)
    pricing.reply, faults.denied = refusal("AccessDeniedException"), {"DescribeSpotPriceHistory"}

    view = await new_ec2(market="auto", instance_types=UNSTATED, subnets=["subnet-1"]).observe()
    assert offered(view)[SMALL][1:] == expected


async def test_a_type_that_aws_does_not_list_is_named_and_the_others_are_priced(new_ec2):
    view = await new_ec2(instance_types={LARGE: None, SMALL: None}).observe()

    assert [each.price for each in view.flavors] == [None, 0.194]
    assert LARGE in view.problems[0].detail


@pytest.mark.parametrize("price", ["", "nan", "-1"])
async def test_a_spot_price_that_is_none_is_reported(new_ec2, account, faults, price):
    faults.spot.set_price(SMALL, account.zones[0], price)
    view = await new_ec2(market="auto").observe()

    assert offered(view)[SMALL][2] is None
    assert "malformed" in view.problems[0].detail


async def test_a_silent_pricing_service_holds_up_nothing(new_ec2, account, pricing, monkeypatch):
    pricing.may_answer.clear()
    monkeypatch.setattr(background, "PATIENCE", 0.01)
    async with new_ec2(instance_types=UNSTATED) as ec2:
        await ec2.launch(SMALL, 1, "t")
        view = await ec2.observe()
        assert (len(view.workers), offered(view)[SMALL][1]) == (1, None)
        assert "not answered" in view.problems[0].detail
        await ec2.release([view.workers[0].name])
        assert not account.instances()

        pricing.may_answer.set()
        await view_once(ec2, lambda view: offered(view)[SMALL][1] == 0.194 and not view.problems)
