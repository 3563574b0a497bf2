import socket

import pytest
from pydantic import ValidationError

from adapters.portal.flavors import usable_mib
from adapters.portal.provider import Portal
from adapters.portal.settings import PortalSettings, cluster_id_of
from controller.model.cloud import Flavor, WorkerState
from controller.model.errors import Unavailable
from controller.model.resources import Resources
from tests.support.portal.server import DOWN


async def flavors_of(bench):
    return {flavor.name: flavor for flavor in (await bench.provider.observe()).flavors}


async def test_the_example_lists_three_workers_and_no_placeholder(both):
    both.serve()

    workers = (await both.provider.observe()).workers

    assert [(worker.flavor, worker.state, worker.aliases) for worker in workers] == [
        ("de.NBI medium", WorkerState.ACTIVE, ("192.0.2.11",)),
        ("de.NBI large + ephemeral", WorkerState.ACTIVE, ("192.0.2.13",)),
        ("de.NBI large + ephemeral", WorkerState.BOOTING, ()),
    ]


async def test_a_flavor_has_its_size_its_price_and_the_smaller_count(v2):
    v2.serve()

    flavors = await flavors_of(v2)

    name = "de.NBI large + ephemeral"
    assert flavors[name] == Flavor(name, Resources(28, 56075, 0, 150_000), 65536, price=104, available=3)
    assert flavors["de.NBI mini"].ram_mib == 8096
    assert flavors["de.NBI GPU T4 medium"].size.gpus == 1
    assert [name for name in flavors if flavors[name].high_memory] == ["de.NBI highmem large"]


@pytest.mark.parametrize(
    ("ram", "old", "new"),
    [(2048, 1488, 393), (8096, 6488, 4838), (16384, 15000, 10930), (32768, 30000, 23962), (262144, 252000, 248751)],
)
def test_usable_memory_is_what_each_generations_playbook_gives(ram, old, new):
    assert (usable_mib(ram, 1), usable_mib(ram, 2)) == (old, new)


@pytest.mark.parametrize(
    ("keys", "price"),
    [
        ({"credits_costs_per_hour": 2.5}, 2.5),
        ({"credits_cost_per_hour": "2.5"}, 2.5),
        ({"credits_cost_per_hour": 0}, 0),
        ({"credits_cost_per_hour": None}, None),
        ({"credits_cost_per_hour": -1}, None),
        ({}, None),
    ],
)
async def test_a_price_has_either_spelling_or_is_unknown(v2, keys, price):
    v2.serve(flavors=[{"flavor": {"name": "f", "vcpus": 2, "ram_gib": 4, "gpu": None, "type": None, **keys}}])

    flavor = (await flavors_of(v2))["f"]

    assert (flavor.price, flavor.available) == (price, None)


async def test_a_senseless_flavor_is_passed_over_unless_all_are(v2):
    broken = {"flavor": {"name": "broken", "vcpus": "many"}}
    v2.serve(flavors=[broken, *v2.example("usable_flavors.response")])
    assert len(await flavors_of(v2)) == 6

    v2.serve(flavors=[broken])
    with pytest.raises(Unavailable):
        await v2.provider.observe()


async def test_a_flavor_that_the_portal_stops_offering_is_sold_out(v2):
    await v2.provider.observe()
    hidden = v2.portal.cloud.flavors.pop()

    assert (await flavors_of(v2))[hidden.name].available == 0


@pytest.mark.parametrize(
    ("status", "states"),
    [
        ("ACTIVE", [WorkerState.ACTIVE]),
        ("planned", [WorkerState.BOOTING]),
        ("CHECKING CONNECTION", [WorkerState.BOOTING]),
        ("error", [WorkerState.FAILED]),
        ("DELETING_FAILED", [WorkerState.FAILED]),
        ("SHUTOFF", [WorkerState.OFF]),
        ("soft-delete", [WorkerState.LEAVING]),
        ("client_offline", [WorkerState.UNKNOWN]),
        ("suspended", [WorkerState.UNKNOWN]),
        ("hibernating", [WorkerState.UNKNOWN]),
        (None, [WorkerState.UNKNOWN]),
        ("DELETED", []),
    ],
)
async def test_only_a_known_status_is_trusted(v1, status, states):
    v1.serve({"active_worker": [{"hostname": "w", "ip": "192.0.2.11", "status": status}]})

    assert [worker.state for worker in (await v1.provider.observe()).workers] == states


async def test_an_active_worker_that_the_playbook_could_not_reach_is_still_booting(both):
    listing = both.example("scale-data.response")
    listing.get("workers", listing.get("active_worker"))[2]["status"] = "active"
    both.serve(listing)

    assert (await both.provider.observe()).workers[2].state is WorkerState.BOOTING


async def test_a_placeholder_is_never_deleted(v2):
    await v2.provider.release(["bibigrid-worker-autoscaling-dummy"])

    assert v2.portal.calls_to(DOWN) == []


async def test_the_cluster_id_comes_from_the_host_name(v2, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "bibigrid-master-k3x9.novalocal")

    async with Portal(v2.settings.model_copy(update={"cluster_id": None}), playbook_dir=None) as provider:
        assert (await provider.observe()).flavors
    assert cluster_id_of("login-node-1") is None


@pytest.mark.parametrize(
    "keys",
    [
        {"url": "portal.example.org"},
        {"url": "https://me:pw@portal.example.org"},
        {"url": "https://portal.example.org/#/clusters"},
        {"cluster_id": "../other"},
        {"version": "latest"},
    ],
)
def test_settings_that_would_give_a_wrong_request_are_refused(keys):
    with pytest.raises(ValidationError, match=next(iter(keys))):
        PortalSettings(**{"url": "https://portal.example.org"} | keys)
