"""Reading small files whole, replacing them atomically, and locking them."""

import fcntl
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from controller.model.errors import Misconfigured


def read_text(path: Path, *, max_kib: int) -> str:
    """Read a UTF-8 file, with any line endings and an optional byte-order mark. The caller handles `OSError`."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(max_kib * 1024 + 1)
    except UnicodeDecodeError:
        raise Misconfigured(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None
    if len(text) > max_kib * 1024:
        raise Misconfigured(f"{path} is larger than {max_kib} KiB.", "Check that it is the right file.")
    return text


@contextmanager
def replacement(path: Path, *, mode: int, reserve: int = 0) -> Iterator[Callable[[str], None]]:
    """Yield a function that replaces the file atomically and durably with the text that it is passed.

    On entry, a temporary file is created and `reserve` bytes are allocated for it, so that a full or read-only
    disk raises before the caller takes a step that cannot be repeated.
    """
    path = path.resolve()
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    draft = Path(name)

    def commit(text: str) -> None:
        file.write(text.encode())
        file.truncate()
        file.flush()
        os.fsync(descriptor)
        draft.replace(path)
        sync(path.parent)

    try:
        with os.fdopen(descriptor, "wb") as file:
            os.fchmod(descriptor, mode)
            with suppress(FileNotFoundError):
                give_to_owner(descriptor, path.stat())
            if reserve:
                os.posix_fallocate(descriptor, 0, reserve)
            yield commit
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(path: Path, text: str, *, mode: int = 0o644) -> None:
    with replacement(path, mode=mode) as commit:
        commit(text)


def give_to_owner(file: int | Path, of: os.stat_result) -> None:
    """Give `file` the owner and group in `of`, so that a command run as root does not lock the service out of it.

    Missing permission is ignored: only root can change the user, but any member of the group can set the group.
    """
    chown = partial(os.fchown, file) if isinstance(file, int) else partial(os.lchown, file)
    with suppress(PermissionError):
        chown(-1, of.st_gid)
        chown(of.st_uid, -1)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    """Take the file's lock if it is free. The kernel releases it when its holder dies."""
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
