import pytest

from controller.model.cloud import WorkerState
from controller.model.errors import Misconfigured, OutcomeUnknown, Unavailable
from tests.integration.ec2.account import GPU, SMALL


async def states(ec2):
    return {worker.name: worker.state for worker in (await ec2.observe()).workers}


async def test_sizes_come_from_ec2_once_and_prices_from_the_settings(new_ec2, faults):
    ec2 = new_ec2()
    await ec2.observe()
    gpu = {flavor.name: flavor for flavor in (await ec2.observe()).flavors}[GPU]

    assert (gpu.size.cpus, gpu.size.gpus, gpu.gpu_type, gpu.ram_mib, gpu.price) == (48, 4, "t4", 196608, 4.9)
    assert 0.9 * gpu.ram_mib < gpu.size.mem_mib < gpu.ram_mib
    assert gpu.size.tmp_mib == 858306
    assert len(faults.made("DescribeInstanceTypes")) == 1


async def test_more_types_than_one_call_may_name_are_all_read(new_ec2, account):
    offered = account.client.describe_instance_types(Filters=[{"Name": "instance-type", "Values": ["c*"]}])
    names = [each["InstanceType"] for each in offered["InstanceTypes"]][:101]

    view = await new_ec2(instance_types=dict.fromkeys(names, 1)).observe()
    assert len(view.flavors) == 101


async def test_a_mistyped_instance_type_is_named(new_ec2):
    with pytest.raises(Misconfigured, match=r"c5\.xlrge"):
        await new_ec2(instance_types={"c5.xlrge": 1}).observe()


async def test_only_instances_with_our_tag_are_listed_or_terminated(new_ec2, account):
    ours = account.launch_by_hand({"fleetkeeper:cluster": account.cluster_id})
    others = [account.launch_by_hand({"fleetkeeper:cluster": "other"}), account.launch_by_hand({"Name": "head"})]
    ec2 = new_ec2()
    assert await states(ec2) == {ours: WorkerState.ACTIVE}

    await ec2.release([ours, *others, "i-00000000000000000"])

    assert not account.instances()
    groups = account.client.describe_instances(InstanceIds=others)["Reservations"]
    assert [each["State"]["Name"] for group in groups for each in group["Instances"]] == ["running"] * 2


async def test_every_page_is_read_and_one_that_fails_spoils_the_view(new_ec2, faults):
    ec2 = new_ec2()
    for token in "abcdefg":
        await ec2.launch(SMALL, 1, token)
    faults.page_size = 5
    assert len(await states(ec2)) == 7

    faults.let_pass("DescribeInstances")
    faults.refuse("DescribeInstances", "RequestLimitExceeded", 503)
    with pytest.raises(Unavailable):
        await ec2.observe()
    assert "NextToken" in faults.calls[-1]


@pytest.mark.parametrize(
    ("reason", "state"),
    [("Server.SpotInstanceTermination", WorkerState.OFF), ("Client.InternalError", WorkerState.FAILED)],
)
async def test_an_instance_that_ec2_ended_is_listed_without_its_address_until_it_is_released(
    new_ec2, account, faults, reason, state
):
    ec2 = new_ec2(market="spot")
    await ec2.launch(SMALL, 1, "t")
    (before,) = (await ec2.observe()).workers
    assert account.instances()[before.name]["PrivateIpAddress"] in before.aliases

    faults.end(before.name, reason)
    (after,) = (await ec2.observe()).workers
    assert (after.state, after.status, after.aliases) == (state, reason, ())

    await ec2.release([after.name])
    assert not await states(new_ec2())


async def test_an_instance_that_is_shutting_down_is_leaving(new_ec2, account, faults):
    ec2 = new_ec2()
    await ec2.launch(SMALL, 1, "t")
    (name,) = account.instances()
    await ec2.release([name])
    faults.show(name, "instanceState/name", "shutting-down")

    assert await states(ec2) == {name: WorkerState.LEAVING}


async def test_a_protected_instance_spares_no_other(new_ec2, account, faults):
    ec2 = new_ec2()
    await ec2.launch(SMALL, 5, "t")
    names = list(account.instances())
    faults.protected = {names[2]}

    with pytest.raises(OutcomeUnknown, match="protected"):
        await ec2.release(names)
    assert account.instances().keys() == faults.protected
