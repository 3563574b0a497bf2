import fcntl
import json
import os
import re
import stat
import threading
from pathlib import Path

import pytest

from adapters.storage import status_file
from adapters.storage.status_file import StatusFile
from controller.model.errors import CannotWrite, Misconfigured
from controller.model.status import FleetState, FleetStatus
from tests.support.publications import disk_full_at

RUNNING, STOP_REQUESTED, STOPPING, STOPPED, START_REQUESTED, STARTING, PROTECTED = map(FleetState, FleetStatus)


@pytest.fixture
def file(tmp_path):
    return StatusFile(tmp_path)


@pytest.fixture
def just_before_our_rename(file, monkeypatch):
    """Lets something happen in the one moment that no look can cover."""

    def schedule(happening):
        rename, pending = Path.replace, [happening]

        def replace(draft, target):
            if target == file.path and pending:
                pending.pop()()
            return rename(draft, target)

        monkeypatch.setattr(Path, "replace", replace)

    return schedule


@pytest.mark.parametrize("content", [None, "", " \r\n", "{}"])
def test_a_missing_or_empty_file_holds_no_status(file, content):
    if content is not None:
        file.path.write_text(content)
    assert file.read() is None


@pytest.mark.parametrize(
    "content",
    [
        b"stop_requested\n",
        b"  Stop_Requested \r\n\r\n",
        b"\xef\xbb\xbfSTOP_REQUESTED",
        b'"stop_requested"',
        b"stop-requested",
        b'{"status": "STOP_REQUESTED", "lastStatusUpdatedTime": "2021-12-21 18:12:07.485674+00:00"}',
        b'\xef\xbb\xbf{\r\n "Status": " stop_requested ",\r\n "queues": {}\r\n}',
    ],
)
def test_a_request_is_understood_however_it_was_typed(file, content):
    file.path.write_bytes(content)
    assert file.read() == STOP_REQUESTED


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"halt", "holds 'halt', which is no fleet status"),
        (b'{"status": "STOPPED"', "not valid JSON"),
        (b'{"state": "STOPPED"}', 'has no "status"'),
        (b'{"status": "RUNNING", "status": "STOPPED"}', "a key twice"),
        (b'{"status": "STOPPED", "immediate": "no"}', "neither true nor false"),
        (b'{"status":' + b"[" * 65_000, "nested too deeply"),
        ("stopped".encode("utf-16"), "not UTF-8"),
        (b"x" * 100_000, "larger than 64 KiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_makes_no_sense_is_refused_with_the_cause(file, content, cause):
    file.path.write_bytes(content)
    with pytest.raises(Misconfigured, match=f"fleet-status.json.*{cause}"):
        file.read()


@pytest.mark.parametrize("state", [*map(FleetState, FleetStatus), FleetState(FleetStatus.STOPPING, immediate=True)])
def test_what_we_write_is_read_back_by_any_process(file, state):
    assert file.replace(None, state)
    assert StatusFile(file.path.parent).read() == state


def test_the_file_has_parallelclusters_shape(file):
    file.replace(None, RUNNING)
    fields = json.loads(file.path.read_text())
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", fields.pop("lastStatusUpdatedTime"))
    assert fields == {"status": "RUNNING"}


@pytest.mark.parametrize(
    ("content", "meaning"),
    [
        ("running", START_REQUESTED),
        ("Stopped", STOP_REQUESTED),
        ('{"status": "RUNNING", "lastStatusUpdatedTime": "2026-12-25T10:00:00.000Z"}', START_REQUESTED),
        ('{"status": "STOPPED", "immediate": true}', FleetState(FleetStatus.STOP_REQUESTED, immediate=True)),
    ],
)
def test_an_arrival_that_someone_else_writes_is_a_request(file, content, meaning):
    file.replace(None, RUNNING)
    file.path.write_text(content)
    assert file.read() == meaning


def test_editing_the_word_in_our_own_file_is_a_request(file):
    file.replace(None, RUNNING)
    file.path.write_text(file.path.read_text().replace("RUNNING", "STOPPED"))
    assert file.read() == STOP_REQUESTED


def test_putting_back_an_old_file_of_ours_is_a_request(file):
    file.replace(None, RUNNING)
    saved = file.path.read_text()
    file.replace(RUNNING, PROTECTED)
    file.path.write_text(saved)
    assert file.read() == START_REQUESTED


@pytest.mark.parametrize("newer", ["start_requested", "nonsense"])
def test_a_transition_does_not_overwrite_what_was_written_since(file, newer):
    file.replace(None, STOPPING)
    file.path.write_text(newer)
    assert not file.replace(STOPPING, STOPPED)
    assert file.path.read_text() == newer


def test_an_echo_just_before_our_rename_is_not_lost(file, just_before_our_rename):
    file.replace(None, STOPPING)
    just_before_our_rename(lambda: file.path.write_text("start_requested\n"))
    assert not file.replace(STOPPING, STOPPED)
    assert file.read() == START_REQUESTED


def test_an_echo_that_has_only_emptied_the_file_when_we_rename_is_not_lost(file, just_before_our_rename):
    def slow_echo():
        shell = file.path.open("w")

        def finish():
            with shell:
                shell.write("start_requested\n")

        threading.Timer(0.01, finish).start()

    file.replace(None, STOPPING)
    just_before_our_rename(slow_echo)
    assert not file.replace(STOPPING, STOPPED)
    assert file.read() == START_REQUESTED


def test_of_many_writers_that_expect_the_same_status_one_wins(file):
    file.replace(None, RUNNING)
    won = []
    rivals = [
        threading.Thread(target=lambda new=new: won.append(StatusFile(file.path.parent).replace(RUNNING, new)))
        for new in (STOP_REQUESTED, STOPPING, STARTING, PROTECTED)
    ]
    for rival in rivals:
        rival.start()
    for rival in rivals:
        rival.join()
    assert sorted(won) == [False, False, False, True]


def test_a_command_mends_a_file_that_makes_no_sense(file):
    file.path.write_text("nonsense")
    assert file.request(lambda current: current or STOP_REQUESTED) == file.read() == STOP_REQUESTED


def test_a_command_that_changes_nothing_writes_nothing(file):
    file.path.write_text("stop_requested")
    file.request(lambda current: current)
    assert file.path.read_text() == "stop_requested"


def test_the_rights_that_an_administrator_gave_the_file_survive_our_writes(file):
    file.replace(None, RUNNING)
    file.path.chmod(0o664)
    file.replace(RUNNING, PROTECTED)
    assert stat.S_IMODE(file.path.stat().st_mode) == 0o664


def test_new_files_belong_to_the_folders_owner(file, tmp_path):
    owner = os.geteuid() or 4242
    os.chown(tmp_path, owner, -1)
    file.replace(None, RUNNING)
    assert {path.stat().st_uid for path in tmp_path.iterdir()} == {owner}


def test_on_a_full_disk_the_old_status_stands(file):
    file.replace(None, RUNNING)
    with disk_full_at(0), pytest.raises(CannotWrite):
        file.replace(RUNNING, PROTECTED)
    assert file.read() == RUNNING


def test_a_lock_that_is_never_freed_does_not_hang_a_writer(file, tmp_path, monkeypatch):
    monkeypatch.setattr(status_file, "_LOCK_SECONDS", 0)
    with (tmp_path / "fleet-status.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(CannotWrite, match="another process holds"):
            file.replace(None, RUNNING)
