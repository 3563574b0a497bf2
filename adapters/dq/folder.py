"""Reads dq's folder of jobs. Users write all of it, so a bad file must spoil only its own job."""

import os
import re
import shlex
import stat
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, TypeVar

import anyio

from adapters._shared.files import try_lock
from adapters.dq.settings import LOGIN, DqSettings
from controller.model.cluster import FinishedJob
from controller.model.errors import Misconfigured, Unavailable
from controller.model.resources import Resources

T = TypeVar("T")

ONE_GPU = Resources(gpus=1)
MAX_FILE_KIB = 256
STORAGE_DEADLINE = 30
LOCK_DEADLINE = 30

_ID = re.compile(r"[0-9]{1,18}-.+")
_RANGE_VARIABLE = re.compile(r"^export (DQ_RANGE|DQ_EXCLUDE)=(.*)$", re.MULTILINE)


@dataclass(frozen=True)
class DqJob:
    """A job in `queue/` or `active/`."""

    id: str
    name: str
    submitted_at: float
    state_since: float
    allowed: tuple[str, ...] = ()
    """The hosts that may run the job, in order of preference."""
    fault: str = ""
    """Why the job can never start, or empty if it can."""
    host: str = ""
    gpu: int | None = None
    finished: bool = False
    """Whether the job's script has returned, though its link may still be in `active/`."""

    @property
    def owner(self) -> str:
        return _owner(self.id)


async def on_storage(work: Callable[[], T]) -> T:
    """Runs blocking work on dq's folder in a thread and under a deadline, since shared storage can hang."""
    try:
        with anyio.fail_after(STORAGE_DEADLINE):
            return await anyio.to_thread.run_sync(work, abandon_on_cancel=True)
    except TimeoutError:
        raise Unavailable(f"dq's folder gave no answer within {STORAGE_DEADLINE}s.") from None
    except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
        remedy = "Check scheduler.folder, that it is mounted, and that this user is in dq's group."
        raise Misconfigured(f"Cannot use {error.filename}: {error.strerror}.", remedy) from None
    except OSError as error:
        raise Unavailable(f"Cannot use dq's folder: {error.strerror}.") from None


class Folder:
    """dq's `jobs/` folder. All methods but `locked` block, so call them through `on_storage`."""

    def __init__(self, settings: DqSettings) -> None:
        self._settings = settings
        self._jobs = settings.folder / "jobs"
        self.queue = self._jobs / "queue"

    def job_folder(self, job: str) -> Path:
        return self._jobs / "backend" / job

    @asynccontextmanager
    async def locked(self) -> AsyncIterator[None]:
        """Holds dq's own lock on the queue."""
        path = self.queue / ".lock"
        with await on_storage(lambda: _open_lock(path)) as file:
            with anyio.move_on_after(LOCK_DEADLINE) as timer:
                # Sleeping first lets dq's own commands take the lock between one start and the next.
                await anyio.sleep(0.01)
                while not await on_storage(lambda: try_lock(file.fileno())):  # noqa: ASYNC110
                    await anyio.sleep(0.05)
            if timer.cancelled_caught:
                raise Unavailable(f"{path} has been locked for {LOCK_DEADLINE}s.", "Find its holder with `lsof`.")
            yield

    def queued_ids(self) -> list[str]:
        return _ids(self.queue)

    def queued(self) -> list[DqJob]:
        return [self._read_queued(*link) for link in _links(self.queue)]

    def active(self) -> list[DqJob]:
        """Returns the jobs in `active/`, which dq creates only when it starts its first job."""
        active = self._jobs / "active"
        return [self._read_active(*link) for link in _links(active)] if active.exists() else []

    def finished(self, since: float) -> list[FinishedJob]:
        found = []
        for job in _ids(self._jobs / "complete") if (self._jobs / "complete").exists() else ():
            # Jobs that were cancelled or killed have no finish.txt, and say nothing about run times.
            with suppress(FileNotFoundError, PermissionError):
                ended_at = (self.job_folder(job) / "finish.txt").stat().st_mtime
                if ended_at >= since:
                    started_at = (self.job_folder(job) / "start.txt").stat().st_mtime
                    name, submitted_at = self._submission(job, started_at)
                    found.append(FinishedJob(job, name, ONE_GPU, submitted_at, started_at, ended_at, _owner(job)))
        return found

    def has_returned(self, job: str) -> bool:
        """Whether the job's script has ended by itself, and was neither killed nor lost with its host."""
        return os.path.lexists(self.job_folder(job) / "finish.txt")

    def is_alive(self, job: str) -> bool:
        """Whether the job's process still holds its `lock` file, as it does for as long as it lives."""
        try:
            descriptor = os.open(self.job_folder(job) / "lock", os.O_RDONLY | os.O_NONBLOCK)
        except OSError as error:
            return not isinstance(error, FileNotFoundError)
        try:
            return not try_lock(descriptor, shared=True)
        finally:
            os.close(descriptor)

    def complete(self, job: str) -> None:
        (self._jobs / "complete").mkdir(exist_ok=True)
        with suppress(FileNotFoundError):
            (self._jobs / "active" / job).rename(self._jobs / "complete" / job)

    def _read_queued(self, job: str, linked_at: float) -> DqJob:
        name, submitted_at = self._submission(job, linked_at)
        try:
            if not re.fullmatch(LOGIN, _owner(job)) or _read_text(self.job_folder(job) / "user.txt") != _owner(job):
                raise ValueError("user.txt does not hold the login in the job's id")
            allowed = _allowed_hosts(self._settings, *_range_variables(_read_text(self.job_folder(job) / "env.txt")))
        except ValueError as error:
            return DqJob(job, name, submitted_at, linked_at, fault=f"{error}.")
        return DqJob(job, name, submitted_at, linked_at, allowed)

    def _read_active(self, job: str, linked_at: float) -> DqJob:
        host, gpu = "", None
        with suppress(ValueError):
            host = _read_text(self.job_folder(job) / "host.txt")
            gpu = int(_read_text(self.job_folder(job) / "gpu.txt"))
        started_at = linked_at
        with suppress(FileNotFoundError, PermissionError):
            started_at = (self.job_folder(job) / "start.txt").stat().st_mtime
        finished = self.has_returned(job)
        return DqJob(job, *self._submission(job, linked_at), started_at, host=host, gpu=gpu, finished=finished)

    def _submission(self, job: str, fallback: float) -> tuple[str, float]:
        """Returns the job's name and submit time. That is a file's mtime, since dq's stamps depend on the locale."""
        with suppress(ValueError, OSError):
            script = Path(_read_text(self.job_folder(job) / "script.txt"))
            return script.name[:200], (self.job_folder(job) / "user.txt").stat().st_mtime
        return "", fallback


def _owner(job: str) -> str:
    return job.partition("-")[2]


def _ids(folder: Path) -> list[str]:
    names = (path.name for path in folder.iterdir() if _ID.fullmatch(path.name) and path.name.isprintable())
    return sorted(names, key=lambda name: (int(name.partition("-")[0]), name))


def _links(folder: Path) -> Iterator[tuple[str, float]]:
    """Yields each job in `queue/` or `active/`, with the time at which it got there."""
    for job in _ids(folder):
        with suppress(FileNotFoundError):
            yield job, (folder / job).lstat().st_ctime


def _open_lock(path: Path) -> BinaryIO:
    """Opens dq's lock file. Every user opens it for writing, so our umask must not apply if we create it."""
    with suppress(FileExistsError):
        file = path.open("xb")
        os.fchmod(file.fileno(), 0o664)
        return file
    return path.open("r+b")


def _read_text(path: Path) -> str:
    """Reads one of a job's files. Invalid UTF-8 is replaced, since env.txt holds whatever the user's variables did."""
    try:
        status = path.lstat()
        if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_FILE_KIB << 10:
            raise ValueError(f"{path.name} is not a plain file of at most {MAX_FILE_KIB} KiB")
        return path.read_text(encoding="utf-8-sig", errors="replace").strip()
    except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
        raise ValueError(f"{path.name} cannot be read: {error.strerror}") from None


def _range_variables(env: str) -> tuple[str, str]:
    values = {}
    for name, quoted in _RANGE_VARIABLE.findall(env):
        try:
            values[name] = " ".join(shlex.split(quoted))
        except ValueError:
            raise ValueError(f"{name} has a quote that is not closed") from None
    return values.get("DQ_RANGE", ""), values.get("DQ_EXCLUDE", "")


@lru_cache(maxsize=256)
def _allowed_hosts(settings: DqSettings, wanted: str, unwanted: str) -> tuple[str, ...]:
    def names(variable: str, numbers: str) -> tuple[str, ...]:
        try:
            return settings.names(numbers)
        except ValueError as error:
            raise ValueError(f"{variable} is wrong: {error}") from None

    usable = set(settings.all_hosts) - set(names("DQ_EXCLUDE", unwanted))
    if allowed := tuple(host for host in names("DQ_RANGE", wanted) or settings.all_hosts if host in usable):
        return allowed
    raise ValueError("DQ_RANGE and DQ_EXCLUDE allow none of the cluster's hosts")
