import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from adapters._shared.machine import mount_points
from tests.support.terminal import fleetkeeper


@pytest.fixture
def site(portal, settings_file, tmp_path):
    def set_up(provider=None, **sections):
        return settings_file(provider=portal.settings(tmp_path / "cluster_pw.json") | (provider or {}), **sections)

    set_up()
    return set_up


def finding(check):
    (found,) = (each for each in fleetkeeper("doctor", "--json").json["findings"] if each["check"] == check)
    assert bool(found["remedy"]) == (found["grade"] != "ok")
    return f"{found['grade']}: {found['detail']} {found['remedy']}"


def test_one_failure_fails_the_doctor_but_hides_no_other_check_and_nothing_changes(site, portal, tmp_path):
    before = set(tmp_path.rglob("*"))
    outcome = fleetkeeper("doctor")
    assert outcome.status == 1
    assert "failed Cannot run squeue" in outcome.words
    assert "ok The portal accepts the password." in outcome.words
    assert (set(tmp_path.rglob("*")), len(portal.passwords)) == (before, 1)


@pytest.mark.parametrize(
    "scheduler",
    [
        {"kind": "swarm", "socket": "absent.sock"},
        {"kind": "dq", "folder": "absent", "host_prefix": "deep", "new_hosts": "1"},
    ],
    ids=lambda section: section["kind"],
)
def test_each_scheduler_and_the_playbook_have_their_checks(site, scheduler):
    site(scheduler=scheduler, configurator={"playbook_dir": "absent"})
    findings = fleetkeeper("doctor", "--json").json["findings"]
    assert {each["check"].split("_")[0] for each in findings if each["grade"] == "failed"} == {
        scheduler["kind"],
        "ansible",
    }


@pytest.mark.parametrize("check", ["state_folder", "status_file", "journal", "policy_flavors"])
def test_a_fresh_set_up_passes(site, check):
    assert finding(check).startswith("ok")


def test_a_state_folder_that_cannot_be_made(site):
    Path("file").touch()
    site(state_dir="file/state")
    assert "cannot be created" in finding("state_folder")


def test_a_disk_that_is_nearly_full(site, monkeypatch):
    monkeypatch.setattr("adapters.setup.doctor.MIN_FREE_MIB", 2**60)
    assert finding("state_folder").startswith("warning")


def test_a_status_file_that_makes_no_sense(state):
    (state / "fleet-status.json").write_text("halt")
    assert finding("status_file").startswith("failed")


def test_a_damaged_journal_is_a_warning_and_a_newer_one_a_failure(state):
    with closing(sqlite3.connect(state / "journal.sqlite")) as journal:
        journal.execute("CREATE TABLE other (x)")
        assert finding("journal").startswith("warning")
        journal.execute("PRAGMA user_version = 99")
        assert finding("journal").startswith("failed")


@pytest.mark.parametrize(
    ("path", "mode", "remedy"),
    [
        ("fleetkeeper.yaml", 0o666, "o-w"),
        ("state", 0o777, "o-w"),
        ("fleetkeeper.yaml", 0o600, "o+r"),
        ("state", 0o700, "o+x"),
    ],
)
def test_modes_that_are_too_open_or_too_closed(state, path, mode, remedy):
    (state.parent / path).chmod(mode)
    assert finding("file_modes").endswith(path)
    assert f"chmod {remedy}" in finding("file_modes")


def test_a_webhook_that_every_user_can_read(settings_file):
    settings_file(notifications={"webhook": "http://127.0.0.1:1/secret"}).chmod(0o644)
    assert "FLEETKEEPER_NOTIFICATIONS__WEBHOOK" in finding("file_modes")


@pytest.mark.parametrize(("host_name", "grade"), [("3f9a1c0b7d2e", "failed"), ("bibigrid-master-k3x9", "ok")])
def test_a_cluster_id_from_a_containers_host_name(site, machine, host_name, grade):
    site({"cluster_id": None})
    machine(in_container=True, host_name=host_name)
    assert finding("container_cluster_id").startswith(grade)


@pytest.mark.parametrize(
    ("mounted", "verdict"),
    [
        (["."], "ok"),
        (["state", "cluster_pw.json"], "failed"),
        ([".", "state/fleet-status.json"], "failed"),
        ([".", "/etc/slurm/slurm.conf"], "failed"),
        (["/"], "warning"),
    ],
)
def test_in_a_container_folders_are_mounted_and_not_files(site, machine, monkeypatch, mounted, verdict):
    monkeypatch.delenv("SLURM_CONF", raising=False)
    machine(in_container=True, mounts=frozenset(Path(path).resolve() for path in mounted))
    assert finding("container_mounts").startswith(verdict)


def test_mount_points_are_read_from_the_kernels_table():
    table = "36 35 98:0 /pw.json /etc/my\\040site/pw.json rw - ext4 /dev/root rw\n"
    assert mount_points(table) == {Path("/etc/my site/pw.json")}


@pytest.mark.parametrize(
    ("policy", "grade"), [({"allowed_flavors": ["x*"]}, "failed"), ({"spare_flavor": "x"}, "warning")]
)
def test_a_policy_that_names_no_flavor_of_the_providers(site, policy, grade):
    site(policy=policy)
    assert finding("policy_flavors").startswith(grade)


def test_a_limit_on_cost_without_prices(site, portal):
    portal.cloud.flavors[0] = portal.cloud.flavors[0]._replace(price=None)
    site(policy={"max_cost_per_hour": 5})
    assert finding("policy_prices").startswith("failed")
