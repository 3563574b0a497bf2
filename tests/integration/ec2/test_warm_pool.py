import pytest

from controller.model.cloud import WarmPoolChange, WarmPoolGoal, WorkerState
from controller.model.errors import Misconfigured, NoCapacity, OutcomeUnknown, Unavailable
from tests.integration.ec2.account import LARGE, SMALL, role

TWO = {"size": 2}


@pytest.fixture
async def ec2(new_ec2, account):
    """With a full pool of two, whose instances have powered off."""
    ec2 = new_ec2(warm_pool=TWO)
    await ec2.warm_pool.tend(WarmPoolGoal.FILL)
    account.power_off(*account.instances())
    await ec2.observe()
    return ec2


async def states(ec2):
    return [worker.state for worker in (await ec2.observe()).workers]


async def test_the_pool_is_filled_once_on_demand_and_holds_no_workers(new_ec2, account):
    ec2 = new_ec2(warm_pool=TWO, market="spot_then_on_demand")
    for _ in range(2):
        await ec2.warm_pool.tend(WarmPoolGoal.FILL)

    assert [(role(each), each.get("InstanceLifecycle")) for each in account.instances().values()] == [
        ("warm", None)
    ] * 2
    assert not await states(ec2)


@pytest.mark.parametrize("lost", [False, True])
async def test_a_lagging_listing_does_not_fill_the_pool_twice(new_ec2, account, faults, lost):
    pool = new_ec2(warm_pool=TWO).warm_pool
    faults.lag(account.cluster_id)
    if lost:
        faults.lose_reply("RunInstances")
        with pytest.raises(OutcomeUnknown):
            await pool.tend(WarmPoolGoal.FILL)

    for _ in range(2):
        await pool.tend(WarmPoolGoal.FILL)
    assert len(account.instances()) == 2


async def test_warm_instances_are_started_before_new_ones_and_then_replaced(ec2, account):
    warm = account.instances().keys()

    assert await ec2.launch(SMALL, 3, "t") == 3
    assert warm < account.instances("running").keys()
    assert await states(ec2) == [WorkerState.ACTIVE] * 3

    await ec2.warm_pool.tend(WarmPoolGoal.FILL)
    assert sorted(map(role, account.instances().values())) == ["warm"] * 2 + ["worker"] * 3


async def test_a_launch_of_another_type_leaves_the_pool_alone(ec2, account):
    await ec2.launch(LARGE, 1, "t")

    assert len(account.instances("stopped")) == 2


@pytest.mark.parametrize("action", ["CreateTags", "StartInstances"])
async def test_a_repeat_after_a_crash_takes_the_same_warm_instance(ec2, new_ec2, account, faults, action):
    faults.lose_reply(action)
    with pytest.raises(OutcomeUnknown):
        await ec2.launch(SMALL, 1, "t")

    again = new_ec2(warm_pool=TWO)
    await again.observe()
    assert await again.launch(SMALL, 1, "t") == 1
    assert (len(account.instances("running")), len(account.instances("stopped"))) == (1, 1)


async def test_a_taken_instance_that_is_still_listed_as_stopped_is_booting_for_a_while(ec2, faults, clock):
    faults.refuse("StartInstances", "RequestLimitExceeded", 503)
    with pytest.raises(OutcomeUnknown):
        await ec2.launch(SMALL, 1, "t")
    assert await states(ec2) == [WorkerState.BOOTING]

    clock.ahead = 301
    assert await states(ec2) == [WorkerState.OFF]


async def test_a_lagging_listing_gets_no_taken_instance_taken_again_or_terminated(ec2, new_ec2, account, faults):
    faults.lag(account.cluster_id)
    await ec2.launch(SMALL, 2, "first")
    await ec2.observe()
    await ec2.launch(SMALL, 1, "second")

    await new_ec2(warm_pool=TWO).warm_pool.tend(WarmPoolGoal.EMPTY)
    assert len(account.instances("running")) == 3


async def test_instances_that_a_launch_failed_to_take_return_to_the_pool(ec2, account, faults, clock):
    faults.refuse("CreateTags", "RequestLimitExceeded", 503)
    with pytest.raises(Unavailable):
        await ec2.launch(SMALL, 2, "t")

    clock.ahead = 301
    await ec2.warm_pool.tend(WarmPoolGoal.EMPTY)
    assert not account.instances()


async def test_warm_instances_that_cannot_start_give_way_to_new_ones(ec2, account, faults):
    warm = account.instances().keys()
    faults.refuse("StartInstances", "InsufficientInstanceCapacity", 500)

    assert await ec2.launch(SMALL, 2, "t") == 2 == len(account.instances("running"))
    assert not warm & account.instances().keys()


async def test_a_stop_terminates_the_stopped_and_hands_the_running_to_the_controller(new_ec2, account):
    ec2 = new_ec2(warm_pool=TWO)
    await ec2.warm_pool.tend(WarmPoolGoal.FILL)
    stopped, running = account.instances()
    account.power_off(stopped)

    await ec2.warm_pool.tend(WarmPoolGoal.EMPTY)
    assert list(account.instances()) == [running]
    assert await states(ec2) == [WorkerState.ACTIVE]


async def test_an_instance_that_does_not_power_off_becomes_a_worker_and_halts_the_refill(new_ec2, account, clock):
    ec2 = new_ec2(warm_pool={"size": 1})
    await ec2.warm_pool.tend(WarmPoolGoal.FILL)
    clock.ahead = 901
    await ec2.warm_pool.tend(WarmPoolGoal.FILL)
    assert await states(ec2) == [WorkerState.ACTIVE]

    with pytest.raises(Misconfigured, match="did not power off"):
        await ec2.warm_pool.tend(WarmPoolGoal.FILL)
    assert len(account.instances()) == 1


async def test_a_warm_instance_whose_launch_broke_halts_the_refill(new_ec2, account, faults):
    pool = new_ec2(warm_pool={"size": 1}).warm_pool
    await pool.tend(WarmPoolGoal.FILL)
    faults.end(*account.instances(), "Client.InternalError")

    with pytest.raises(Misconfigured, match=r"Client\.InternalError"):
        await pool.tend(WarmPoolGoal.FILL)


async def test_instances_that_cannot_join_by_themselves_are_stopped_on_time(new_ec2, account, clock):
    pool = new_ec2(warm_pool={"size": 1, "stop_after": "2m"}).warm_pool
    for _ in range(2):
        await pool.tend(WarmPoolGoal.FILL)
    assert not account.instances("stopped")

    clock.ahead = 121
    await pool.tend(WarmPoolGoal.FILL)
    assert len(account.instances("stopped")) == 1


async def test_a_pool_that_is_held_stops_its_instances_on_time_and_gets_no_new_ones(new_ec2, account, clock):
    await new_ec2(warm_pool={"size": 1}).warm_pool.tend(WarmPoolGoal.FILL)
    pool = new_ec2(warm_pool={"size": 2, "stop_after": "2m"}).warm_pool
    clock.ahead = 121

    for _ in range(2):
        await pool.tend(WarmPoolGoal.HOLD)
    assert [each["State"]["Name"] for each in account.instances().values()] == ["stopped"]


async def test_tending_tells_what_it_did_even_if_the_refill_fails(new_ec2, account, faults, clock):
    pool = new_ec2(warm_pool={"size": 2, "stop_after": "2m"}).warm_pool
    faults.room[SMALL] = 1
    assert await pool.tend(WarmPoolGoal.FILL) == WarmPoolChange(SMALL, 1)
    assert await pool.tend(WarmPoolGoal.HOLD) is None
    warm = tuple(account.instances())

    clock.ahead = 121
    assert await pool.tend(WarmPoolGoal.FILL) == WarmPoolChange(stopped=warm)
    with pytest.raises(NoCapacity):
        await pool.tend(WarmPoolGoal.FILL)

    assert await pool.tend(WarmPoolGoal.EMPTY) == WarmPoolChange(deleted=warm)
    assert await pool.tend(WarmPoolGoal.EMPTY) is None


@pytest.mark.parametrize(("change", "left"), [({"size": 1}, SMALL), ({"size": 1, "instance_type": LARGE}, LARGE)])
async def test_the_pool_follows_its_settings(ec2, new_ec2, account, change, left):
    pool = new_ec2(warm_pool=change).warm_pool
    for _ in range(2):
        await pool.tend(WarmPoolGoal.FILL)

    assert [each["InstanceType"] for each in account.instances().values()] == [left]


async def test_what_is_left_of_a_pool_that_was_switched_off_shows_as_dead_workers(ec2, new_ec2):
    without = new_ec2()

    assert without.warm_pool is None
    assert await states(without) == [WorkerState.OFF] * 2
