import os
import socket

import pytest

from adapters._shared.findings import Grade
from adapters.portal.checks import diagnose
from tests.support.portal.cloud import Flavor, Quota
from tests.support.portal.server import FLAVORS, LISTING, server_error


async def complaints(bench, **keys):
    findings = await diagnose(bench.settings.model_copy(update=keys), playbook_dir=bench.playbook)
    bad = [finding for finding in findings if finding.grade is not Grade.OK]
    assert all(finding.remedy for finding in bad)
    return {finding.check: finding.grade for finding in bad}


async def test_a_sound_set_up_passes_and_is_only_read(both):
    assert await complaints(both) == {}
    assert {call.route for call in both.portal.calls} == {LISTING, FLAVORS}
    assert list(both.settings.password_file.parent.iterdir()) == [both.settings.password_file]


@pytest.mark.parametrize(
    ("spoil", "check", "grade"),
    [
        (lambda bench: bench.settings.password_file.unlink(), "portal_password_file", Grade.FAILED),
        (lambda bench: bench.settings.password_file.chmod(0o644), "portal_password_file", Grade.WARNING),
        (lambda bench: bench.portal.fail(server_error), "portal_address", Grade.FAILED),
        (lambda bench: bench.portal.new_password(), "portal_password", Grade.FAILED),
        (lambda bench: setattr(bench.portal, "version", "1.9.0"), "portal_version", Grade.FAILED),
        (lambda bench: setattr(bench.portal.cloud, "quota", Quota(0)), "portal_quota", Grade.WARNING),
        (lambda bench: bench.portal.cloud.flavors.append(Flavor("new", 1, 2, None)), "portal_prices", Grade.WARNING),
        (lambda bench: (bench.playbook / "ansible_hosts").unlink(), "portal_inventory", Grade.FAILED),
    ],
)
async def test_each_fault_is_found_by_its_check(v1, spoil, check, grade):
    spoil(v1)

    assert await complaints(v1) == {check: grade}


async def test_a_password_file_that_is_mounted_by_itself_is_found(v2, monkeypatch):
    monkeypatch.setattr(os.path, "ismount", lambda path: path == v2.settings.password_file)

    assert await complaints(v2) == {"portal_password_file": Grade.FAILED}


async def test_a_wrong_or_missing_cluster_id_is_found(v2, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "0123abcd")

    assert await complaints(v2, cluster_id=None) == {"portal_cluster_id": Grade.FAILED}
    assert await complaints(v2, cluster_id="other") == {"portal_address": Grade.FAILED}


async def test_a_new_version_of_scaling_py_is_found(v2):
    v2.portal.lists_inventory, v2.portal.scaling_py_version = False, "0.11.0"

    assert await complaints(v2) == {"portal_inventory": Grade.FAILED}
    assert await complaints(v2, scaling_py_version="0.11.0") == {}


@pytest.mark.parametrize(
    ("state", "found"), [("CLOUD", {"portal_power_saving": Grade.FAILED}), ("{{ node.state }}", {})]
)
async def test_a_template_that_makes_every_worker_a_cloud_node_is_found(v2, state, found):
    template = v2.playbook / "roles/bibigrid/templates/slurm/slurm.j2"
    template.parent.mkdir(parents=True)
    template.write_text(f"# Not State=CLOUD\nNodeName={{{{ node.name }}}} State={state}\n")

    assert await complaints(v2) == found


async def test_workers_that_slurm_is_to_power_up_are_found(v2):
    listing = v2.example("scale-data.response")
    for variables in listing["groups_vars"].values():
        variables["on_demand"] = True
    v2.serve(listing)

    assert await complaints(v2) == {"portal_power_saving": Grade.WARNING}


async def test_a_portal_that_leaves_booting_to_slurm_is_found_before_the_first_worker(v2):
    listing = v2.example("scale-data.response") | {"workers": []}
    groups = listing["ansible_hosts"]["workers"]["children"]
    (placeholder,) = (group for group in groups if "dummy" in group)
    listing["ansible_hosts"]["workers"]["children"] = {placeholder: groups[placeholder]}
    listing["groups_vars"] = {placeholder: listing["groups_vars"][placeholder] | {"on_demand": True}}
    v2.serve(listing)

    assert await complaints(v2) == {"portal_power_saving": Grade.WARNING}
