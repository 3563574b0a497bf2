"""Files from which `status`, `why` and `health` answer, for any user and without the password."""

import json
from contextlib import suppress
from pathlib import Path

from adapters.storage.folder import cannot_write, draft_of
from adapters.storage.heartbeat import HEARTBEAT_FILE, StoredHeartbeat, read_published
from adapters.storage.published_status import PublishedStatus
from adapters.storage.schema import PUBLISHED_STATUS
from controller.model.problems import Problem
from controller.ports import Heartbeat, Publication

PUBLISHED_FILE = "published.json"


class FilePublisher:
    """Writes the published status and the heartbeat, without syncing: after a crash, the next pass does so again."""

    def __init__(self, folder: Path, *, beats: bool = True) -> None:
        """`beats` is False for a command that serves its own request, which must not pass for a running controller."""
        self._beats = beats
        self._status_path, self._heartbeat_path = folder / PUBLISHED_FILE, folder / HEARTBEAT_FILE
        self._unwritten: PublishedStatus | None = None
        self._problems: tuple[Problem, ...] = ()

    def publish(self, publication: Publication) -> None:
        self._unwritten, self._problems = PublishedStatus.of(publication), publication.plan.problems
        self.beat(publication.heartbeat)

    def beat(self, heartbeat: Heartbeat) -> None:
        problems = self._problems + self._write_status()
        if not self._beats:
            self.close()
            return
        content = StoredHeartbeat(heartbeat.at, heartbeat.cluster_read_at, heartbeat.cloud_read_at, problems).encode()
        try:
            _replace(self._heartbeat_path, content)
        except OSError:
            # A full disk has no room for a new file, but the old one keeps its block. So `health` can name the cause.
            with suppress(OSError), self._heartbeat_path.open("r+b") as file:
                file.write(content)
                file.truncate()

    def close(self) -> None:
        with suppress(OSError):
            self._heartbeat_path.unlink()

    def _write_status(self) -> tuple[Problem, ...]:
        if self._unwritten:
            try:
                _replace(self._status_path, PUBLISHED_STATUS.to_json(self._unwritten).encode())
            except OSError as error:
                return (cannot_write(self._status_path, error.strerror).problem("publisher"),)
            self._unwritten = None
        return ()


def _replace(path: Path, content: bytes) -> None:
    with draft_of(path, content) as draft:
        draft.replace(path)


def read_published_status(folder: Path) -> PublishedStatus | None:
    try:
        return PUBLISHED_STATUS.load(json.loads(read_published(folder / PUBLISHED_FILE) or b""))
    except ValueError:
        return None
