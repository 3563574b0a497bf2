"""The example program of `provider.kind: command`, unchanged and with its own settings, on real OpenStack.

A server costs seconds, so these tests follow few servers through much. The adapter passes the whole contract suite in
its unit tests.
"""

import os
import sysconfig
from pathlib import Path

import pytest

from adapters.command.provider import CommandProvider
from adapters.settings.loading import load_settings
from controller.model.cloud import Quota, WorkerState
from controller.model.errors import LockedOut, Misconfigured, NoCapacity, OutcomeUnknown, Unavailable
from tests.support.openstack.proxy import answer, lose_reply
from tests.support.rig import wait_for

SETTINGS = Path(__file__).parents[3] / "deploy/examples/command/fleetkeeper.yaml"


@pytest.fixture
def provider(clouds_yaml, monkeypatch):
    """With two more flavors: one for which OpenStack has no host, and one that it does not know."""
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    settings = load_settings(SETTINGS).provider
    flavors = {**settings.flavors, **dict.fromkeys(["sold-out", "retired"], settings.flavors["small"])}
    return CommandProvider(settings.model_copy(update={"flavors": flavors}), playbook_dir=None)


async def test_workers_come_and_go_within_the_quota_and_a_strangers_server_stays(provider, project):
    project.set_quota(instances=3, cores=20, ram=-1)
    stranger = project.launch_by_hand("stranger", tags=["CLUSTER=GENOMICS"])

    assert await provider.launch("small", 3, "0a1b2c3d") == 2
    with pytest.raises(NoCapacity, match="Quota exceeded for instances"):
        await provider.launch("small", 1, "4e5f6a7b")
    project.wait_until_settled()

    view, machines = await provider.observe(), project.powered_on()
    assert view.quota == Quota(workers=0, cpus=14)
    assert {each.name: (each.flavor, each.state, each.aliases) for each in view.workers} == {
        name: ("small", WorkerState.ACTIVE, (machine["address"], machine["name"]))
        for name, machine in machines.items()
        if name != stranger
    }

    first, second = (each.name for each in view.workers)
    project.member("POST", "compute", f"/servers/{second}/action", {"os-stop": None})
    project.wait_until_settled()
    with project.fault("hold-destroy"):
        await provider.release([first, stranger, "long-gone"])
        states = {each.name: each.state for each in (await provider.observe()).workers}
    assert states == {first: WorkerState.LEAVING, second: WorkerState.OFF}
    assert {server["id"] for server in project.wait_until_settled()} == {second, stranger}


async def test_a_lost_reply_orders_once_and_a_sold_out_flavor_is_refused_late(provider, project, proxy):
    proxy.on("POST compute /servers", lose_reply, times=1)

    with pytest.raises(OutcomeUnknown):
        await provider.launch("sold-out", 1, "0a1b2c3d")
    (server,) = project.wait_until_settled()
    # Nova notes the fault a moment after the status.
    wait_for(lambda: "fault" in project.member("GET", "compute", f"/servers/{server['id']}")["server"], "the fault")

    (worker,) = (await provider.observe()).workers
    assert (worker.flavor, worker.state) == ("sold-out", WorkerState.FAILED)
    assert worker.refusal.startswith("No valid host")


async def test_a_wrong_flavor_an_outage_and_a_revoked_credential_are_told_apart(provider, project, proxy, clouds_yaml):
    with pytest.raises(Misconfigured, match="does not know retired"):
        await provider.launch("retired", 1, "0a1b2c3d")

    proxy.on("GET compute /servers/detail", answer(500))
    with pytest.raises(Unavailable, match="500"):
        await provider.observe()

    clouds_yaml.write_text(project.clouds_yaml(credential=project.credential | {"secret": "revoked"}))
    with pytest.raises(LockedOut):
        await provider.observe()
