import os
import subprocess
import sys

import pytest

from adapters.storage.lock import FolderInUse, hold_folder
from controller.model.errors import CannotWrite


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
