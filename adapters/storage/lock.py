"""Only the holder of the state folder's lock acts. The kernel frees it when the holder dies.

The lock is a file's, since every release and every container sees that. But a file can be deleted or replaced, so:

- The holder also keeps the folder's name (`folder_name.py`), which turns a newcomer away whatever became of the file.
- A newcomer who cannot see that name, and finds the file missing or copied, lets the holder take it again first.
- The holder confirms the lock around each write. If another process has it after all, the holder has lost it for good.
"""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from adapters._shared.files import try_lock
from adapters.storage.folder import PRIVATE, create_folder, open_or_create, writing
from adapters.storage.folder_name import FolderName
from controller.model.errors import CannotWrite, Unavailable

LOCK_FILE = "controller.lock"
CONFIRM_SECONDS = 0.2
"""How often a controller confirms its lock between writes."""
RETAKE_SECONDS = 1.0
"""How long a newcomer leaves a missing or copied lock file to its holder."""


class FolderInUse(Unavailable):
    def __init__(self, folder: Path, holder: str) -> None:
        super().__init__(
            f"Another controller is already running on {folder} ({holder}).",
            "Only one may hold the folder's lock: end that one first, or use `plan` or `run --dry-run` beside it.",
        )


class FolderLost(CannotWrite):
    def __init__(self, path: Path, holder: str) -> None:
        super().__init__(
            f"{path} was deleted or replaced, and another controller has taken it ({holder}).",
            "This one begins nothing more, and ends. See `fleetkeeper status`.",
        )


class FolderLock:
    def __init__(self, folder: Path, command: str) -> None:
        self._path, self._command = folder / LOCK_FILE, command
        self._name = FolderName(folder)
        self._descriptor: int | None = None
        self.lost: FolderLost | None = None

    def take(self) -> None:
        if not self._name.keep() and (process := self._name.rival()) is not None:
            raise FolderInUse(self._path.parent, self._holder() or f"process {process}")
        if not self._is_original():
            time.sleep(RETAKE_SECONDS)
        if not self._take_file():
            raise FolderInUse(self._path.parent, self._holder() or "not named")

    def confirm(self) -> None:
        """Raises `CannotWrite` unless the lock is ours. One that is gone or free is taken again, with its folder."""
        if not self.lost and not self._holds_file() and not self._take_file():
            self.lost = FolderLost(self._path, self._holder() or "not named")
        if self.lost:
            raise self.lost.with_traceback(None)
        self._name.keep()

    def close(self) -> None:
        self._close_file()
        self._name.close()

    def _holds_file(self) -> bool:
        with writing(self._path), suppress(FileNotFoundError):
            return self._descriptor is not None and os.path.samestat(os.fstat(self._descriptor), self._path.stat())
        return False

    def _take_file(self) -> bool:
        create_folder(self._path.parent)
        with writing(self._path), ExitStack() as unless_taken:
            descriptor = open_or_create(self._path, os.O_RDWR, PRIVATE)
            unless_taken.callback(os.close, descriptor)
            if not try_lock(descriptor):
                return False
            unless_taken.pop_all()
        self._close_file()
        self._descriptor = descriptor
        # The text is a courtesy, and a full disk must not keep the controller from watching.
        with suppress(OSError):
            os.ftruncate(descriptor, 0)
            holder = f"`{self._command}`, process {os.getpid()} on {socket.gethostname()}"
            os.write(descriptor, f"{holder}\ninode {os.fstat(descriptor).st_ino}\n".encode())
        return True

    def _close_file(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _is_original(self) -> bool:
        """Whether the file is the very one that its last holder locked, which a copy of it is not."""
        with suppress(OSError):
            return f"inode {self._path.stat().st_ino}" in self._lines()
        return False

    def _holder(self) -> str:
        return next(iter(self._lines()), "")

    def _lines(self) -> list[str]:
        with suppress(OSError), self._path.open(errors="replace") as file:
            return file.read(400).splitlines()
        return []


@contextmanager
def hold_folder(folder: Path, command: str) -> Iterator[FolderLock]:
    """Holds the folder's lock. `command` names the holder to whoever finds the folder in use."""
    with closing(FolderLock(folder, command)) as lock:
        lock.take()
        yield lock
