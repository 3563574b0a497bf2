"""Submits an operator's request through the journal. If no controller is running, runs one for that request alone."""

import uuid
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from adapters._shared.errors import Failure
from adapters._shared.output import note, say
from adapters.cli.poller import QUIET_SECONDS, Poller
from adapters.settings.loading import load_settings, load_state_dir
from adapters.storage.journal import RequestStore
from adapters.storage.lock import FolderInUse, hold_folder
from controller.model.requests import Answer, Request, RequestKind

_STILL_OPEN = "The controller goes on with the request; see `fleetkeeper status`."
_UNFINISHED = "Ended before it was done. The next controller goes on with what it began; see `fleetkeeper plan`."


def submit_request(
    config: Path | None,
    kind: RequestKind,
    *,
    timeout: float | None,
    done_early: Callable[[Path], str | None] = lambda _: None,
    **details: Any,
) -> None:
    """Submit a request and print its answer. If `done_early` returns a message, the wait ends with that instead."""
    folder = load_state_dir(config)
    request = Request(uuid.uuid4().hex, kind, **details)
    poller = Poller(folder, timeout)
    answer = _serve_alone(config, request, poller) or _submit_and_wait(config, request, poller, done_early)
    if not answer.ok:
        raise Failure(answer.message)
    say(answer.message)


def _serve_alone(config: Path | None, request: Request, poller: Poller) -> Answer | None:
    """Run a controller for this request and return the answer, or None if another process holds the lock."""
    with ExitStack() as stack:
        try:
            stack.enter_context(hold_folder(poller.folder, f"fleetkeeper, for one request to {request.kind}"))
        except FolderInUse:
            return None
        import anyio

        from adapters.service.runner import serve

        settings, requests = load_settings(config), RequestStore(poller.folder)
        note("No controller is running, so this command does the work itself.")
        anyio.run(serve, settings, request, poller.seconds_left)
        # An unanswered request would be carried out by whichever controller starts next, perhaps days later.
        requests.answer(Answer(request.id, False, _UNFINISHED))
        return requests.answer_to(request.id)


def _submit_and_wait(
    config: Path | None, request: Request, poller: Poller, done_early: Callable[[Path], str | None]
) -> Answer:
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
            if message := done_early(poller.folder):
                return Answer(request.id, True, message)
            if poller.seconds_left == 0:
                raise Failure("There was no answer within the timeout.", _STILL_OPEN)
            if not noted and poller.seconds > QUIET_SECONDS:
                noted = True
                note("Waiting for the controller. Ctrl-C ends the wait, but not the request.")
    except KeyboardInterrupt:
        note(_STILL_OPEN)
        raise
