"""Files from which `status`, `why` and `health` answer, for any user and without the password."""

from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter

from adapters.storage.folder import cannot_write, draft_of
from adapters.storage.heartbeat import HEARTBEAT_FILE, StoredHeartbeat, read_published
from adapters.storage.published_status import PublishedStatus
from controller.model.problems import Problem
from controller.ports import Heartbeat, Publication

PUBLISHED_FILE = "published.json"

_BULLETIN = TypeAdapter(PublishedStatus)


class FilePublisher:
    """Nothing is synced to disk: after a crash, the next pass writes it all again."""

    def __init__(self, folder: Path, *, beats: bool = True) -> None:
        """A command that serves its own request is no controller to rely on, and so shows no heartbeat."""
        self._beats = beats
        self._bulletin, self._pulse = folder / PUBLISHED_FILE, folder / HEARTBEAT_FILE
        self._unwritten: PublishedStatus | None = None
        self._problems: tuple[Problem, ...] = ()

    def publish(self, publication: Publication) -> None:
        self._unwritten, self._problems = PublishedStatus.of(publication), publication.plan.problems
        self.beat(Heartbeat(publication.at, publication.snapshot.cluster.read_at, publication.snapshot.cloud.read_at))

    def beat(self, heartbeat: Heartbeat) -> None:
        problems = self._problems + self._write_bulletin()
        if not self._beats:
            self.close()
            return
        pulse = StoredHeartbeat(heartbeat.at, heartbeat.cluster_read_at, heartbeat.cloud_read_at, problems).encode()
        try:
            _replace(self._pulse, pulse)
        except OSError:
            # A full disk has no room for a new file, but the old one keeps its block. So `health` can name the cause.
            with suppress(OSError), self._pulse.open("r+b") as file:
                file.write(pulse)
                file.truncate()

    def close(self) -> None:
        with suppress(OSError):
            self._pulse.unlink()

    def _write_bulletin(self) -> tuple[Problem, ...]:
        if self._unwritten:
            try:
                _replace(self._bulletin, _BULLETIN.dump_json(self._unwritten))
            except OSError as error:
                return (cannot_write(self._bulletin, error.strerror).problem("publisher"),)
            self._unwritten = None
        return ()


def _replace(path: Path, content: bytes) -> None:
    with draft_of(path, content) as draft:
        draft.replace(path)


def read_published_status(folder: Path) -> PublishedStatus | None:
    try:
        return _BULLETIN.validate_json(read_published(folder / PUBLISHED_FILE) or b"")
    except ValueError:
        return None
