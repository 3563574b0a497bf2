"""Appends lines to files in the state folder. A failure to write becomes a logged problem, so that scaling goes on."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

from adapters._shared.files import give_to_owner
from controller.model.events import Event
from controller.model.problems import Trouble
from controller.ports import Log


def append_line(path: Path, line: str) -> int:
    """Append the whole line or nothing, so that a full disk leaves no partial line. Return the file's new size."""
    data = f"{line}\n".encode()
    for folder in reversed(list(takewhile(lambda each: not each.exists(), path.parents))):
        folder.mkdir(exist_ok=True)
        give_to_owner(folder, folder.parent.stat())
    with open(path, "ab", buffering=0, opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW, 0o666)) as file:
        size = file.tell()
        if not size:
            give_to_owner(file.fileno(), path.parent.stat())
        if file.write(data) < len(data):
            file.truncate(size)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    return size + len(data)


class WriteErrors:
    """Logs once when writing begins to fail, and once when it works again."""

    def __init__(self, subject: str, log: Log) -> None:
        self._about = {"trouble": Trouble.NOT_RECORDED, "subject": subject}
        self._log = log
        self._failing = False

    @contextmanager
    def suppressed(self, path: Path) -> Iterator[None]:
        cause = None
        try:
            yield
        except OSError as error:
            cause = f"Cannot write {path}: {error.strerror}."
        # Set before logging, because the log file is itself written inside this context manager.
        failed_before, self._failing = self._failing, cause is not None
        if cause and not failed_before:
            self._log(Event.PROBLEM_FOUND, **self._about, detail=cause, remedy="Free some space, or mend the rights.")
        elif failed_before and not cause:
            self._log(Event.PROBLEM_CLEARED, **self._about)
