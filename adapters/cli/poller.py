"""Polls the controller's heartbeat while a command waits for it."""

import math
import time
from collections.abc import Iterable
from pathlib import Path

from adapters._shared.output import note
from adapters.storage.heartbeat import read_heartbeat
from controller.model.problems import Problem

POLL_SECONDS = 0.2
QUIET_SECONDS = 3
"""How long a command prints no problems, because they may date from before the controller saw the request."""
RESTART_SECONDS = 30
"""How long the heartbeat may be missing, as during a restart, before a command takes the controller for gone."""


class Poller:
    """Times one wait, and prints each problem that the controller reports, since that is often why the wait is long."""

    def __init__(self, folder: Path, timeout: float | None) -> None:
        self.folder = folder
        self._began = time.monotonic()
        self._timeout = timeout
        self._controller_seen = -math.inf
        self._reported: set[tuple[str, str]] = set()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    @property
    def seconds_left(self) -> float | None:
        return None if self._timeout is None else max(0, self._timeout - self.seconds)

    @property
    def controller_is_away(self) -> bool:
        return time.monotonic() - self._controller_seen > RESTART_SECONDS

    def poll(self) -> None:
        time.sleep(POLL_SECONDS)
        heartbeat = read_heartbeat(self.folder)
        if heartbeat and heartbeat.alive(time.time()):
            self._controller_seen = time.monotonic()
            if self.seconds > QUIET_SECONDS:
                self._report(heartbeat.problems)

    def _report(self, problems: Iterable[Problem]) -> None:
        for problem in problems:
            if (problem.trouble, problem.subject) not in self._reported:
                self._reported.add((problem.trouble, problem.subject))
                note(str(problem))
