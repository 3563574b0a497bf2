"""Small files, read whole and replaced in one step."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from controller.model.errors import Misconfigured


def read_text(path: Path, *, max_kib: int) -> str:
    """UTF-8, with any line ends and with or without a byte-order mark. An `OSError` is the caller's."""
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
    """Gives a function that replaces the file durably, so that a reader sees the old text or the new.

    On entry, the new file is created and `reserve` bytes are set aside for it. So a full or read-only disk
    shows before a step that cannot be repeated.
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
    """A command run as root must not lock the service out of its files.

    As far as we may: only root can change the user, but any member can keep the group.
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
