"""Files from which `status`, `why` and `health` answer, without the password. `privacy.py` says who may read them."""

import json
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from adapters.storage import privacy
from adapters.storage.folder import PUBLIC, cannot_write, draft_of
from adapters.storage.heartbeat import HEARTBEAT_FILE, StoredHeartbeat, read_published
from adapters.storage.lock import FolderLock
from adapters.storage.obstacles import mount_namespace
from adapters.storage.privacy import PUBLISHED_FILE
from adapters.storage.published_status import PublishedStatus
from adapters.storage.schema import PUBLISHED_STATUS
from controller.model.errors import CannotWrite
from controller.model.problems import Problem, Trouble
from controller.ports import Heartbeat, Publication


class FilePublisher:
    """Writes the published status and the heartbeat, without syncing: after a crash, the next pass does so again."""

    def __init__(self, folder: Path, lock: FolderLock | None = None, *, beats: bool = True) -> None:
        """`beats` is False for a command that serves its own request, which must not pass for a running controller."""
        self._folder, self._lock, self._beats = folder, lock, beats
        self._status_path, self._heartbeat_path = folder / PUBLISHED_FILE, folder / HEARTBEAT_FILE
        self._status: PublishedStatus | None = None
        self._is_private: bool | None = False if privacy.was_public(folder) else None
        """Whether the scheduler hides jobs from other users. While that is unknown, the files are closed to them."""
        self._written: tuple[int, int] | None = None
        """The inode and time of the file that holds `_status`, which tell if it has been deleted or replaced."""

    def publish(self, publication: Publication) -> None:
        self._status, self._written = PublishedStatus.of(publication), None
        if (cluster := publication.snapshot.cluster).read_at is not None:
            self._is_private = cluster.view.is_private
        self.beat(publication.heartbeat)

    def beat(self, heartbeat: Heartbeat) -> None:
        if self._is_displaced():
            return
        stored = self._stored(heartbeat, self._set_rights())
        try:
            self._write_status()
        except OSError as error:
            stored = _with_failure(stored, self._status_path, error)
        if not self._beats:
            self.close()
            return
        try:
            _replace(self._heartbeat_path, stored.encode())
        except OSError as error:
            # A full disk has no room for a new file, but the old one keeps its block. So `health` can name the cause.
            with suppress(OSError), self._heartbeat_path.open("r+b") as file:
                file.write(_with_failure(stored, self._heartbeat_path, error).encode())
                file.truncate()

    def close(self) -> None:
        if not self._is_displaced():
            with suppress(OSError):
                self._heartbeat_path.unlink()

    def _is_displaced(self) -> bool:
        """Whether the files are another controller's by now."""
        if self._lock is None:
            return False
        with suppress(CannotWrite):
            self._lock.confirm()
        return self._lock.lost is not None

    def _set_rights(self) -> tuple[Problem, ...]:
        """Each beat does so, since files are created, restored and set aside meanwhile."""
        if self._is_private is False:
            privacy.open_to_others(self._folder)
            return ()
        try:
            if self._is_private:
                with suppress(OSError):
                    privacy.create_folders(self._folder)
            privacy.close_to_others(self._folder)
        except OSError as error:
            detail = f"Jobs are private, but {error.filename} cannot be closed to other users: {error.strerror}."
            problem = Problem(Trouble.MISCONFIGURED, "privacy", detail, "Give it to the controller's user.")
            return (problem,) if self._is_private else ()
        return ()

    def _stored(self, heartbeat: Heartbeat, found: tuple[Problem, ...]) -> StoredHeartbeat:
        reads = heartbeat.cluster_read_at, heartbeat.cloud_read_at
        own = heartbeat.problems + found
        stored = StoredHeartbeat(heartbeat.at, *reads, own, user=os.geteuid(), mount_namespace=mount_namespace())
        stored = replace(stored, pools_read_at=heartbeat.pools_read_at)
        if status := self._status:
            told = dict.fromkeys(map(privacy.without_names, status.problems)) if self._is_private else status.problems
            problems = (*own, *told)
            return replace(stored, problems=problems, fleet_status=status.fleet_status, paused=status.paused)
        return stored

    def _write_status(self) -> None:
        if self._status and (self._written is None or self._written != _stamp(self._status_path)):
            mode = PUBLIC if self._is_private is False else privacy.CLOSED
            _replace(self._status_path, PUBLISHED_STATUS.to_json(self._status).encode(), mode)
            self._written = _stamp(self._status_path)


def _with_failure(stored: StoredHeartbeat, path: Path, error: OSError) -> StoredHeartbeat:
    if any(problem.trouble is Trouble.CANNOT_WRITE for problem in stored.problems):
        return stored
    problem = replace(cannot_write(path, error.strerror).problem("publisher"), blocks_jobs=True)
    return replace(stored, problems=(*stored.problems, problem))


def _stamp(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        about = path.stat()
        return about.st_ino, about.st_mtime_ns
    return None


def _replace(path: Path, content: bytes, mode: int = PUBLIC) -> None:
    with draft_of(path, content, mode=mode) as draft:
        draft.replace(path)


def read_published_status(folder: Path) -> PublishedStatus | None:
    try:
        return PUBLISHED_STATUS.load(json.loads(read_published(folder / PUBLISHED_FILE) or b""))
    except ValueError:
        return None
