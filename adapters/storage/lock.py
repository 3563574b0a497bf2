"""Only the holder of the state folder's lock acts. The kernel frees it when the holder dies."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from adapters._shared.files import try_lock
from adapters.storage.folder import PRIVATE, create_folder, open_or_create, writing
from controller.model.errors import Unavailable

LOCK_FILE = "controller.lock"


class FolderInUse(Unavailable):
    pass


@contextmanager
def hold_folder(folder: Path, command: str) -> Iterator[None]:
    """Holds the folder's lock. `command` names the holder to whoever finds the folder in use."""
    create_folder(folder)
    path = folder / LOCK_FILE
    with writing(path):
        descriptor = open_or_create(path, os.O_RDWR, PRIVATE)
    try:
        if not try_lock(descriptor):
            holder = os.read(descriptor, 300).decode(errors="replace").strip() or "not named"
            raise FolderInUse(
                f"Another controller is already running on {folder} ({holder}).",
                "Only one may hold the folder's lock: end that one first, or use `plan` or `run --dry-run` beside it.",
            )
        # The name is a courtesy, and a full disk must not keep the controller from watching.
        with suppress(OSError):
            os.ftruncate(descriptor, 0)
            os.write(descriptor, f"`{command}`, process {os.getpid()} on {socket.gethostname()}\n".encode())
        yield
    finally:
        os.close(descriptor)
