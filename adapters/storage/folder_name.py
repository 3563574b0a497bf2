"""A name that the kernel keeps for the holder of a state folder, so that deleting files cannot free it.

It is an abstract Unix socket, which only processes in the same network namespace see.
"""

import hashlib
import os
import re
import socket
import struct
from contextlib import suppress
from pathlib import Path

_CREDENTIALS = struct.Struct("iII")


class FolderName:
    def __init__(self, folder: Path) -> None:
        self._folder = Path(os.path.realpath(folder))
        self.address = f"\0fleetkeeper/{hashlib.sha256(os.fsencode(_place_of(self._folder))).hexdigest()}"
        self._listener: socket.socket | None = None

    def keep(self) -> bool:
        """Takes the name if it is free, and returns whether it is ours."""
        with suppress(OSError):
            self._listener = self._listener or socket.create_server(self.address, family=socket.AF_UNIX, backlog=1024)
            self._listener.setblocking(False)
            # Each call of `rival` leaves a connection, and a full backlog would hide us from the next.
            for _ in range(1024):
                self._listener.accept()[0].close()
        return self._listener is not None

    def rival(self) -> int | None:
        """Returns the id of the process that has the name.

        Any user can take any name. So that none can keep the controller from starting, only root, this user and the
        folder's owner count.
        """
        with suppress(OSError), socket.socket(socket.AF_UNIX) as caller:
            caller.setblocking(False)
            caller.connect(self.address)
            credentials = caller.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
            process, user, _ = _CREDENTIALS.unpack(credentials)
            if user in (0, os.geteuid(), _nearest(self._folder).stat().st_uid):
                return int(process)
        return None

    def close(self) -> None:
        if self._listener:
            self._listener.close()


def _nearest(folder: Path) -> Path:
    return next(path for path in (folder, *folder.parents) if os.path.lexists(path))


def _place_of(folder: Path) -> str:
    """The folder's device and its path on that device.

    The path that a process sees would not do: a container has another for the host's folder, and two containers have
    the same for different folders.
    """
    with suppress(OSError, ValueError):
        descriptor = os.open(_nearest(folder), os.O_PATH)
        try:
            mount = re.findall(r"mnt_id:\s*(\d+)", Path(f"/proc/self/fdinfo/{descriptor}").read_text())
        finally:
            os.close(descriptor)
        for line in Path("/proc/self/mountinfo").read_bytes().splitlines():
            number, _, device, root, mounted_at = map(_unescaped, line.split(b" ")[:5])
            if number in mount:
                return f"{device}:{root / folder.relative_to(mounted_at)}"
    return str(folder)


def _unescaped(field: bytes) -> str:
    return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda match: bytes([int(match[1], 8)]), field))
