"""A state folder that is read-only, full or somebody else's."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from adapters.storage.journal import SqliteJournal
from adapters.storage.publisher import FilePublisher
from controller.model.errors import CannotWrite
from controller.state.records import State
from tests.support.publications import NOON, Logged, publication
from tests.support.state_folder import NOBODY, as_user, in_namespaces, needs_root
from tests.support.terminal import fleetkeeper

READ_ONLY = "mount --bind state state; mount -o remount,bind,ro state"
FULL = "cp -a state copy; mount -t tmpfs -o size=64k tmpfs state; cp copy/* state; ! cat /dev/zero > state/filling"
LOOK = """
import json, pathlib, subprocess, sys, time
from adapters.storage.publisher import FilePublisher
from tests.support.publications import publication
from tests.support.terminal import fleetkeeper
fault, ago = sys.argv[1:]
if ago:
    FilePublisher(pathlib.Path("state")).publish(publication(time.time() - float(ago)))
subprocess.run(["sh", "-ec", fault], check=True)
outcomes = fleetkeeper("health"), fleetkeeper("health", "--strict"), fleetkeeper("status")
print(json.dumps([(outcome.status, outcome.words) for outcome in outcomes]))
"""


def look_after(fault, *, last_pass_ago=""):
    """Runs `health`, `health --strict` and `status` in a mount namespace, where the fault follows the last pass."""
    command = [*in_namespaces("--mount"), sys.executable, "-c", LOOK, fault, str(last_pass_ago)]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[5])}
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


@pytest.mark.parametrize(("ago", "plainly"), [(0, 0), (90, 1)], ids=["at once", "once the heartbeat is stale"])
@pytest.mark.parametrize(("fault", "cause"), [(READ_ONLY, "Read-only"), (FULL, "No space")], ids=["read-only", "full"])
def test_health_and_status_name_the_cause(state, fault, cause, ago, plainly):
    (plain, health), (strict, _), (_, status) = look_after(fault, last_pass_ago=ago)
    assert (plain, strict, cause in health, cause in status) == (plainly, 1, True, True)
    assert "Healthy" not in health
    assert "Restart it" not in health
    assert "RUNNING, but new jobs may not run" in status


def test_a_monitor_whose_own_view_is_read_only_raises_no_alarm(state):
    FilePublisher(state).publish(publication(time.time() + 30))
    assert look_after(READ_ONLY)[1] == [0, "Healthy."]


def test_from_another_mount_namespace_the_cause_is_named_once_a_heartbeat_is_overdue(state):
    FilePublisher(state).publish(publication(time.time() - 20))
    assert "Read-only" in look_after(READ_ONLY)[0][1]


@needs_root
@pytest.mark.parametrize("taken_away", ["", "journal.sqlite"], ids=["the folder", "the journal"])
def test_without_the_rights_no_save_passes_for_done_and_root_is_told_why(settings_file, taken_away):
    # Only root may enter pytest's own folders.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        settings_file(state_dir=name)
        os.chown(folder, NOBODY, NOBODY)
        journal, publisher = SqliteJournal(folder, Logged()), FilePublisher(folder)
        # The first save loads modules, which that user may be unable to read.
        journal.save(State(NOON))
        with as_user(NOBODY):
            publisher.publish(publication(time.time()))
        assert fleetkeeper("health").out == "Healthy.\n"
        (folder / taken_away).chmod(0o555)
        with as_user(NOBODY), pytest.raises(CannotWrite, match="Permission denied"):
            journal.save(State(NOON + 1))
        outcome = fleetkeeper("health", "--strict")
        assert (outcome.status, "Permission denied" in outcome.out) == (1, True)
        (folder / taken_away).chmod(0o755)
        assert fleetkeeper("health").out == "Healthy.\n"
