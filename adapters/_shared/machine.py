"""What `init` and `doctor` can tell about the machine that they run on."""

import os
import re
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Self

_CONTAINER_MARKS = Path("/.dockerenv"), Path("/run/.containerenv")
_MOUNT_POINT = 4


@dataclass(frozen=True)
class LocalMachine:
    host_name: str
    home: Path
    is_root: bool = False
    in_container: bool = False
    on_ec2: bool = False
    mounts: frozenset[Path] = frozenset()
    docker_socket: Path | None = None

    @classmethod
    def here(cls) -> Self:
        docker = Path(os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock").removeprefix("unix://"))
        return cls(
            host_name=socket.gethostname(),
            home=Path.home(),
            is_root=os.geteuid() == 0,
            in_container=any(map(os.path.exists, _CONTAINER_MARKS)),
            on_ec2="Amazon EC2" in _read(Path("/sys/class/dmi/id/sys_vendor")),
            mounts=mount_points(_read(Path("/proc/self/mountinfo"))),
            docker_socket=docker if os.path.exists(docker) else None,  # noqa: PTH110
        )

    @property
    def playbook_dir(self) -> Path | None:
        """`~/playbook`, if it holds a playbook."""
        folder = self.home / "playbook"
        return folder if any(os.path.lexists(folder / name) for name in ("site.yaml", "site.yml")) else None


def mount_points(mountinfo: str) -> frozenset[Path]:
    """Parse the kernel's table of mounts. `os.path.ismount` misses a file mounted from the same file system."""
    escaped = (line.split(" ")[_MOUNT_POINT] for line in mountinfo.splitlines())
    return frozenset(Path(re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), point)) for point in escaped)


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
