"""Runs an Ansible program under a deadline and kills it with all its children, or waits for other runs of a playbook.

The supervisor reads one request as a line of JSON and prints one reply. Any further input makes it stop, but the end
of input does not: an interrupted playbook can leave the head node half upgraded, so it outlives a killed controller.
"""

from __future__ import annotations

import json
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Callable, NamedTuple

POLL_SECONDS = 0.1
GRACE_SECONDS = 3
PROC = Path("/proc")


class Process(NamedTuple):
    pid: int
    started: int
    """The start time, which tells apart two processes with the same pid."""
    parent: int
    command: tuple[str, ...]

    @property
    def is_playbook(self) -> bool:
        """Whether the process is `ansible-playbook` or one of its forked workers."""
        return any(Path(word).name == "ansible-playbook" for word in self.command[:3])

    def runs_playbook_in(self, folder: Path) -> bool:
        """Whether the process is a playbook run that uses a file in `folder` and may change the cluster."""
        if not self.is_playbook or {"--syntax-check", "--check"} & set(self.command):
            return False
        for word in self.command[2:]:
            with suppress(OSError, RuntimeError):
                path = (PROC / str(self.pid) / "cwd" / word).resolve(strict=True)
                if folder in (path, *path.parents):
                    return True
        return False


def run(
    command: list[str],
    folder: str,
    env: dict[str, str],
    scratch: str,
    files: dict[str, str],
    seconds: float,
    keep_stdout: bool,
) -> dict[str, Any]:
    """Write `files` into the new folder `scratch`, run the command, remove the folder, and return status and output."""
    top = Path(scratch)
    top.mkdir(mode=0o700)
    try:
        for name, text in files.items():
            (top / name).parent.mkdir(exist_ok=True)
            (top / name).write_text(text)
        # Unlike roles and variables, collections are looked for only beside the outermost playbook.
        (top / "collections").symlink_to(Path(folder, "collections"))
        outputs = {name: top / name for name in ("stdout", "stderr", "events")}
        with outputs["stdout"].open("w") as stdout, outputs["stderr"].open("w") as stderr:
            child = subprocess.Popen(
                command,
                cwd=folder,
                env={**os.environ, **env},
                stdin=subprocess.DEVNULL,
                stdout=stdout if keep_stdout else subprocess.DEVNULL,
                stderr=stderr,
            )
        status = supervise(child, top, seconds)
        texts = {name: path.read_text(errors="replace") if path.exists() else "" for name, path in outputs.items()}
        return {"status": status, **texts}
    finally:
        shutil.rmtree(top, ignore_errors=True)


def supervise(child: subprocess.Popen[bytes], scratch: Path, seconds: float) -> int | None:
    """Wait for the child and kill what it leaves behind. Return its exit status, or None if it timed out."""

    def is_ours(process: Process) -> bool:
        keeps_a_connection = "".join(process.command[:1]).startswith(f"ssh: {scratch}/")
        is_a_fork = process.is_playbook and any(word.startswith(f"{scratch}/") for word in process.command)
        return keeps_a_connection or is_a_fork or (child.returncode is None and process.pid == child.pid)

    try:
        wait_until(lambda: child.poll() is not None, seconds)
        return child.returncode
    finally:
        terminate(is_ours)


def wait_for_other_runs(folder: str, our_playbook: str, seconds: float) -> dict[str, Any]:
    """Wait until no playbook runs in the folder. A run that a killed controller left is terminated at the deadline."""
    resolved = Path(folder).resolve()

    def plays(process: Process) -> bool:
        return process.runs_playbook_in(resolved)

    def is_orphan(process: Process) -> bool:
        return plays(process) and any(Path(word).name == our_playbook for word in process.command)

    if not wait_until(lambda: not any(map(is_orphan, list_processes())), seconds):
        terminate(is_orphan)
    others = [process.pid for process in list_processes() if plays(process)]
    ended = not others or wait_until(lambda: not any(map(plays, list_processes())), seconds)
    return {"other": min(others, default=None), "ended": ended}


def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() >= deadline:
            return False
        if select.select([0], [], [], 0)[0] and os.read(0, 1):
            sys.exit("Asked to stop.")
        time.sleep(POLL_SECONDS)
    return True


def list_processes() -> list[Process]:
    processes = []
    for folder in PROC.glob("[0-9]*"):
        with suppress(OSError, ValueError):
            state, parent, *rest = (folder / "stat").read_bytes().rpartition(b")")[2].split()
            command = tuple(os.fsdecode((folder / "cmdline").read_bytes()).split("\0")[:-1])
            if state != b"Z":
                processes.append(Process(int(folder.name), int(rest[17]), int(parent), command))
    return processes


def terminate(chosen: Callable[[Process], bool]) -> None:
    """Terminate the chosen processes and their descendants, as Ansible's workers leave the playbook's process group.

    A daemon that a task started has another parent by now, and is spared.
    """
    family: set[tuple[int, int]] = set()
    for number in signal.SIGTERM, signal.SIGKILL:
        signalled: set[tuple[int, int]] = set()
        deadline = time.monotonic() + GRACE_SECONDS
        while (family := with_descendants(family, chosen)) and time.monotonic() < deadline:
            for pid, _ in family - signalled:
                # A process that `become` started belongs to root, and only sudo can pass the signal on to it.
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, number)
            signalled |= family
            time.sleep(POLL_SECONDS)


def with_descendants(known: set[tuple[int, int]], chosen: Callable[[Process], bool]) -> set[tuple[int, int]]:
    """Return (pid, start time) of the chosen and `known` processes, even if orphaned, and of their descendants."""
    processes = {(process.pid, process.started): process for process in list_processes()}
    family: set[tuple[int, int]] = set()
    generation = {key for key, process in processes.items() if key in known or chosen(process)}
    while generation:
        family |= generation
        parents = {pid for pid, _ in generation}
        generation = {key for key, process in processes.items() if process.parent in parents} - family
    return family


if __name__ == "__main__":
    # Unbuffered, so that reading the request does not also consume a following request to stop.
    request = json.loads(os.fdopen(0, "rb", buffering=0, closefd=False).readline())
    operations: dict[str, Callable[..., dict[str, Any]]] = {"run": run, "wait_for_other_runs": wait_for_other_runs}
    try:
        print(json.dumps(operations[request.pop("operation")](**request)))
    except OSError as error:
        sys.exit(str(error))
