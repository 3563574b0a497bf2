"""`start`, `stop`, `pause` and `unpause`: the fleet as a whole."""

from pathlib import Path
from typing import Annotated

import typer

from adapters._shared.errors import Failure
from adapters._shared.output import note, say
from adapters.cli.options import Config, Timeout
from controller.model.requests import RequestKind
from controller.model.status import FleetStatus

_STARTING = (FleetStatus.START_REQUESTED, FleetStatus.STARTING, FleetStatus.RUNNING)
_STOPPING = (FleetStatus.STOP_REQUESTED, FleetStatus.STOPPING, FleetStatus.STOPPED)


def start(
    wait: Annotated[bool, typer.Option("--wait", help="Return once the fleet is RUNNING.")] = False,
    timeout: Timeout = None,
    config: Config = None,
) -> None:
    """Let the fleet serve jobs again. It also clears PROTECTED."""
    folder = _request(config, start=True, immediate=False)
    if wait:
        _wait_for_status(folder, _STARTING, timeout)


def stop(
    now: Annotated[bool, typer.Option("--now", help="Requeue or cancel the running jobs.")] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Return once the fleet is STOPPED.")] = False,
    timeout: Timeout = None,
    config: Config = None,
) -> None:
    """Close the queues, and delete each worker when its jobs have ended."""
    folder = _request(config, start=False, immediate=now)
    if wait:
        _wait_for_status(folder, _STOPPING, timeout)


def pause(
    wait: Annotated[bool, typer.Option("--wait", help="Return once no playbook or scaling call runs.")] = False,
    timeout: Timeout = None,
    config: Config = None,
) -> None:
    """Keep watching but change no worker, for maintenance. It survives restarts."""
    from adapters.cli.submit_request import submit_request
    from adapters.storage.publisher import read_published_status

    def in_effect(folder: Path) -> str | None:
        published = None if wait else read_published_status(folder)
        if published and published.paused:
            return f"Paused. Still under way: {', '.join(published.under_way)}." if published.under_way else "Paused."
        return None

    submit_request(config, RequestKind.PAUSE, timeout=timeout, done_early=in_effect)


def unpause(timeout: Timeout = None, config: Config = None) -> None:
    """End a pause."""
    from adapters.cli.submit_request import submit_request

    submit_request(config, RequestKind.UNPAUSE, timeout=timeout)


def _request(config: Path | None, *, start: bool, immediate: bool) -> Path:
    from adapters.cli.read_status import read_status
    from adapters.settings.loading import load_state_dir
    from adapters.storage.folder import create_folder
    from adapters.storage.status_file import StatusFile
    from controller.model.status import requested

    folder = load_state_dir(config)
    create_folder(folder)
    state = StatusFile(folder).request(lambda current: requested(current, start=start, immediate=immediate))
    say(f"The fleet is {state.status}.")
    reading = read_status(folder)
    if state.status in (FleetStatus.RUNNING, FleetStatus.STOPPED):
        return folder
    if not reading.running:
        note(f"No controller is running on {folder}, so nothing happens until `fleetkeeper run`.")
    elif reading.published.paused:
        note("The controller is paused, so nothing happens until `fleetkeeper unpause`.")
    return folder


def _wait_for_status(folder: Path, statuses: tuple[FleetStatus, ...], timeout: float | None) -> None:
    from adapters.cli.poller import RESTART_SECONDS, Poller
    from adapters.storage.status_file import StatusFile

    file, poller, goal = StatusFile(folder), Poller(folder, timeout), statuses[-1]
    last = state.status if (state := file.read()) else statuses[0]
    while last is not goal:
        if last not in statuses:
            raise Failure(f"The fleet will not be {goal}: it has become {last} meanwhile.")
        if poller.seconds_left == 0:
            raise Failure(f"The fleet is still {last}.", "The request stands; see `fleetkeeper status`.")
        if poller.controller_is_away and poller.seconds > RESTART_SECONDS:
            raise Failure("No controller has taken up the request.", "It stands until `fleetkeeper run` does.")
        poller.poll()
        if (state := file.read()) and state.status is not last:
            last = state.status
            say(f"The fleet is {last}.")
