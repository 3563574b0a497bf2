"""Launches on the real services, and what Nova really answers when it refuses one."""

import base64
import json
import logging
import re
import threading
import traceback

import pytest

from controller.model.cloud import WorkerState
from controller.model.errors import Misconfigured, NoCapacity, OutcomeUnknown, Unavailable
from controller.model.resources import Resources
from tests.support.openstack.proxy import Reply, answer, edit
from tests.support.openstack.site import CREATE, SHOW

PUBLIC_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGOuLQ0PuEvBGJ5yRJ2Vr9XyZ1HlqA0c3kK9s7mYbT4e test"


async def test_the_flavors_have_their_gpus_and_scratch_disks_and_no_prices(new_provider):
    flavors = {flavor.name: flavor for flavor in (await new_provider().observe()).flavors}
    corrected = (await new_provider(flavor_gpus={"gpu.a100": 0, "gpu.*": 4}).observe()).flavors

    assert flavors["large + ephemeral"].size == Resources(28, 60293, 0, 1_000_000)
    assert {name: each.size.gpus for name, each in flavors.items() if each.size.gpus} == {
        "gpu.a100": 1,
        "gpu.a100x2": 2,
        "gpu.vgpu": 1,
    }
    assert {(each.price, each.available) for each in flavors.values()} == {(None, None)}
    assert {each.name: each.size.gpus for each in corrected if each.size.gpus} == {"gpu.a100x2": 4, "gpu.vgpu": 4}


async def test_a_server_gets_its_tag_key_groups_and_user_data_and_its_name_as_host_name(
    new_provider, project, tmp_path
):
    project.set_quota(cores=28, ram=65536)
    project.member.create("compute", "/os-keypairs", name="admin", public_key=PUBLIC_KEY)
    project.member.create("network", "/security-groups", name="workers")
    (image,) = project.member("GET", "image", "/images?name=worker")["images"]
    (file := tmp_path / "join.sh").write_text("#!/bin/sh\njoin ${name} ${cpus} ${flavor} $$ ${HOME}\n")
    given = {"key_name": "admin", "security_groups": ["workers"], "user_data_file": file, "image": image["id"]}

    await new_provider(cluster_id="My_Lab.2", **given).launch("large + ephemeral", 1, "token")

    (server,), (machine,) = project.wait_until_settled(), project.powered_on().values()
    assert re.fullmatch(r"my-lab-2-[0-9a-f]{10}-1", name := server["name"])
    assert (server["tags"], server["key_name"]) == (["fleetkeeper:cluster=My_Lab.2"], "admin")
    assert (server["security_groups"], machine["name"]) == ([{"name": "workers"}], name)
    assert (
        base64.b64decode(machine["user_data"]).decode() == f"#!/bin/sh\njoin {name} 28 large_ephemeral $$ ${{HOME}}\n"
    )


async def test_a_launch_that_meets_the_quota_returns_what_was_accepted(provider, project, proxy):
    def after_the_others_are_built(call):
        project.wait_until_settled()
        return call.forward()

    project.set_quota(instances=2)
    proxy.on(CREATE, after_the_others_are_built)

    assert await provider.launch("small", 4, "first") == 2
    assert len(proxy.made(CREATE)) == 3
    with pytest.raises(NoCapacity, match="Quota exceeded for instances"):
        await provider.launch("small", 1, "second")


async def test_a_full_quota_of_ports_is_no_capacity(provider, project):
    project.set_quota(ports=0)

    with pytest.raises(NoCapacity, match="number of ports"):
        await provider.launch("small", 1, "first")


async def test_a_flavor_that_no_host_takes_is_a_refusal_and_a_broken_build_is_none(provider, project):
    with project.fault("fail-spawn"):
        await provider.launch("sold-out", 1, "first")
        await provider.launch("small", 1, "second")
        project.wait_until_settled()

    workers = {worker.flavor: worker for worker in (await provider.observe()).workers}
    assert {worker.state for worker in workers.values()} == {WorkerState.FAILED}
    assert workers["sold-out"].refusal == "Nova found no room for a server of sold-out: No valid host was found."
    assert workers["small"].refusal == ""
    assert workers["small"].status.startswith("ERROR (Exceeded maximum number of retries")


async def test_a_failed_build_is_judged_only_once_nova_has_stored_its_fault(provider, project, proxy):
    await provider.launch("sold-out", 1, "first")
    project.wait_until_settled()
    proxy.on(SHOW, edit(lambda reply: reply["server"].pop("fault")), times=1)

    assert [(await provider.observe()).workers[0].state for _ in range(2)] == [WorkerState.BOOTING, WorkerState.FAILED]


async def test_a_quota_that_nova_finds_exceeded_only_afterwards_is_a_refusal(provider, project):
    with project.fault("hold-schedule"):
        await provider.launch("small", 1, "first")
        project.set_quota(instances=0)
    project.wait_until_settled()

    (worker,) = (await provider.observe()).workers
    assert worker.state is WorkerState.FAILED
    assert "Quota exceeded for instances" in worker.refusal


@pytest.mark.parametrize(
    ("flavor", "changes", "said"),
    [
        ("diskless", {}, "zero disk.*boot_volume_gib"),
        ("small", {"image": "big-worker"}, "memory is too small.*denied_flavors"),
        ("gpu.vgpu", {"image": "big-worker"}, "disk is smaller.*denied_flavors"),
        ("small", {"image": "nope"}, "no image nope"),
        ("small", {"network": "nope"}, "no network nope"),
        ("small", {"key_name": "nope"}, "Invalid key_name"),
        ("small", {"security_groups": ["nope"]}, "nope"),
        ("small", {"user_data_file": "nope.sh"}, "nope.sh: No such file"),
    ],
)
async def test_a_launch_that_can_never_work_needs_a_person(new_provider, project, flavor, changes, said):
    with pytest.raises(Misconfigured, match=said):
        await new_provider(**changes).launch(flavor, 1, "first")
    assert project.servers() == []


async def test_a_name_that_two_networks_have_is_not_guessed(provider, project):
    twin = project.member.create("network", "/networks", name="cluster")

    with pytest.raises(Misconfigured, match=f"2 networks named cluster.*{twin['id']}"):
        await provider.launch("small", 1, "first")


async def test_a_boot_volume_is_made_of_the_image_and_is_deleted_with_its_server(new_provider, project, proxy):
    """The rig has no Cinder, so Nova is stopped at its scheduler. By then it has checked and stored the request."""
    with project.fault("hold-schedule"):
        with pytest.raises(Misconfigured, match="Volume is smaller than the minimum"):
            await new_provider(image="big-worker", boot_volume_gib=29).launch("diskless", 1, "first")
        assert await new_provider(image="big-worker", boot_volume_gib=30).launch("diskless", 1, "second") == 1

        assert project.servers()[0]["image"] == ""
        project.clear()

    (volume,) = proxy.made(CREATE)[-1].json()["server"]["block_device_mapping_v2"]
    assert (volume["delete_on_termination"], volume["boot_index"]) == (True, 0)


@pytest.mark.parametrize("spoilt", [{"user_data": "x"}, {"unknown": "x"}], ids=["the user data", "the request"])
async def test_the_user_data_that_novas_400_echoes_is_in_no_message(new_provider, proxy, tmp_path, caplog, spoilt):
    def spoil(call):
        server = call.json()["server"]
        call.body = json.dumps({"server": server | {key: server.get(key, "") + "x" for key in spoilt}}).encode()
        replies.append(call.forward())
        return replies[-1]

    replies, secret = [], base64.b64encode(b"#hunter2!").decode()
    (file := tmp_path / "join.sh").write_text("#hunter2!")
    proxy.on(CREATE, spoil)
    caplog.set_level(logging.DEBUG)

    with pytest.raises(Misconfigured, match="Invalid input for field") as raised:
        await new_provider(user_data_file=file).launch("small", 1, "first")

    assert secret.encode() in replies[0].body
    assert secret not in "".join(traceback.format_exception(raised.value)) + caplog.text


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (answer(500, {"computeFault": {"message": "Unexpected API Error."}}), OutcomeUnknown),
        (lambda call: Reply(504, b"<html>Gateway Time-out</html>"), OutcomeUnknown),
        (answer(202, {}), OutcomeUnknown),
        (answer(429), Unavailable),
    ],
)
async def test_only_a_clear_refusal_says_that_no_server_was_made(provider, proxy, fault, error):
    proxy.on(CREATE, fault)

    with pytest.raises(error):
        await provider.launch("small", 2, "first")
    assert len(proxy.made(CREATE)) == 1


async def test_a_create_that_hangs_has_an_unknown_outcome_and_its_late_server_is_ours(new_provider, project, proxy):
    def late(call):
        given_up.wait()
        call.forward()
        made.set()

    provider, given_up, made = new_provider(request_timeout=15), threading.Event(), threading.Event()
    proxy.on(CREATE, late)

    with pytest.raises(OutcomeUnknown, match="did not create a server of small within 15s"):
        await provider.launch("small", 2, "first")
    given_up.set()
    assert made.wait(60)

    assert len((await new_provider().observe()).workers) == 1
