"""The heartbeat file. `health` reads it every few seconds, so it spells out its keys and imports little."""

import json
from dataclasses import dataclass
from pathlib import Path

from controller.model.errors import Unavailable
from controller.model.problems import Problem, Trouble

HEARTBEAT_FILE = "heartbeat.json"
SILENT_AFTER = 60
_PROBLEM_KEYS = "trouble", "subject", "detail", "remedy"


@dataclass(frozen=True, slots=True)
class StoredHeartbeat:
    at: float
    cluster_read_at: float | None = None
    cloud_read_at: float | None = None
    problems: tuple[Problem, ...] = ()

    def alive(self, now: float) -> bool:
        return abs(now - self.at) <= SILENT_AFTER

    def encode(self) -> bytes:
        problems = [{key: getattr(problem, key) for key in _PROBLEM_KEYS} for problem in self.problems]
        reads = {"cluster_read_at": self.cluster_read_at, "cloud_read_at": self.cloud_read_at}
        return json.dumps({"at": self.at, **reads, "problems": problems}).encode()


def read_published(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise Unavailable(f"Cannot read {path}: {error.strerror}.", "Let all users read the state folder.") from None


def read_heartbeat(folder: Path) -> StoredHeartbeat | None:
    """Returns the heartbeat of a controller that runs or was killed, and otherwise None."""
    try:
        fields = json.loads(read_published(folder / HEARTBEAT_FILE) or b"")
        problems = [Problem(Trouble(p["trouble"]), p["subject"], p["detail"], p["remedy"]) for p in fields["problems"]]
        return StoredHeartbeat(float(fields["at"]), fields["cluster_read_at"], fields["cloud_read_at"], tuple(problems))
    except (ValueError, KeyError, TypeError):
        return None
