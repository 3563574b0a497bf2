"""Appends whole lines to files."""

import errno
import os
from itertools import takewhile
from pathlib import Path

from adapters._shared.files import give_to_owner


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
