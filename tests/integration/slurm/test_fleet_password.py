"""The portal's password outlasts faults, with the whole product on real Slurm."""

import json
import os
import signal

import pytest

from tests.support.fleet import fleet_on_rig
from tests.support.portal.server import UP, then_down


@pytest.fixture
def fleet():
    with fleet_on_rig() as fleet:
        yield fleet


def stored(fleet):
    return json.loads(fleet.password_file.read_text())


def troubles(fleet):
    return {problem["trouble"] for problem in fleet.events("person_needed")}


def test_a_password_that_comes_with_a_500_outlasts_an_outage_and_a_kill_9(fleet):
    portal = fleet.portal
    portal.fail(then_down(portal, 500), UP)
    job = fleet.submit()
    fleet.start()
    fleet.wait_for(lambda: portal.calls_to(UP), "the launch")
    fleet.wait_for_polls(2)
    fleet.end(signal.SIGKILL)
    assert stored(fleet) == {"password": portal.passwords[1], "earlier_passwords": [portal.passwords[0]]}

    portal.recover()
    fleet.start()
    fleet.wait_until_done(job)
    fleet.wait_until_empty()

    fleet.wait_for(lambda: stored(fleet) == {"password": portal.passwords[-1]}, "the other password to go")
    assert (fleet.flavors_launched(), fleet.password_file.stat().st_mode & 0o777) == (["small"], 0o600)
    assert "locked_out" not in troubles(fleet)
    assert not portal.leaks_in(fleet.logged())


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting takes root")
def test_while_the_password_cannot_be_written_nothing_is_ordered_and_the_cause_is_named(fleet):
    folder = fleet.home / "secret"
    folder.mkdir()
    fleet.settings["provider"] |= fleet.portal.settings(folder / "cluster_pw.json")
    fleet.rig.run("mount", "--bind", "--read-only", folder, folder)
    fleet.submit()
    fleet.start()

    fleet.wait_for(lambda: "cannot_write" in troubles(fleet), "the problem to be found")
    fleet.wait_for(lambda: "Read-only file system" in fleet.attempt("status", "--json").stdout, "the cause in `status`")
    assert fleet.portal.calls_to(UP) == []

    fleet.rig.run("umount", folder)
    fleet.wait_for(lambda: fleet.cloud.launched, "the launch")
