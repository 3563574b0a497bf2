import pytest

from adapters._shared.findings import Grade
from adapters.ec2.checks import diagnose
from tests.integration.ec2.account import SMALL
from tests.support.aws_pricing import refusal


@pytest.fixture
def failures(account, faults):
    async def find(playbook_dir=None, **changes):
        findings = await diagnose(account.settings(faults.url, **changes), playbook_dir=playbook_dir)
        failed = [finding for finding in findings if finding.grade is not Grade.OK]
        assert all(finding.remedy for finding in failed)
        return {finding.check: finding.detail for finding in failed}

    return find


async def test_a_sound_set_up_passes_and_nothing_is_changed(failures, account, faults, tmp_path):
    instance = account.launch_by_hand({"fleetkeeper:cluster": account.cluster_id})

    assert not await failures(tmp_path, market="spot_then_on_demand", warm_pool={"size": 1, "stop_after": 60})
    assert list(account.instances("running")) == [instance]
    assert all(call["Action"].startswith("Describe") or call["DryRun"] == "true" for call in faults.calls)


async def test_a_template_whose_name_begins_like_an_id_is_found(failures, account):
    assert not await failures(launch_template=account.new_template(name=f"lt-{account.cluster_id}"))


async def test_refused_credentials_are_the_only_finding(failures, faults):
    faults.refuse("DescribeInstances", "AuthFailure", 401)

    assert list(await failures()) == ["ec2_access"]


@pytest.mark.parametrize(
    ("changes", "check", "named"),
    [
        ({"instance_types": {"c5.xlrge": 1}}, "ec2_instance_types", "c5.xlrge"),
        ({"subnets": ["subnet-0bad"]}, "ec2_subnets", "subnet-0bad"),
        ({"launch_template": "absent"}, "ec2_launch_template", "NotFound"),
        ({"warm_pool": {"size": 1}}, "ec2_launch_template", "hides its tags"),
        ({"warm_pool": {"size": 1, "stop_after": 60}}, "ec2_launch_template", "may have a job"),
    ],
)
async def test_a_wrong_setting_is_named(failures, changes, check, named):
    assert named in (await failures(**changes))[check]


@pytest.mark.parametrize(
    ("data", "named"),
    [
        ({"ImageId": None, "InstanceType": "c5.large"}, "no image"),
        ({"DisableApiTermination": True}, "protects"),
        ({"InstanceMarketOptions": {"MarketType": "spot"}}, "market"),
        ({"NetworkInterfaces": [{"DeviceIndex": 0}]}, "network interfaces"),
    ],
)
async def test_a_flaw_of_the_template_is_named(failures, account, data, named):
    assert named in (await failures(launch_template=account.new_template(**data)))["ec2_launch_template"]


async def test_subnets_of_two_networks_fail(failures, account):
    network = account.client.create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]
    stray = account.client.create_subnet(VpcId=network, CidrBlock="10.9.0.0/24")["Subnet"]["SubnetId"]

    assert network in (await failures(subnets=[*account.subnets, stray]))["ec2_subnets"]


@pytest.mark.parametrize(
    ("action", "check"),
    [
        ("RunInstances", "ec2_launch"),
        ("TerminateInstances", "ec2_instance_rights"),
        ("CreateTags", "ec2_instance_rights"),
    ],
)
async def test_a_missing_right_is_named(failures, account, faults, action, check):
    account.launch_by_hand({"fleetkeeper:cluster": account.cluster_id})
    faults.denied = {action}

    assert await failures() == {check: f"EC2 refused {action} with UnauthorizedOperation: Not authorized."}


@pytest.fixture
def checks_of_auto(account, faults, pricing):
    async def find():
        changes = {"market": "auto", "instance_types": {SMALL: None}, "pricing_endpoint_url": pricing.url}
        return {each.check: each for each in await diagnose(account.settings(faults.url, **changes), playbook_dir=None)}

    return find


async def test_the_prices_that_are_read_are_shown_and_both_markets_are_tried(checks_of_auto, account, faults):
    faults.spot.set_price(SMALL, account.zones[1], 0.06)
    found = await checks_of_auto()

    assert {each.grade for each in found.values()} == {Grade.OK}
    assert found["ec2_on_demand_prices"].detail == "On demand, in USD an hour: c5.xlarge 0.194."
    assert found["ec2_spot_prices"].detail == "On spot, in USD an hour: c5.xlarge 0.06."
    assert {call.get("InstanceMarketOptions.MarketType") for call in faults.made("RunInstances")} == {"spot", None}


async def test_a_missing_right_to_prices_or_notices_is_a_warning(checks_of_auto, faults, pricing):
    faults.denied = {"DescribeSpotPriceHistory", "DescribeSpotInstanceRequests"}
    pricing.reply = refusal("AccessDeniedException")

    flagged = [each for each in (await checks_of_auto()).values() if each.grade is not Grade.OK]
    assert {each.grade for each in flagged} == {Grade.WARNING}
    rights = ["pricing:GetProducts", "ec2:DescribeSpotPriceHistory", "ec2:DescribeSpotInstanceRequests"]
    assert [each.remedy.split()[1] for each in flagged] == rights


async def test_a_type_without_spot_in_the_subnets_zones_is_named(checks_of_auto, faults):
    faults.spot.set_price(SMALL, "eu-central-1z", 0.06)

    assert f"no spot price for {SMALL}" in (await checks_of_auto())["ec2_spot_prices"].detail


async def test_an_inventory_that_is_a_file_fails(failures, tmp_path):
    (tmp_path / "ansible_hosts").write_text("[master]\nhead\n")

    assert "has to be a folder" in (await failures(tmp_path))["ec2_inventory"]
