import os

import pytest

from adapters._shared.findings import Grade
from adapters.ansible.checks import diagnose
from adapters.ansible.files import write_files


@pytest.fixture
def site(site):
    write_files(site.folder, site.inventory("w1").files)
    return site


async def complaints(site, placeholders=(), **keys):
    findings = await diagnose(site.settings(**keys), placeholders=placeholders)
    bad = [finding for finding in findings if finding.grade is not Grade.OK]
    assert all(finding.remedy for finding in bad)
    return {finding.check: finding.grade for finding in bad}


def unreachable(site, host):
    ssh = site.script("ssh", "exit 255")
    write_files(site.folder, {f"host_vars/{host}.yml": f"ansible_connection: ssh\nansible_ssh_executable: {ssh}"})


async def test_a_sound_set_up_passes_and_nothing_is_run_or_written(site, either_place):
    site.play({"raw": f"touch '{site.folder}/ran'", "check_mode": False, "tags": ["always"]})
    unreachable(site, "w1")
    before = sorted(site.folder.rglob("*"))

    assert await complaints(site, placeholders=["w1"]) == {}
    assert sorted(site.folder.rglob("*")) == before


@pytest.mark.parametrize(
    ("spoil", "check", "grade"),
    [
        (lambda site: (site.folder / "site.yml").unlink(), "ansible_playbook", Grade.FAILED),
        (lambda site: (site.folder / "site.yml").write_text("- hosts: ["), "ansible_playbook", Grade.FAILED),
        (lambda site: site.play({"absent.collection.module": {}}), "ansible_collections", Grade.FAILED),
        (lambda site: (site.folder / "ansible_hosts").write_text("[broken"), "ansible_inventory", Grade.FAILED),
        (lambda site: (site.folder / "ansible_hosts").unlink(), "ansible_inventory", Grade.WARNING),
        (lambda site: unreachable(site, "w1"), "ansible_ssh", Grade.FAILED),
        (lambda site: (site.top / "container").touch(), "ansible_head_node", Grade.WARNING),
    ],
)
async def test_each_fault_is_found_by_its_check(site, spoil, check, grade):
    spoil(site)

    assert await complaints(site) == {check: grade}


async def test_a_missing_ansible_is_found(site):
    assert await complaints(site, executable=site.top / "absent") == {"ansible_executable": Grade.FAILED}


async def test_a_read_only_folder_is_found(site, monkeypatch):
    access = os.access
    monkeypatch.setattr(os, "access", lambda path, mode: (path, mode) != (site.folder, os.W_OK) and access(path, mode))

    assert await complaints(site) == {"ansible_folder": Grade.FAILED}


async def test_a_head_address_ends_the_container_trap_and_is_tried(site, monkeypatch):
    (site.top / "container").touch()
    monkeypatch.setenv("ANSIBLE_SSH_EXECUTABLE", str(site.script("ssh", "exit 255")))

    assert await complaints(site, head_address="192.0.2.1") == {"ansible_ssh": Grade.FAILED}


def with_sudo(site, monkeypatch, works):
    passes = 'for last; do :; done; exec sh -c "$last"'
    monkeypatch.setenv("ANSIBLE_BECOME_EXE", str(site.script("sudo", passes if works else "echo no >&2; exit 1")))
    monkeypatch.setenv("ANSIBLE_BECOME_ALLOW_SAME_USER", "1")


LOCAL_TASK = {"name": "Look for a folder", "stat": {"path": "/"}, "delegate_to": "localhost"}


@pytest.mark.parametrize(
    ("task", "keys", "needs_sudo"),
    [
        ({"block": [LOCAL_TASK]}, {"become": "yes"}, True),
        ({"local_action": "stat path=/", "become": True}, {}, True),
        ({"stat": {"path": "/"}}, {"hosts": "localhost", "become": True}, True),
        (LOCAL_TASK, {}, False),
        (LOCAL_TASK | {"become": False}, {"become": True}, False),
        ({"debug": {}, "delegate_to": "localhost"}, {"become": True}, False),
    ],
)
async def test_a_task_that_needs_sudo_on_localhost_is_found_where_sudo_fails(site, monkeypatch, task, keys, needs_sudo):
    site.play(task, **keys)
    with_sudo(site, monkeypatch, works=False)

    assert await complaints(site) == ({"ansible_local_tasks": Grade.FAILED} if needs_sudo else {})


async def test_sudo_on_localhost_passes_where_it_works(site, monkeypatch, either_place):
    site.play(LOCAL_TASK, become=True)
    with_sudo(site, monkeypatch, works=True)

    assert await complaints(site) == {}


async def test_the_sudo_of_a_shell_does_not_count_for_a_service_whose_ansible_stays_in_its_sandbox(site, monkeypatch):
    site.play(LOCAL_TASK, become=True)
    with_sudo(site, monkeypatch, works=True)
    monkeypatch.setenv("ANSIBLE_SSH_EXECUTABLE", str(site.script("ssh", "true")))

    assert await complaints(site, head_address="localhost") == {"ansible_local_tasks": Grade.FAILED}
