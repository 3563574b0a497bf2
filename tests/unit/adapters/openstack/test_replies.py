"""Replies that the rig cannot give."""

import pytest

from adapters.openstack.flavors import NovaFlavor
from adapters.openstack.servers import Server
from controller.model.cloud import WorkerState


def worker(status, fault="", **fields):
    flavor = {"original_name": "small", "vcpus": 2, "ram": 4096}
    shown = {"id": "1", "name": "w1", "status": status, "tags": [], "flavor": flavor, "fault": {"message": fault}}
    return Server.model_validate(shown | fields).as_worker()


@pytest.mark.parametrize(
    ("specs", "gpus"),
    [
        ({"pci_passthrough:alias": "a100:2, t4 , v100: 1"}, 4),
        ({"resources1:VGPU": "1", "resources_b:VGPU": "1", "resources:PGPU": "2", "resources:VCPU": "8"}, 4),
        ({"pci_passthrough:alias": "", "resources:VGPU": "many"}, 0),
    ],
)
def test_gpus_are_counted_in_every_spelling(specs, gpus):
    assert NovaFlavor(id="1", name="gpu", vcpus=1, ram=1024, disk=1, extra_specs=specs).gpus == gpus


@pytest.mark.parametrize(
    ("status", "state"),
    [("MIGRATING", WorkerState.ACTIVE), ("SHELVED_OFFLOADED", WorkerState.OFF), ("REBOOT", WorkerState.UNKNOWN)],
)
def test_a_status_is_translated_and_kept(status, state):
    assert (worker(status).state, worker(status).status) == (state, status)


def test_only_a_server_that_never_ran_was_refused():
    volumes = "Build of instance 1 aborted: VolumeSizeExceedsAvailableQuota: Requested volume or snapshot exceeds"

    assert worker("ERROR", f"{volumes} allowed gigabytes quota.").refusal
    assert not worker("ERROR", "No valid host was found.", **{"OS-SRV-USG:launched_at": "2026-01-01"}).refusal


def test_a_fault_is_cut_to_its_first_line_and_stays_text():
    fault = f"Bad \x1b[2J {'QUJD' * 20}.\nTraceback"

    assert worker("ERROR", fault).status == "ERROR (Bad \\x1b[2J)"


def test_a_node_may_have_any_fixed_address_of_its_server():
    kinds = {"2001:db8::1": "fixed", "198.51.100.1": "floating", "192.0.2.1": "fixed"}
    addresses = {"cluster": [{"addr": address, "OS-EXT-IPS:type": kind} for address, kind in kinds.items()]}

    assert worker("ACTIVE", addresses=addresses).aliases == ("192.0.2.1", "2001:db8::1")


def test_a_server_is_paid_for_from_its_creation():
    assert worker("ACTIVE", created="2026-12-25T12:00:00Z").started_at == 1_798_200_000
