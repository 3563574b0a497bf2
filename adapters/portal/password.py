"""The password file, in the format of de.NBI's `cluster_pw.json`.

Every scaling call replaces the password, and the portal sends the new one only once. A new password may also be a
masked echo or a typing error. So the file keeps the earlier ones beside it, newest first, until one is proven.
"""

import glob
import json
import os
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

import anyio

from adapters._shared.files import read_text, replacement, try_lock
from controller.model.errors import CannotWrite, Misconfigured, Unavailable

MAX_KIB = 64
RESET_REMEDY = "Generate a password in the portal's web page, and store it with `fleetkeeper password`."

_EARLIER = "earlier_passwords"
_MAX_EARLIER = 7
_OPERATORS_WAIT = 2

Passwords = tuple[str, ...]
"""The passwords of which one should be valid, newest first. Usually there is only one."""


def save_password(path: Path, password: str) -> None:
    """Store an operator's password, without the whitespace that pasting may have added."""
    with _lock_of(path) as lock:
        # Whoever holds the lock for longer awaits a scaling call's reply, and reads the file again before writing it.
        deadline = time.monotonic() + _OPERATORS_WAIT
        while not try_lock(lock) and time.monotonic() < deadline:
            time.sleep(0.02)
        _write(path, with_stored(path, password.strip()))


def read_password(path: Path) -> str:
    """Return the newest password."""
    return _read(path)[0]


class PasswordFile:
    def __init__(self, path: Path, *, lock_timeout: float) -> None:
        """`lock_timeout` is how long a rotation waits for another to end."""
        self._path, self._lock_timeout = path, lock_timeout
        self._unsaved: Passwords = ()
        """A new password and its predecessor, if saving them failed in spite of the reserved space."""

    def read(self) -> Passwords:
        """Return the passwords. If one is only in memory, save it first, and raise `CannotWrite` if that fails."""
        if self._unsaved:
            _write(self._path, with_stored(self._path, *self._unsaved))
            self._unsaved = ()
        return _read(self._path)

    def keep_only(self, proven: str, *, among: Passwords) -> None:
        """Drop the other passwords, unless the file has changed since `among` was read.

        If the file cannot be written now, they stay until a later read.
        """
        with suppress(OSError, CannotWrite, Misconfigured):
            # The file would come to belong to any other user who replaced it.
            if len(among) > 1 and os.geteuid() in (0, self._path.stat().st_uid):
                with _lock_of(self._path) as lock:
                    if try_lock(lock) and _read(self._path) == among:
                        _write(self._path, [proven])

    @asynccontextmanager
    async def rotation(self) -> AsyncIterator[tuple[Passwords, Callable[[str, str], None]]]:
        """Yield the passwords, under a lock that all processes share, and a function that saves a successor.

        That takes the new password and the one that was sent for it. It drops the others that were yielded.
        """
        with _lock_of(self._path) as lock, ExitStack() as stack:
            with anyio.move_on_after(self._lock_timeout) as wait:
                await _acquire(lock)
            if wait.cancelled_caught:
                raise Unavailable(f"Another process holds {_lock_path(self._path)}.", "End it if it hangs.")
            before = self.read()
            # Rewrite the file as a test: if it is a mount point, only the rename shows the problem.
            _write(self._path, before)
            with _writing(self._path):
                for temp_file in _temp_files(self._path):
                    temp_file.unlink(missing_ok=True)
            save = stack.enter_context(_password_writer(self._path))

            def save_new(new: str, sent: str) -> None:
                # An operator may have stored a password during the call.
                typed = [each for each in with_stored(self._path) if each not in before]
                try:
                    save([*typed, new, sent])
                except OSError:
                    self._unsaved = new, sent
                    # Closing the file fails too. That error would report the scaling call as having changed nothing.
                    with suppress(CannotWrite):
                        stack.close()

            yield before, save_new

    async def wait_for_rotation(self) -> None:
        """Wait until no rotation is under way."""
        with suppress(OSError), _lock_path(self._path).open("rb") as lock:
            await _acquire(lock.fileno(), shared=True)


def _lock_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.lock")


@contextmanager
def _lock_of(path: Path) -> Iterator[int]:
    with _writing(path):
        lock = os.open(_lock_path(path), os.O_RDONLY | os.O_CREAT, 0o644)
    try:
        yield lock
    finally:
        os.close(lock)


async def _acquire(descriptor: int, *, shared: bool = False) -> None:
    while not try_lock(descriptor, shared=shared):  # noqa: ASYNC110
        await anyio.sleep(0.02)


def _temp_files(path: Path) -> list[Path]:
    path = path.resolve()
    return list(path.parent.glob(f".{glob.escape(path.name)}.{'?' * 8}"))


def _read(path: Path) -> Passwords:
    # A process that was killed between writing a new password and the rename has left it in a temporary file.
    for temp_file in _temp_files(path):
        with suppress(OSError, Misconfigured):
            if temp_file.stat().st_mtime_ns >= path.stat().st_mtime_ns:
                return _passwords_in(temp_file)
    return _passwords_in(path)


def with_stored(path: Path, *newer: str) -> Passwords:
    """Return these passwords, followed by any that can be read from the file."""
    with suppress(Misconfigured):
        return *newer, *_read(path)
    return newer


def _passwords_in(path: Path) -> Passwords:
    try:
        content = json.loads(read_text(path, max_kib=MAX_KIB).rstrip("\0"))
    except OSError as error:
        raise Misconfigured(f"Cannot read the password file {path}: {error.strerror}.", RESET_REMEDY) from None
    except (ValueError, RecursionError):
        raise Misconfigured(f"The password file {path} is not valid JSON.", RESET_REMEDY) from None
    password = content.get("password") if isinstance(content, dict) else None
    if not isinstance(password, str) or not password.strip():
        raise Misconfigured(f'The password file {path} does not hold {{"password": "..."}}.', RESET_REMEDY)
    earlier = content[_EARLIER] if isinstance(content.get(_EARLIER), list) else []
    return password.strip(), *(each for each in earlier if isinstance(each, str) and each)


def _write(path: Path, passwords: Sequence[str]) -> None:
    with _password_writer(path) as save:
        save(passwords)


@contextmanager
def _password_writer(path: Path) -> Iterator[Callable[[Sequence[str]], None]]:
    with _writing(path), replacement(path, mode=0o600, reserve=MAX_KIB * 1024) as commit:
        yield lambda passwords: commit(_text_of(passwords))


def _text_of(passwords: Sequence[str]) -> str:
    newest, *earlier = dict.fromkeys(passwords)
    # Only an operator who stores one after another reaches the limit. The oldest stay, as the last that worked.
    others = {_EARLIER: earlier[-_MAX_EARLIER:]} if earlier else {}
    return json.dumps({"password": newest, **others}, indent=2) + "\n"


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = "Make its folder writable, with free space. In a container, mount the folder and not the file."
        raise CannotWrite(f"Cannot save a password in {path}: {error.strerror}.", remedy) from None
