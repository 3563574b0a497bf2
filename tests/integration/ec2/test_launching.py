import pytest

from adapters.ec2.provider import Ec2
from controller.model.errors import CannotWrite, LockedOut, Misconfigured, NoCapacity, OutcomeUnknown, Unavailable
from tests.integration.ec2.account import LARGE, SMALL, places


async def test_a_launch_takes_the_template_and_the_first_subnet(new_ec2, account):
    assert await new_ec2().launch(LARGE, 3, "t") == 3

    assert places(account) == {(0, "on_demand"): 3}
    assert {(each["InstanceType"], each["ImageId"]) for each in account.instances().values()} == {
        (LARGE, account.image)
    }


async def test_a_template_may_be_given_by_id_and_version_and_may_choose_the_subnet(new_ec2, account, faults):
    (template,) = account.client.describe_launch_templates(LaunchTemplateNames=[account.template])["LaunchTemplates"]
    ec2 = new_ec2(launch_template=template["LaunchTemplateId"], launch_template_version=1, subnets=[])

    assert await ec2.launch(SMALL, 1, "t") == 1
    assert "SubnetId" not in faults.made("RunInstances")[0]


@pytest.mark.parametrize(
    "name", ["lt-workers", "lt-2026", "lt-0a1b2c3d", "lt-genomics-workers1", "lt-0123456789abcdef0-gpu"]
)
async def test_a_template_whose_name_begins_like_an_id_is_asked_for_by_name(new_ec2, account, faults, name):
    assert await new_ec2(launch_template=account.new_template(name=name)).launch(SMALL, 1, "t") == 1
    assert faults.made("RunInstances")[0]["LaunchTemplate.LaunchTemplateName"] == name


async def test_what_one_subnet_cannot_give_comes_from_the_next(new_ec2, account, faults):
    faults.room[account.subnets[0]] = 2

    assert await new_ec2().launch(SMALL, 5, "t") == 5
    assert places(account) == {(0, "on_demand"): 2, (1, "on_demand"): 3}


async def test_a_partial_launch_is_counted(new_ec2, account, faults):
    faults.room[None] = 2

    assert await new_ec2().launch(SMALL, 5, "t") == 2 == len(account.instances())


async def test_on_demand_makes_up_only_what_no_subnet_has_as_spot(new_ec2, account, faults):
    faults.room |= {account.subnets[0]: 1, "spot": 3}

    assert await new_ec2(market="spot_then_on_demand").launch(SMALL, 4, "t") == 4
    assert places(account) == {(0, "spot"): 1, (1, "spot"): 2, (1, "on_demand"): 1}


async def test_spot_alone_never_buys_on_demand(new_ec2, account, faults):
    faults.room["spot"] = 0

    with pytest.raises(NoCapacity, match="InsufficientInstanceCapacity"):
        await new_ec2(market="spot").launch(SMALL, 1, "t")
    assert not account.instances()


async def test_a_quota_is_not_tried_in_other_subnets_but_in_the_other_market(new_ec2, faults):
    faults.over_quota = {"spot", "on_demand"}

    with pytest.raises(NoCapacity, match=r"VcpuLimitExceeded.*Service Quotas") as refused:
        await new_ec2(market="spot_then_on_demand").launch(SMALL, 1, "t")
    assert len(faults.made("RunInstances")) == 2
    assert refused.value.retry_after == 600


@pytest.mark.parametrize(
    ("code", "status", "expected"),
    [
        ("RequestLimitExceeded", 503, Unavailable),
        ("UnauthorizedOperation", 403, Misconfigured),
        ("InvalidAMIID.NotFound", 400, Misconfigured),
        ("AuthFailure", 401, LockedOut),
        ("InternalError", 500, OutcomeUnknown),
    ],
)
async def test_only_a_lack_of_capacity_leads_to_the_next_subnet(new_ec2, account, faults, code, status, expected):
    faults.refuse("RunInstances", code, status)

    with pytest.raises(expected, match=code):
        await new_ec2().launch(SMALL, 1, "t")
    assert not account.instances()


async def test_instances_that_were_launched_before_a_refusal_are_counted(new_ec2, account, faults):
    faults.room[account.subnets[0]] = 1
    faults.let_pass("RunInstances")
    faults.refuse("RunInstances", "RequestLimitExceeded", 503)

    assert await new_ec2().launch(SMALL, 3, "t") == 1 == len(account.instances())


@pytest.mark.parametrize("crashed", [False, True])
@pytest.mark.parametrize("short", ["nothing", "the first subnet", "spot"])
async def test_a_repeat_orders_nothing_twice_though_capacity_is_back_and_the_listing_lags(
    new_ec2, account, faults, short, crashed
):
    ec2 = new_ec2(market="spot_then_on_demand")
    faults.room[account.subnets[0] if short == "the first subnet" else short] = 0
    faults.lag(account.cluster_id)
    faults.lose_reply("RunInstances")
    with pytest.raises(OutcomeUnknown):
        await ec2.launch(SMALL, 2, "t")

    faults.room.clear()
    ec2 = new_ec2(market="spot_then_on_demand") if crashed else ec2
    await ec2.observe()

    assert await ec2.launch(SMALL, 2, "t") == 2 == len(account.instances())


async def test_a_repeat_of_a_launch_that_spanned_subnets_gives_the_same_count(new_ec2, account, faults):
    faults.room[account.subnets[0]] = 1
    await new_ec2().launch(SMALL, 3, "t")
    faults.room.clear()

    assert await new_ec2().launch(SMALL, 3, "t") == 3 == len(account.instances())


async def test_a_throttled_repeat_leaves_the_outcome_unknown(new_ec2, faults):
    ec2 = new_ec2()
    faults.lose_reply("RunInstances")
    faults.refuse("RunInstances", "RequestLimitExceeded", 503)

    for _ in range(2):
        with pytest.raises(OutcomeUnknown):
            await ec2.launch(SMALL, 1, "t")
    assert await ec2.launch(SMALL, 1, "t") == 1


async def test_a_repeat_under_other_settings_orders_nothing_twice(new_ec2, account):
    await new_ec2().launch(SMALL, 1, "t")

    with pytest.raises(OutcomeUnknown, match="IdempotentParameterMismatch"):
        await new_ec2(launch_template=account.new_template(), subnets=account.subnets[::-1]).launch(SMALL, 1, "t")
    assert len(account.instances()) == 1


async def test_with_a_damaged_order_book_the_client_token_still_holds(new_ec2, account, tmp_path):
    await new_ec2().launch(SMALL, 1, "t")
    (tmp_path / "ec2-launches.json").write_text('{"t": [')

    assert await new_ec2().launch(SMALL, 1, "t") == 1 == len(account.instances())


async def test_nothing_is_launched_that_cannot_be_written_down(account, faults, tmp_path):
    ec2 = Ec2(account.settings(faults.url), playbook_dir=None, state_dir=tmp_path / "gone")

    with pytest.raises(CannotWrite, match="gone"):
        await ec2.launch(SMALL, 1, "t")
    assert not faults.calls


async def test_a_type_that_is_not_in_the_settings_is_refused(new_ec2, faults):
    with pytest.raises(Misconfigured, match="instance_types"):
        await new_ec2().launch("p5.48xlarge", 1, "t")
    assert not faults.calls


async def test_a_subnet_that_took_an_instance_back_is_tried_last(new_ec2, account, faults):
    ec2 = new_ec2(market="spot")
    await ec2.launch(SMALL, 1, "first")
    faults.end(*account.instances(), "Server.SpotInstanceTermination")
    await ec2.observe()

    await ec2.launch(SMALL, 1, "second")
    assert places(account) == {(1, "spot"): 1}


async def test_a_large_launch_goes_in_batches(new_ec2, account, faults):
    assert await new_ec2().launch(SMALL, 101, "t") == 101
    assert [call["MaxCount"] for call in faults.made("RunInstances")] == ["100", "1"]
    assert places(account) == {(0, "on_demand"): 101}
