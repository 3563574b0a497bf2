"""Which servers are ours, how they are listed, and how they are deleted."""

import pytest
import yaml

from controller.model.cloud import WorkerState
from controller.model.errors import Misconfigured, OutcomeUnknown, Unavailable
from tests.support.openstack.proxy import Reply, answer, edit
from tests.support.openstack.site import LISTING, SHOW

OURS = ["fleetkeeper:cluster=test"]


async def names(provider):
    return sorted(worker.name for worker in (await provider.observe()).workers)


def drop_all(document):
    document["servers"].clear()


async def test_only_servers_with_exactly_our_tag_are_listed_or_deleted(provider, project):
    strangers = {
        project.launch_by_hand("w1"),
        project.launch_by_hand("w1", tags=["fleetkeeper:cluster=TEST"]),
        project.launch_by_hand("w1", tags=["fleetkeeper:cluster=test2"]),
    }
    project.launch_by_hand("w1", tags=OURS)
    project.wait_until_settled()

    assert await names(provider) == ["w1"]
    await provider.release(["w1"])
    assert {server["id"] for server in project.wait_until_settled()} == strangers


async def test_a_server_whose_tag_was_removed_since_the_listing_is_not_deleted(provider, project):
    id = project.launch_by_hand("w1", tags=OURS)
    project.wait_until_settled()
    assert await names(provider) == ["w1"]

    project.member("DELETE", "compute", f"/servers/{id}/tags")
    await provider.release(["w1"])

    assert len(project.wait_until_settled()) == 1
    assert await names(provider) == []


async def test_a_nova_that_ignores_the_microversion_is_no_empty_cloud(provider, project, proxy):
    def as_of_old(call):
        del call.headers["OpenStack-API-Version"]
        return call.forward()

    project.launch_by_hand("w1", tags=OURS)
    proxy.on(LISTING, as_of_old)

    with pytest.raises(Unavailable, match="no usable tags"):
        await provider.observe()


async def test_twins_are_both_listed_and_a_name_that_is_not_plain_gives_way_to_the_id(provider, project):
    project.launch_by_hand("w1", tags=OURS)
    project.launch_by_hand("w1", tags=OURS)
    odd = project.launch_by_hand("{{ lookup('pipe', 'id') }}", tags=OURS)

    assert await names(provider) == sorted(["w1", "w1", odd])


async def test_a_renamed_server_keeps_its_workers_name_even_over_a_restart(provider, new_provider, project, tmp_path):
    await provider.launch("small", 1, "first")
    (server,) = project.wait_until_settled()
    by_hand = project.launch_by_hand("w1", tags=OURS)
    project.wait_until_settled()
    await provider.observe()

    for id in server["id"], by_hand:
        project.member("PUT", "compute", f"/servers/{id}", {"server": {"name": "renamed"}})

    assert await names(provider) == [server["name"], "w1"]
    restarted = new_provider()
    assert await names(restarted) == ["renamed", server["name"]]
    (text,) = (await restarted.inventory([server["name"]])).files.values()
    assert yaml.safe_load(text)["workers"]["hosts"][server["name"]] == {
        "ansible_host": server["addresses"]["cluster"][0]["addr"],
        "openstack_id": server["id"],
        "openstack_flavor": "small",
        "cpus": 2,
        "memory_mib": 3768,
        "gpus": 0,
    }


async def test_pages_are_followed_and_a_server_on_two_of_them_is_one(provider, project, proxy):
    def one_at_a_time_and_twice(call):
        call.path += "&limit=1"
        return edit(lambda document: document["servers"].extend(list(document["servers"])))(call)

    for name in "w1", "w2":
        project.launch_by_hand(name, tags=OURS)
    project.wait_until_settled()
    proxy.on(LISTING, one_at_a_time_and_twice)

    assert await names(provider) == ["w1", "w2"]
    assert len(proxy.made(LISTING)) == 3


async def test_a_server_that_a_listing_drops_is_gone_only_if_nova_says_so(provider, project, proxy):
    proxy.on(LISTING, edit(drop_all))
    await provider.launch("small", 1, "first")
    (server,) = project.wait_until_settled()
    assert await names(provider) == [server["name"]]

    proxy.on(SHOW, lambda call: Reply(404, b"<html>No such backend</html>"), times=1)
    with pytest.raises(Unavailable):
        await provider.observe()

    await provider.release([server["name"]])
    assert project.wait_until_settled() == []
    assert await names(provider) == []


@pytest.mark.parametrize(
    "fault",
    [
        answer(200, {}),
        answer(200, []),
        answer(200, {"servers": [{"id": "x"}]}),
        answer(200, {"servers": [], "servers_links": [{"rel": "next", "href": "http://nova/servers?marker=x"}]}),
        lambda call: Reply(200, b"<html>Please log in</html>"),
        lambda call: Reply(302, b"", {"Location": "/login"}),
        lambda call: None,
    ],
)
async def test_a_reply_that_makes_no_sense_is_no_empty_cloud(provider, proxy, fault):
    proxy.on(LISTING, fault)

    with pytest.raises(Unavailable):
        await provider.observe()


async def test_a_server_is_leaving_while_it_is_deleted_and_failed_if_that_fails(provider, project):
    project.launch_by_hand("w1", tags=OURS)
    project.wait_until_settled()

    with project.fault("fail-destroy"):
        with project.fault("hold-destroy"):
            await provider.release(["w1"])
            leaving = await provider.observe()
        project.wait_until_settled()

    assert ([worker.state for worker in leaving.workers], leaving.quota.workers) == ([WorkerState.LEAVING], 9)
    (worker,) = (await provider.observe()).workers
    assert (worker.state, worker.status) == (WorkerState.FAILED, "ERROR (destroy failed on purpose)")
    await provider.release(["w1"])
    assert project.wait_until_settled() == []


async def test_a_locked_server_is_reported_with_its_remedy_and_holds_up_no_other(provider, project):
    ids = {name: project.launch_by_hand(name, tags=OURS) for name in ("w1", "w2")}
    project.wait_until_settled()
    project.act(locked := min(ids, key=ids.get), "lock", as_admin=True)

    with pytest.raises(OutcomeUnknown, match="is locked"):
        await provider.release(list(ids))
    assert [server["name"] for server in project.wait_until_settled()] == [locked]
    with pytest.raises(Misconfigured, match=f"delete {locked}: .* is locked.*openstack server unlock {ids[locked]}"):
        await provider.release([locked])
