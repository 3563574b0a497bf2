"""Files in the state folder, which the service, its operators and root all use in turn."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from adapters._shared.files import give_to_owner
from controller.model.errors import CannotWrite

PRIVATE, PUBLIC = 0o660, 0o644
JOURNAL_FILE = "journal.sqlite"


def cannot_write(path: Path, cause: str | None) -> CannotWrite:
    remedy = "Check the free space, the mount, and that the controller's user may write to the state folder."
    return CannotWrite(f"Cannot write {path}: {cause}.", remedy)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise cannot_write(path, error.strerror) from None


def create_folder(folder: Path) -> None:
    with writing(folder), suppress(FileExistsError):
        folder.mkdir(parents=True)
        # Whatever the umask, every user may read what is published here.
        folder.chmod(folder.stat().st_mode | 0o055)


def open_or_create(path: Path, flags: int, mode: int) -> int:
    """Opens a file. A new one goes to the folder's owner, so that a command run as root locks no service out."""
    try:
        descriptor = os.open(path, flags | os.O_CREAT | os.O_EXCL, mode)
    except FileExistsError:
        return os.open(path, flags | os.O_NOFOLLOW)
    os.fchmod(descriptor, mode)
    give_to_owner(descriptor, path.parent.stat())
    return descriptor


@contextmanager
def draft_of(path: Path, content: bytes, *, like: os.stat_result | None = None, mode: int = PUBLIC) -> Iterator[Path]:
    """Yields a finished file beside `path`, to be renamed over it. Only one process at a time may draft a path."""
    draft = path.with_name(f".{path.name}.draft")
    draft.unlink(missing_ok=True)
    try:
        with os.fdopen(open_or_create(draft, os.O_WRONLY, like.st_mode & 0o777 if like else mode), "wb") as file:
            if like:
                give_to_owner(file.fileno(), like)
            file.write(content)
        yield draft
    finally:
        draft.unlink(missing_ok=True)
