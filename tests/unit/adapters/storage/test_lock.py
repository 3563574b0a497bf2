import os
import socket
import subprocess
import sys
from dataclasses import replace

import pytest

from adapters.storage import lock as lock_module
from adapters.storage.folder_name import FolderName
from adapters.storage.heartbeat import read_heartbeat
from adapters.storage.journal import ReadOnlyJournal, SqliteJournal
from adapters.storage.lock import FolderInUse, FolderLost, hold_folder
from adapters.storage.publisher import FilePublisher
from adapters.storage.status_file import StatusFile
from controller.model.errors import CannotWrite
from controller.model.status import FleetState
from controller.state.records import State
from tests.support.publications import NOON, Logged, publication
from tests.support.state_folder import MISHAPS, NOBODY, as_user, in_namespaces, lock_of_release_1_0, needs_root

HOLD = (
    "import pathlib, sys\nfrom adapters.storage.lock import hold_folder\n"
    "with hold_folder(pathlib.Path(sys.argv[1]), 'newcomer'): pass"
)


@pytest.fixture(autouse=True)
def no_wait_for_a_holder(monkeypatch):
    monkeypatch.setattr(lock_module, "RETAKE_SECONDS", 0)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "the state"


def test_a_second_controller_is_told_who_holds_the_folder(tmp_path):
    holder = f"`fleetkeeper run`, process {os.getpid()}"
    with hold_folder(tmp_path, "fleetkeeper run"), pytest.raises(FolderInUse, match=holder), hold_folder(tmp_path, ""):
        pass


def test_a_killed_controller_leaves_the_folder_free(tmp_path):
    killed = (
        "import os, pathlib, sys\nfrom adapters.storage.lock import hold_folder\n"
        "with hold_folder(pathlib.Path(sys.argv[1]), 'first'): os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", killed, tmp_path]).returncode == -9
    with hold_folder(tmp_path, "second"):
        assert "second" in (tmp_path / "controller.lock").read_text()


def test_a_user_who_may_only_read_the_folder_cannot_take_its_lock(tmp_path):
    with hold_folder(tmp_path, "fleetkeeper run"):
        assert not (tmp_path / "controller.lock").stat().st_mode & 0o007


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(CannotWrite, match="file/state"), hold_folder(tmp_path / "file" / "state", ""):
        pass


@pytest.mark.parametrize("mishap", MISHAPS)
def test_whatever_becomes_of_the_files_a_newcomer_is_refused_and_the_holder_puts_them_back(folder, mishap):
    with hold_folder(folder, "first") as lock:
        journal = SqliteJournal(folder, Logged(), lock)
        journal.save(state := State(NOON, paused=True))
        MISHAPS[mishap](folder)
        with pytest.raises(FolderInUse, match=f"process {os.getpid()}"), hold_folder(folder, "second"):
            pass
        journal.save(state)
        assert ReadOnlyJournal(folder).load() == state
        with pytest.raises(BlockingIOError), lock_of_release_1_0(folder):
            pass


def test_a_controller_of_release_1_0_keeps_a_newcomer_out(folder):
    with lock_of_release_1_0(folder), pytest.raises(FolderInUse, match=r"release 1\.0"), hold_folder(folder, ""):
        pass


@pytest.mark.parametrize("change", [{"at": NOON + 1}, {"paused": True}], ids=str)
def test_a_holder_whose_lock_another_has_taken_writes_nothing_ever_again(folder, change):
    with hold_folder(folder, "first") as lock:
        journal, publisher = SqliteJournal(folder, Logged(), lock), FilePublisher(folder, lock)
        journal.save(State(NOON))
        MISHAPS["lock deleted"](folder)
        with lock_of_release_1_0(folder):
            FilePublisher(folder).publish(publication(NOON + 5))
            with pytest.raises(FolderLost, match=r"release 1\.0"):
                journal.save(replace(State(NOON), **change))
        with pytest.raises(FolderLost):
            journal.flush()
        with pytest.raises(FolderLost):
            StatusFile(folder, lock).replace(None, FleetState())
        publisher.publish(publication(NOON + 9))
        publisher.close()
    assert (ReadOnlyJournal(folder).load(), read_heartbeat(folder).at) == (State(NOON), NOON + 5)


def test_a_write_during_which_another_takes_the_lock_does_not_count(folder, tmp_path):
    def take_it(*_, **__):
        (tmp_path / "controller.lock").replace(folder / "controller.lock")

    with hold_folder(folder, "first") as lock, lock_of_release_1_0(tmp_path):
        # Setting a damaged journal aside is logged in the middle of the write.
        journal = SqliteJournal(folder, take_it, lock)
        (folder / "journal.sqlite").write_bytes(b"not a database" * 100)
        with pytest.raises(FolderLost):
            journal.save(State(NOON))


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_newcomer_in_another_network_leaves_the_lock_to_its_holder(folder, mishap):
    # A long wait, and one that the test ends, stand in for the second that the holder has.
    patient = "import sys, time; time.sleep = lambda _: (print('waits', flush=True), sys.stdin.read())\n"
    command = [*in_namespaces("--net"), sys.executable, "-c", patient + HOLD, folder]
    with hold_folder(folder, "first") as lock:
        MISHAPS[mishap](folder)
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(command, text=True, **pipes) as newcomer:
            assert newcomer.stdout.readline() == "waits\n"
            lock.confirm()
            assert "already running" in newcomer.communicate()[1]


@pytest.mark.parametrize(("mounted", "at", "refused"), [("the state", "other", True), ("other", "the state", False)])
def test_a_container_is_judged_by_the_folder_that_it_mounts_and_not_by_its_path(folder, tmp_path, mounted, at, refused):
    (tmp_path / "other").mkdir()
    script = 'mount --bind "$1" "$2" && exec "$3" -c "$4" "$2"'
    command = [*in_namespaces("--mount"), "sh", "-c", script, "sh", tmp_path / mounted, tmp_path / at]
    with hold_folder(folder, "first"):
        MISHAPS["lock deleted"](folder)
        newcomer = subprocess.run([*command, sys.executable, HOLD], capture_output=True, text=True)
    assert ("already running" in newcomer.stderr, newcomer.returncode) == (refused, int(refused))


@needs_root
def test_a_stranger_who_has_the_folders_name_does_not_keep_the_controller_out(folder):
    address = FolderName(folder).address
    with as_user(NOBODY):
        stranger = socket.create_server(address, family=socket.AF_UNIX)
    with stranger, hold_folder(folder, "first") as lock:
        stranger.close()
        lock.confirm()
        assert FolderName(folder).rival() == os.getpid()
