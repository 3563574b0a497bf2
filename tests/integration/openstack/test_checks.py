"""`doctor`'s checks, on the real services."""

import pytest

from adapters._shared.findings import Grade
from tests.support.openstack.proxy import answer, edit
from tests.support.openstack.site import EXAMPLE


@pytest.fixture
def complaints(settings, tmp_path):
    async def diagnose(playbook_dir=None, **changes):
        sound = {"user_data_file": EXAMPLE / "join.sh", "boot_volume_gib": None}
        findings = await settings(**sound | changes).diagnose(tmp_path, playbook_dir)
        return {each.check: (each.grade, f"{each.detail} {each.remedy}") for each in findings if each.grade != Grade.OK}

    return diagnose


async def test_a_sound_project_is_only_read_and_only_its_diskless_flavor_is_doubted(complaints, proxy, tmp_path):
    found = await complaints(tmp_path, security_groups=["default"])

    assert list(found) == ["openstack_image"]
    assert found["openstack_image"][0] is Grade.WARNING
    assert "boot worker: diskless." in found["openstack_image"][1]
    assert {call.path for call in proxy.calls if call.method != "GET"} == {"/v3/auth/tokens"}


@pytest.mark.parametrize(
    ("changes", "check", "grade", "said"),
    [
        ({"cloud": "nope"}, "access", Grade.FAILED, "has no entry nope. Set provider.cloud to one of: rig"),
        ({"image": "nope"}, "image", Grade.FAILED, "no image nope"),
        ({"image": "big-worker", "boot_volume_gib": 30}, "image", Grade.WARNING, "big-worker: small, sold-out."),
        ({"image": "big-worker", "boot_volume_gib": 29}, "image", Grade.FAILED, "needs 30 GiB"),
        ({"boot_volume_gib": 30}, "quota", Grade.WARNING, "no block-storage service"),
        ({"network": "nope"}, "network", Grade.FAILED, "no network nope"),
        ({"security_groups": ["nope"]}, "network", Grade.FAILED, "no security group nope"),
        ({"key_name": "no pe"}, "key", Grade.FAILED, "no key pair no pe"),
        ({"user_data_file": None}, "user_data", Grade.WARNING, "neither user data nor a playbook"),
    ],
)
async def test_a_wrong_setting_is_named(complaints, changes, check, grade, said):
    found_grade, text = (await complaints(**changes))[f"openstack_{check}"]

    assert found_grade is grade
    assert said in text


@pytest.mark.parametrize(
    ("text", "grade", "said"),
    [
        ("#!/bin/sh\necho hunter2 > /etc/munge/munge.key\n", Grade.WARNING, "munge key"),
        ("\n#!/bin/sh\n", Grade.WARNING, "very first line"),
        ("#" * 49_140 + "${name}", Grade.FAILED, "Nova takes 49,149"),
    ],
    ids=["key", "blank line", "large"],
)
async def test_suspect_user_data_is_named_and_not_shown(complaints, tmp_path, text, grade, said):
    (file := tmp_path / "join.sh").write_text(text)

    found_grade, finding = (await complaints(user_data_file=file))["openstack_user_data"]

    assert (found_grade, said in finding, "hunter2" in finding) == (grade, True, False)


async def test_what_a_site_hides_and_a_quota_without_room_are_warnings(complaints, project, proxy):
    proxy.on("GET compute /flavors/detail", edit(lambda reply: [each.pop("extra_specs") for each in reply["flavors"]]))
    proxy.on("GET network /quotas/.*", answer(403, {"NeutronError": {"message": "Not allowed"}}), times=1)
    project.set_quota(instances=0)

    hidden, full = await complaints(), await complaints()

    assert {grade for grade, _ in (*hidden.values(), *full.values())} == {Grade.WARNING}
    assert "provider.flavor_gpus" in hidden["openstack_flavors"][1]
    assert "Neutron refused to show its quota" in hidden["openstack_quota"][1]
    assert "leaves 0 servers, 20 cores" in full["openstack_quota"][1]
