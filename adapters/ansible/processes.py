"""Finding playbook runs among the machine's processes, and ending ours.

ansible-runner gives no process id, and kills only the playbook's process group. Ansible's workers start sessions
of their own, so they and their ssh children would live on.
"""

import os
import signal
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import anyio

POLL_SECONDS = 0.1
GRACE_SECONDS = 3
_PROC = Path("/proc")


@dataclass(frozen=True)
class Process:
    pid: int
    started: int
    """With it, a reused pid is another process."""
    parent: int = field(compare=False)
    command: tuple[str, ...] = field(compare=False)

    @property
    def is_playbook(self) -> bool:
        """Or one of its workers, which are forks."""
        named = any(Path(word).name == "ansible-playbook" for word in self.command[:3])
        return named and "--syntax-check" not in self.command

    def plays_in(self, folder: Path) -> bool:
        for word in self.command[2:] if self.is_playbook else ():
            with suppress(OSError, RuntimeError):
                if (_PROC / str(self.pid) / "cwd" / word).resolve(strict=True).is_relative_to(folder):
                    return True
        return False

    def reports_to(self, folder: Path) -> bool:
        """Whether it is a playbook that ansible-runner started with its artifacts there."""
        with suppress(OSError):
            variable = b"AWX_ISOLATED_DATA_DIR=" + os.fsencode(folder) + b"/"
            return self.is_playbook and variable in (_PROC / str(self.pid) / "environ").read_bytes()
        return False


def running() -> list[Process]:
    processes = []
    for folder in _PROC.glob("[0-9]*"):
        with suppress(OSError, ValueError):
            state, parent, *rest = (folder / "stat").read_bytes().rpartition(b")")[2].split()
            command = tuple(os.fsdecode((folder / "cmdline").read_bytes()).split("\0")[:-1])
            if state != b"Z":
                processes.append(Process(int(folder.name), int(rest[17]), int(parent), command))
    return processes


async def wait_for_end(chosen: Callable[[Process], bool], seconds: float) -> bool:
    with anyio.move_on_after(seconds) as deadline:
        while any(map(chosen, running())):  # noqa: ASYNC110
            await anyio.sleep(5 * POLL_SECONDS)
    return not deadline.cancelled_caught


async def end(chosen: Callable[[Process], bool]) -> None:
    """With their descendants. A daemon that a task started has left the family, and is spared."""
    family: set[Process] = set()
    for number in signal.SIGTERM, signal.SIGKILL:
        signalled: set[Process] = set()
        with anyio.move_on_after(GRACE_SECONDS, shield=True):
            while family := _family(family, chosen):
                _send(number, family - signalled)
                signalled |= family
                await anyio.sleep(POLL_SECONDS)


def _family(known: set[Process], chosen: Callable[[Process], bool]) -> set[Process]:
    processes = set(running())
    family: set[Process] = set()
    generation = {process for process in processes if process in known or chosen(process)}
    while generation:
        family |= generation
        parents = {process.pid for process in generation}
        generation = {process for process in processes - family if process.parent in parents}
    return family


def _send(number: signal.Signals, processes: Iterable[Process]) -> None:
    for process in processes:
        # What `become` started belongs to root, and only sudo can pass the signal on.
        with suppress(ProcessLookupError, PermissionError):
            os.kill(process.pid, number)
