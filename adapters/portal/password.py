"""The password file, in the format of de.NBI's `cluster_pw.json`.

Every scaling call replaces the password, and the portal sends the new one only once.
"""

import glob
import json
import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

import anyio

from adapters._shared.files import read_text, replacement, try_lock
from controller.model.errors import CannotWrite, Misconfigured, Unavailable

MAX_KIB = 64
RESET_REMEDY = "Generate a password in the portal's web page, and store it with `fleetkeeper password`."


def save_password(path: Path, password: str) -> None:
    """Store a password, without the whitespace that pasting may have added."""
    if not password.strip():
        raise Misconfigured("The password is empty.", RESET_REMEDY)
    with _password_writer(path) as save:
        save(password.strip())


def read_password(path: Path) -> str:
    # A process that was killed between writing a new password and the rename has left it in a temporary file.
    for temp_file in _temp_files(path):
        with suppress(OSError, Misconfigured):
            if temp_file.stat().st_mtime_ns >= path.stat().st_mtime_ns:
                return _password_in(temp_file)
    return _password_in(path)


class PasswordFile:
    def __init__(self, path: Path, *, lock_timeout: float) -> None:
        """`lock_timeout` is how long a rotation waits for another to end."""
        self._path, self._lock_timeout = path, lock_timeout
        self._lock = path.with_name(f"{path.name}.lock")
        self._unsaved: dict[str, str] = {}
        """Maps the stored password to its successor, if saving that failed in spite of the reserved space."""

    def read(self) -> str:
        """Return the valid password. If it is only in memory, save it first, and raise `CannotWrite` if that fails."""
        stored = read_password(self._path)
        if unsaved := self._unsaved.get(stored):
            save_password(self._path, unsaved)
        self._unsaved.clear()
        return unsaved or stored

    @asynccontextmanager
    async def rotation(self) -> AsyncIterator[tuple[str, Callable[[str], None]]]:
        """Yield the password and a function that saves its successor, under a lock that all processes share."""
        with _writing(self._path):
            lock = os.open(self._lock, os.O_RDONLY | os.O_CREAT, 0o644)
        with ExitStack() as stack:
            stack.callback(os.close, lock)
            with anyio.move_on_after(self._lock_timeout) as wait:
                await _acquire(lock)
            if wait.cancelled_caught:
                raise Unavailable(f"Another process holds {self._lock}.", "End it if it hangs.")
            old = self.read()
            # Rewrite the old password as a test: if the file is a mount point, only the rename shows the problem.
            save_password(self._path, old)
            with _writing(self._path):
                for temp_file in _temp_files(self._path):
                    temp_file.unlink(missing_ok=True)
            save = stack.enter_context(_password_writer(self._path))

            def save_new(new: str) -> None:
                try:
                    save(new)
                except OSError:
                    self._unsaved = {old: new}
                    # Closing the file fails too. That error would report the scaling call as having changed nothing.
                    with suppress(CannotWrite):
                        stack.close()

            yield old, save_new

    async def wait_for_rotation(self) -> None:
        """Wait until no rotation is under way."""
        with suppress(OSError), self._lock.open("rb") as lock:
            await _acquire(lock.fileno(), shared=True)


async def _acquire(descriptor: int, *, shared: bool = False) -> None:
    while not try_lock(descriptor, shared=shared):  # noqa: ASYNC110
        await anyio.sleep(0.02)


def _temp_files(path: Path) -> list[Path]:
    path = path.resolve()
    return list(path.parent.glob(f".{glob.escape(path.name)}.{'?' * 8}"))


def _password_in(path: Path) -> str:
    try:
        content = json.loads(read_text(path, max_kib=MAX_KIB).rstrip("\0"))
    except OSError as error:
        raise Misconfigured(f"Cannot read the password file {path}: {error.strerror}.", RESET_REMEDY) from None
    except (ValueError, RecursionError):
        raise Misconfigured(f"The password file {path} is not valid JSON.", RESET_REMEDY) from None
    password = content.get("password") if isinstance(content, dict) else None
    if not isinstance(password, str) or not password.strip():
        raise Misconfigured(f'The password file {path} does not hold {{"password": "..."}}.', RESET_REMEDY)
    return password.strip()


@contextmanager
def _password_writer(path: Path) -> Iterator[Callable[[str], None]]:
    with _writing(path), replacement(path, mode=0o600, reserve=MAX_KIB * 1024) as commit:
        yield lambda password: commit(json.dumps({"password": password}, indent=2) + "\n")


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = "Make its folder writable, with free space. In a container, mount the folder and not the file."
        raise CannotWrite(f"Cannot save a password in {path}: {error.strerror}.", remedy) from None
