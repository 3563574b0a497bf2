"""A request by hand goes through the journal to the controller, or, if none runs, to one that runs for it alone."""

import uuid
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from adapters.cli.errors import Failure
from adapters.cli.output import note, say
from adapters.cli.settings.loading import load_settings, load_state_dir
from adapters.cli.waiting import QUIET_SECONDS, Wait
from adapters.storage.journal import Requests
from adapters.storage.lock import FolderInUse, hold_folder
from controller.model.requests import Answer, Request, RequestKind

_STAYS = "The controller goes on with the request; see `fleetkeeper status`."
_UNFINISHED = "Ended before it was done. The next controller goes on with what it began; see `fleetkeeper plan`."


def ask(
    config: Path | None,
    what: RequestKind,
    *,
    timeout: float | None,
    enough: Callable[[Path], str | None] = lambda _: None,
    **details: Any,
) -> None:
    """`enough` may end the wait for a running controller early, by giving the words to end with."""
    folder = load_state_dir(config)
    request = Request(uuid.uuid4().hex, what, **details)
    wait = Wait(folder, timeout)
    answer = _serve_alone(config, folder, request, wait) or _leave(config, folder, request, wait, enough)
    if not answer.ok:
        raise Failure(answer.message)
    say(answer.message)


def _serve_alone(config: Path | None, folder: Path, request: Request, wait: Wait) -> Answer | None:
    """None if another process holds the lock."""
    with ExitStack() as stack:
        try:
            stack.enter_context(hold_folder(folder, f"fleetkeeper, for one request to {request.ask}"))
        except FolderInUse:
            return None
        import anyio

        from adapters.cli.running import serve

        settings, requests = load_settings(config), Requests(folder)
        note("No controller is running, so this command does the work itself.")
        anyio.run(serve, settings, request, wait.seconds_left)
        # Left open, it would be carried out by whichever controller starts next, perhaps days later.
        requests.answer(Answer(request.id, False, _UNFINISHED))
        return requests.answer_to(request.id)


def _leave(
    config: Path | None, folder: Path, request: Request, wait: Wait, enough: Callable[[Path], str | None]
) -> Answer:
    requests = Requests(folder)
    while not requests.can_submit() and wait.seconds < QUIET_SECONDS:
        wait.a_moment()
    requests.submit(request)
    noted = False
    try:
        while True:
            wait.a_moment()
            answer = requests.answer_to(request.id)
            if answer is None and wait.controller_is_away:
                answer = _serve_alone(config, folder, request, wait)
            if answer:
                return answer
            if words := enough(folder):
                return Answer(request.id, True, words)
            if wait.seconds_left == 0:
                raise Failure("There was no answer within the timeout.", _STAYS)
            if not noted and wait.seconds > QUIET_SECONDS:
                noted = True
                note("Waiting for the controller. Ctrl-C ends the wait, but not the request.")
    except KeyboardInterrupt:
        note(_STAYS)
        raise
