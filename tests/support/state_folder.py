"""What can happen to a state folder under its controller."""

import fcntl
import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest

NOBODY = 65534
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to be a second user")


def _rename_away(folder):
    return folder.rename(folder.with_name("old"))


def _replace_lock(folder):
    (folder / "new").touch()
    (folder / "new").replace(folder / "controller.lock")


def _restore(folder):
    shutil.copytree(_rename_away(folder), folder, dirs_exist_ok=True)


MISHAPS = {
    "lock deleted": lambda folder: (folder / "controller.lock").unlink(),
    "lock replaced": _replace_lock,
    # In two steps, since a running controller puts files back while `rmtree` is at work.
    "folder deleted": lambda folder: shutil.rmtree(_rename_away(folder)),
    "folder renamed": _rename_away,
    "folder restored": _restore,
}


@contextmanager
def lock_of_release_1_0(folder):
    """That release takes the file's lock, and knows nothing else."""
    folder.mkdir(exist_ok=True)
    with (folder / "controller.lock").open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        file.write("release 1.0\n")
        file.flush()
        yield


def in_namespaces(*kinds):
    """The start of a command line that runs in new namespaces, such as `--mount`. Skips where there are none."""
    prefix = ["unshare", *(["--map-root-user"] if os.geteuid() else []), *kinds]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("needs namespaces")
    return prefix


@contextmanager
def as_user(user):
    os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(0)
