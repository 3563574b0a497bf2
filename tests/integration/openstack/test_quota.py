"""What the provider states as left of the quota."""

import pytest

from controller.model.cloud import Quota
from tests.support.openstack.proxy import Proxy, answer, edit

PORTS = "GET network /quotas/.*"


async def quota(provider):
    return (await provider.observe()).quota


async def test_what_strangers_and_failed_servers_use_is_not_left(provider, project):
    project.set_quota(instances=5, cores=10, ram=20000)
    project.launch_by_hand("head")
    await provider.launch("sold-out", 1, "first")
    project.wait_until_settled()

    assert await quota(provider) == Quota(3, 6, 20000 - 2 * 4096)


async def test_minus_one_is_no_limit_and_a_quota_below_the_usage_leaves_nothing(provider, project):
    project.launch_by_hand("head")
    project.wait_until_settled()
    project.set_quota(instances=-1, cores=1, ram=-1, ports=-1)

    assert await quota(provider) == Quota(None, 0, None)


async def test_a_server_that_is_listed_before_nova_or_neutron_count_it_is_not_left(provider, project):
    project.launch_by_hand("head")
    project.wait_until_settled()

    with project.fault("hold-schedule"):
        await provider.launch("small", 1, "first")
        assert project.member("GET", "compute", "/limits")["limits"]["absolute"]["totalInstancesUsed"] == 1
        assert await quota(provider) == Quota(8, 16, 51200 - 2 * 4096)
        project.set_quota(ports=3)
        assert (await quota(provider)).workers == 2
    project.wait_until_settled()

    assert await quota(provider) == Quota(2, 16, 51200 - 2 * 4096)


async def test_a_port_quota_that_is_hidden_or_hangs_is_no_limit(provider, project, proxy):
    project.set_quota(ports=3)
    proxy.on(PORTS, answer(403, {"NeutronError": {"message": "Only admin can view or configure quota"}}), times=1)
    proxy.on(PORTS, proxy.hang, times=1)

    assert [(await quota(provider)).workers for _ in range(3)] == [10, 10, 3]


async def test_boot_volumes_are_no_limit_in_a_cloud_whose_catalog_has_no_cinder(new_provider):
    assert (await quota(new_provider(boot_volume_gib=30))).workers == 10


@pytest.mark.parametrize(("volumes", "gib", "left"), [(3, 1000, 2), (10, 130, 3), (-1, 20, 0), (-1, -1, 10)])
async def test_boot_volumes_are_limited_by_number_and_by_size(
    new_provider, project, monkeypatch, tmp_path, volumes, gib, left
):
    """The rig has no Cinder, so the proxy adds it to the real catalog, and answers in the form of its `/limits`."""

    def add_cinder(document):
        url = f"http://127.0.0.1:{proxy.ports['volume']}/v3/{project.id}"
        endpoint = {"id": "1", "interface": "public", "region": "RegionOne", "region_id": "RegionOne", "url": url}
        document["token"]["catalog"].append({"id": "1", "type": "volumev3", "name": "cinder", "endpoints": [endpoint]})

    limits = {
        "maxTotalVolumes": volumes,
        "maxTotalVolumeGigabytes": gib,
        "totalVolumesUsed": 1,
        "totalGigabytesUsed": 30,
    }
    with Proxy(project.ports | {"volume": None}) as proxy:
        project.isolate(monkeypatch, tmp_path, identity_port=proxy.ports["identity"])
        proxy.on("POST identity /auth/tokens", edit(add_cinder))
        proxy.on(f"GET volume /{project.id}/limits", answer(200, {"limits": {"rate": [], "absolute": limits}}))

        assert (await quota(new_provider(boot_volume_gib=30))).workers == left
