"""Holds `autoscaling.pid`, because two autoscalers would take the portal's password from each other.

The old script does not start while that file exists. fleetkeeper makes it a hard link to a file that it keeps locked.
The link tells it from the old script's PID file, and the lock tells a live one from a leftover, whatever its PID.
"""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from adapters._shared.files import try_lock
from adapters.denbi.settings import PID_FILE, SCRIPT_FILE
from adapters.storage.folder import PUBLIC, open_or_create, writing
from controller.model.errors import Unavailable

OUR_FILE = ".fleetkeeper.pid"
PROC = Path("/proc")
HOST_NAMESPACE = "pid:[4026531836]"
"""The PID namespace that Linux always gives to processes outside a container."""
_CLOCK_SLACK = 5
_COMPARE = "`fleetkeeper plan` and `run --dry-run` work beside it."


class OldScriptRuns(Unavailable):
    pass


@contextmanager
def hold_pid_file(folder: Path) -> Iterator[Callable[[], None]]:
    """Hold `autoscaling.pid`. Yield a function that restores it, since the old script's `-kill` may delete it."""
    require_old_script_ended(folder)
    ours, shared = folder / OUR_FILE, folder / PID_FILE

    def claim() -> None:
        while not _is_ours(folder):
            with writing(shared):
                try:
                    shared.hardlink_to(ours)
                except FileExistsError:
                    require_old_script_ended(folder)
                    shared.unlink(missing_ok=True)

    with writing(ours):
        descriptor = open_or_create(ours, os.O_RDWR, PUBLIC)
    try:
        if not try_lock(descriptor):
            detail = f"Another fleetkeeper, with another state folder, holds {shared} (process {_number_in(ours)})."
            raise Unavailable(detail, "Use its settings file, or end it first.")
        with writing(ours):
            os.ftruncate(descriptor, os.write(descriptor, str(os.getpid()).encode()))
        claim()
        try:
            yield claim
        finally:
            if _is_ours(folder):
                shared.unlink()
    finally:
        os.close(descriptor)


def require_old_script_ended(folder: Path) -> None:
    path = folder / PID_FILE
    try:
        written = path.stat().st_mtime
    except OSError:
        return
    pid = _number_in(path)
    started = _started_at(pid)
    # A process that is younger than the file did not write it, and has only reused the PID.
    wrote_it = started is not None and started <= written + _CLOCK_SLACK and pid != os.getpid()
    if _is_old_script(pid) or (wrote_it and not _is_ours(folder)):
        detail = f"de.NBI's {SCRIPT_FILE} is running (process {pid}, in {path}), and only one autoscaler may act."
        raise OldScriptRuns(detail, f"End it first, as with `autoscaling -stop`. {_COMPARE}")
    if not _is_ours(folder) and written > _booted_at() and _may_be_from_outside(folder, written):
        detail = f"{path} says that de.NBI's {SCRIPT_FILE} is running, and this container cannot see whether it is."
        raise OldScriptRuns(detail, f"End it on the head node, or delete the file if it has ended. {_COMPARE}")


def end_holder(folder: Path) -> int | None:
    """Send SIGTERM to the fleetkeeper that holds the PID file, and return its PID. If none does, delete a leftover."""
    require_old_script_ended(folder)
    pid = _number_in(folder / PID_FILE)
    if pid and _has_open(pid, folder / OUR_FILE):
        os.kill(pid, signal.SIGTERM)
        return pid
    with hold_pid_file(folder):
        return None


def _is_ours(folder: Path) -> bool:
    return _same(folder / PID_FILE, folder / OUR_FILE)


def _same(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return False


def _has_open(pid: int, path: Path) -> bool:
    return any(_same(descriptor, path) for descriptor in PROC.glob(f"{pid}/fd/*"))


def _read(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(4096)
    except OSError:
        return ""


def _number_in(path: Path) -> int:
    text = _read(path).strip()
    return int(text) if text.isdecimal() and len(text) < 10 else 0


def _is_old_script(pid: int) -> bool:
    return any(Path(word).name == SCRIPT_FILE for word in _read(PROC / f"{pid}/cmdline").split("\0"))


def _booted_at() -> float:
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)


def _started_at(pid: int) -> float | None:
    """Return when a process started, or None if there is none or it has ended."""
    fields = _read(PROC / f"{pid}/stat").rpartition(")")[2].split()
    if not fields or fields[0] == "Z":
        return None
    return _booted_at() + int(fields[19]) / os.sysconf("SC_CLK_TCK")


def _may_be_from_outside(folder: Path, written: float) -> bool:
    """Whether the PID file may come from outside our container: its folder is mounted, or it predates the container."""
    if str((PROC / "self/ns/pid").readlink()) == HOST_NAMESPACE:
        return False
    return folder.stat().st_dev != Path("/").stat().st_dev or written < (_started_at(1) or 0)
