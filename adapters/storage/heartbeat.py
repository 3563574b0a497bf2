"""The heartbeat file. `health` reads it every few seconds, so it spells out its keys and imports little."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from adapters.storage.obstacles import mount_namespace, obstacle_to_writing
from controller.model.errors import Unavailable
from controller.model.problems import Problem, Trouble

HEARTBEAT_FILE = "heartbeat.json"
SILENT_AFTER = 60
OVERDUE_AFTER = 15
"""A controller beats every 10 seconds."""
_PROBLEM_KEYS = "trouble", "subject", "detail", "remedy", "lasting", "blocks_jobs", "pool"
_LATER_KEYS = "fleet_status", "paused", "user", "mount_namespace", "pools_read_at"
"""The keys that release 1.0 does not write."""


@dataclass(frozen=True, slots=True)
class StoredHeartbeat:
    at: float
    cluster_read_at: float | None = None
    cloud_read_at: float | None = None
    problems: tuple[Problem, ...] = ()
    fleet_status: str | None = None
    paused: bool = False
    user: int | None = None
    """The controller's user id. With `mount_namespace`, it lets a reader tell whether the controller can write."""
    mount_namespace: int | None = None
    pools_read_at: Mapping[str, float | None] = field(default_factory=dict)

    def alive(self, now: float) -> bool:
        return abs(now - self.at) <= SILENT_AFTER

    def encode(self) -> bytes:
        problems = [{key: getattr(problem, key) for key in _PROBLEM_KEYS} for problem in self.problems]
        reads = {"cluster_read_at": self.cluster_read_at, "cloud_read_at": self.cloud_read_at}
        later = {key: getattr(self, key) for key in _LATER_KEYS}
        return json.dumps({"at": self.at, **reads, "problems": problems, **later}).encode()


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
        reads = fields["cluster_read_at"], fields["cloud_read_at"]
        problems = tuple(map(_problem, fields["problems"]))
        later = {key: fields[key] for key in _LATER_KEYS if key in fields}
        return StoredHeartbeat(float(fields["at"]), *reads, problems, **later)
    except (ValueError, KeyError, TypeError):
        return None


def _problem(fields: dict[str, Any]) -> Problem:
    known = {key: fields[key] for key in _PROBLEM_KEYS if key in fields}
    return Problem(Trouble(known.pop("trouble")), **known)


def untold_problems(folder: Path, heartbeat: StoredHeartbeat | None, now: float) -> tuple[Problem, ...]:
    """Returns what a controller cannot publish, and so a reader must find out: that the folder cannot be written."""
    if heartbeat and now - heartbeat.at <= OVERDUE_AFTER:
        told = any(problem.trouble is Trouble.CANNOT_WRITE for problem in heartbeat.problems)
        # A monitor in a sandbox sees the folder read-only while the controller writes to it.
        if told or heartbeat.mount_namespace != mount_namespace():
            return ()
    obstacle = obstacle_to_writing(folder, heartbeat.user if heartbeat else None)
    return (replace(obstacle.problem("state folder"), blocks_jobs=True),) if obstacle else ()
