"""Hands an operator's request to the controller through the journal, and waits for the outcome.

A start or a stop goes through the status file instead; see `status_requests.py`.
"""

import math
import os
import pwd
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from adapters._shared.errors import Failure
from adapters._shared.output import note, say
from adapters._shared.text import printable
from adapters.settings.loading import load_settings, load_state_dir
from adapters.storage.heartbeat import read_heartbeat
from adapters.storage.journal import RequestStore
from adapters.storage.lock import FolderInUse, hold_folder
from adapters.storage.publisher import read_published_status
from controller.model.note import Note
from controller.model.requests import Answer, Request, RequestKind

POLL_SECONDS = 0.2
QUIET_SECONDS = 3
"""How long a command prints no problems, because they may date from before the controller saw the request."""
RESTART_SECONDS = 30
"""How long the heartbeat may be missing, as during a restart, before a command takes the controller for gone."""

_STILL_OPEN = "The controller goes on with the request; see `fleetkeeper status`."
_UNFINISHED = "Ended before it was done. The next controller goes on with what it began; see `fleetkeeper plan`."


class Poller:
    """Polls the heartbeat during a wait, tracks its timeout, and prints new problems, which are often its cause."""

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

    @property
    def controller_is_gone(self) -> bool:
        """Whether it is away, and this wait has given it the time to restart."""
        return self.controller_is_away and self.seconds > RESTART_SECONDS

    def poll(self) -> None:
        time.sleep(POLL_SECONDS)
        heartbeat = read_heartbeat(self.folder)
        if heartbeat and heartbeat.alive(time.time()):
            self._controller_seen = time.monotonic()
            for problem in heartbeat.problems:
                if self.seconds > QUIET_SECONDS and (problem.trouble, problem.subject) not in self._reported:
                    self._reported.add((problem.trouble, problem.subject))
                    note(str(problem))


def submit(config: Path | None, kind: RequestKind, *, timeout: float | None, wait: bool = True, **details: Any) -> None:
    """Submit a request and print its answer."""
    answer = ask(config, load_state_dir(config), kind, timeout=timeout, wait=wait, **details)
    if not answer.ok:
        raise Failure(answer.message)
    say(answer.message)


def ask(
    config: Path | None,
    folder: Path,
    kind: RequestKind,
    *,
    timeout: float | None,
    wait: bool = True,
    reason: str = "",
    **details: Any,
) -> Answer:
    """Submit a request and return its answer. If no controller is running, run one for that request alone."""
    request = Request(uuid.uuid4().hex, kind, note=signed(reason), **details)
    poller = Poller(folder, timeout)
    return _serve_alone(config, request, poller) or _submit_and_poll(config, request, poller, wait=wait)


def signed(reason: str) -> Note:
    """Return the note of the person at the keyboard, also behind `sudo`."""
    try:
        user = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        user = f"uid {os.getuid()}"
    return Note(printable(os.environ.get("SUDO_USER") or user), reason)


def _serve_alone(config: Path | None, request: Request, poller: Poller) -> Answer | None:
    """Run a controller for this request and return the answer, or None if another process holds the lock."""
    with suppress(FolderInUse), hold_folder(poller.folder, f"fleetkeeper, for one request to {request.kind}") as lock:
        import anyio

        from adapters.service.runner import serve

        settings, requests = load_settings(config), RequestStore(poller.folder)
        note("No controller is running, so this command does the work itself.")
        anyio.run(serve, settings, lock, request, poller.seconds_left)
        # An unanswered request would be carried out by whichever controller starts next, perhaps days later.
        requests.answer(Answer(request.id, False, _UNFINISHED))
        return requests.answer_to(request.id)
    return None


def _submit_and_poll(config: Path | None, request: Request, poller: Poller, *, wait: bool) -> Answer:
    requests = RequestStore(poller.folder)
    while not requests.can_submit() and poller.seconds < QUIET_SECONDS:
        poller.poll()
    requests.submit(request)
    noted = False
    try:
        while True:
            poller.poll()
            answer = requests.answer_to(request.id)
            if answer is None and poller.controller_is_away:
                answer = _serve_alone(config, request, poller)
            if answer:
                return answer
            if not wait and (message := _acknowledgement(request, poller.folder)):
                return Answer(request.id, True, message)
            if poller.seconds_left == 0:
                raise Failure("There was no answer within the timeout.", _STILL_OPEN)
            if not noted and poller.seconds > QUIET_SECONDS:
                noted = True
                note("Waiting for the controller. Ctrl-C ends the wait, but not the request.")
    except KeyboardInterrupt:
        note(_STILL_OPEN)
        raise


def _acknowledgement(request: Request, folder: Path) -> str | None:
    """Return what a command that does not wait prints in place of the answer. A pause must first be in effect."""
    if request.kind is not RequestKind.PAUSE:
        return "The controller has the request."
    published = read_published_status(folder)
    if published and published.paused:
        return f"Paused. Still under way: {', '.join(published.under_way)}." if published.under_way else "Paused."
    return None
