import pytest
import yaml
from pydantic import ValidationError

from adapters.ec2.instances import Instance
from adapters.ec2.inventory import FILE, render
from controller.model.cloud import Flavor, WorkerState
from controller.model.errors import Misconfigured
from controller.model.resources import Resources

FLAVORS = [Flavor("c5.xlarge", Resources(4, 7000), 8192)]
LAUNCHED = 1767225600


def instance(name="i-1", state="running", *, address="10.0.0.5", reason="", **fields):
    return Instance.model_validate(
        {
            "InstanceId": name,
            "InstanceType": "c5.xlarge",
            "State": {"Name": state},
            "StateReason": {"Code": reason},
            "LaunchTime": "2026-01-01T00:00:00Z",
            "Placement": {"AvailabilityZone": "eu-central-1a"},
            "PrivateIpAddress": address,
            "PrivateDnsName": f"ip-{address.replace('.', '-')}.ec2.internal",
            "tags": {},
            **fields,
        }
    )


def records(inventory):
    return yaml.safe_load(inventory.files[FILE])["workers"]["hosts"]


def write(folder, text):
    (folder / FILE).parent.mkdir()
    (folder / FILE).write_text(text)


@pytest.mark.parametrize(
    ("state", "reason", "expected"),
    [
        ("pending", "", WorkerState.BOOTING),
        ("running", "", WorkerState.ACTIVE),
        ("stopping", "Client.InstanceInitiatedShutdown", WorkerState.OFF),
        ("stopped", "Server.SpotInstanceShutdown", WorkerState.OFF),
        ("shutting-down", "Client.UserInitiatedShutdown", WorkerState.LEAVING),
        ("shutting-down", "Server.SpotInstanceTermination", WorkerState.OFF),
        ("terminated", "Server.InsufficientInstanceCapacity", WorkerState.OFF),
        ("terminated", "Server.InternalError", WorkerState.FAILED),
        ("migrating", "", WorkerState.UNKNOWN),
    ],
)
def test_a_state_and_its_reason_give_the_workers_state(state, reason, expected):
    assert instance(state=state, reason=reason).as_worker(0).state is expected


@pytest.mark.parametrize(
    ("state", "reason", "reclaimed"),
    [
        ("shutting-down", "Server.SpotInstanceTermination", True),
        ("terminated", "Server.InsufficientInstanceCapacity", True),
        ("stopping", "Server.SpotInstanceShutdown", True),
        ("stopped", "Server.InsufficientInstanceCapacity", True),
        ("running", "Server.SpotInstanceShutdown", False),
        ("stopped", "Client.InstanceInitiatedShutdown", False),
        ("shutting-down", "Client.UserInitiatedShutdown", False),
        ("terminated", "Server.InternalError", False),
    ],
)
def test_a_worker_is_reclaimed_only_if_ec2_ended_it_for_want_of_capacity(state, reason, reclaimed):
    assert instance(state=state, reason=reason).as_worker(0).reclaimed is reclaimed


def test_a_worker_from_the_warm_pool_is_paid_for_since_its_start_even_if_the_listing_lags():
    stopped = "User initiated (2026-01-01 00:05:00 GMT)"
    started = instance(
        state="stopped", StateTransitionReason=stopped, tags={"fleetkeeper:started": str(LAUNCHED + 900)}
    )

    worker = started.as_worker(LAUNCHED + 910)
    assert (worker.state, worker.started_at, worker.ended_at) == (WorkerState.BOOTING, LAUNCHED + 900, None)


@pytest.mark.parametrize(
    ("state", "reason", "transition", "ended_at"),
    [
        ("terminated", "Server.SpotInstanceTermination", "Service initiated (2026-01-01 00:10:00 GMT)", LAUNCHED + 600),
        ("stopped", "Server.SpotInstanceShutdown", "Service initiated (2026-01-01 00:10:00 GMT)", LAUNCHED + 600),
        ("shutting-down", "Client.UserInitiatedShutdown", "User initiated (2026-01-01 00:10:00 GMT)", LAUNCHED + 600),
        ("running", "Server.SpotInstanceShutdown", "Service initiated (2026-01-01 00:10:00 GMT)", None),
        ("terminated", "Server.InternalError", "Server.InternalError", None),
        ("terminated", "Server.InternalError", "Service initiated (2026-13-01 00:10:00 GMT)", None),
    ],
)
def test_the_end_of_a_worker_is_taken_from_its_last_transition(state, reason, transition, ended_at):
    assert instance(state=state, reason=reason, StateTransitionReason=transition).as_worker(0).ended_at == ended_at


def test_the_inventory_tells_a_spot_worker():
    assert records(render(["i-1"], [instance(InstanceLifecycle="spot")], FLAVORS, None))["i-1"]["ec2_market"] == "spot"


def test_an_instance_that_someone_terminated_is_gone():
    assert instance(state="terminated", reason="Client.UserInitiatedShutdown").as_worker(0) is None


def test_a_node_may_bear_the_short_name_the_long_name_or_the_address():
    assert instance().aliases == ("ip-10-0-0-5", "ip-10-0-0-5.ec2.internal", "10.0.0.5")


def test_a_tag_may_name_the_node_until_the_instance_ends():
    named = {"fleetkeeper:node": "deep7"}

    assert "deep7" in instance(tags=named).aliases
    assert not instance(state="shutting-down", tags=named).aliases


def test_text_that_ansible_would_evaluate_is_refused():
    with pytest.raises(ValidationError):
        instance(PrivateDnsName="{{ 1 + 1 }}")


def test_the_inventory_holds_the_running_workers_that_were_asked_for():
    listing = [instance("i-1"), instance("i-2", "pending", address="10.0.0.6"), instance("i-3", address="10.0.0.7")]

    inventory = render(["i-1", "i-2", "i-4"], listing, FLAVORS, None)

    assert inventory.hosts == {"i-1": "i-1"}
    assert records(inventory)["i-1"] == {
        "ansible_host": "10.0.0.5",
        "ec2_dns_name": "ip-10-0-0-5.ec2.internal",
        "ec2_market": "on_demand",
        "ec2_type": "c5.xlarge",
        "ec2_zone": "eu-central-1a",
        "cpus": 4,
        "memory_mib": 7000,
        "gpus": 0,
    }


def test_a_worker_that_the_listing_lacks_keeps_its_record(tmp_path):
    before = render(["i-1"], [instance()], FLAVORS, None)
    write(tmp_path, before.files[FILE])

    assert render(["i-1"], [], FLAVORS, tmp_path) == before


def test_a_kept_record_whose_address_was_reused_is_left_out_of_the_run(tmp_path):
    write(tmp_path, render(["i-1"], [instance()], FLAVORS, None).files[FILE])

    inventory = render(["i-1", "i-2"], [instance("i-1", "terminated"), instance("i-2")], FLAVORS, tmp_path)

    assert records(inventory).keys() == {"i-1", "i-2"}
    assert inventory.placeholders == {"i-1"}


@pytest.mark.parametrize("text", ["", "[", "[workers]", "workers: {hosts: [i-1]}"])
def test_a_damaged_inventory_is_not_taken_for_an_empty_one(tmp_path, text):
    write(tmp_path, text)

    with pytest.raises(Misconfigured, match=r"ec2\.yaml"):
        render([], [], FLAVORS, tmp_path)
