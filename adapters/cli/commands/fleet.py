"""`start`, `stop`, `pause` and `unpause`: the fleet as a whole."""

from pathlib import Path
from typing import Annotated

import typer

from adapters.cli.errors import Failure
from adapters.cli.options import Config, Timeout
from adapters.cli.output import note, say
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
        _follow(folder, _STARTING, timeout)


def stop(
    now: Annotated[bool, typer.Option("--now", help="Requeue or cancel the running jobs.")] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Return once the fleet is STOPPED.")] = False,
    timeout: Timeout = None,
    config: Config = None,
) -> None:
    """Close the queues, and delete each worker when its jobs have ended."""
    folder = _request(config, start=False, immediate=now)
    if wait:
        _follow(folder, _STOPPING, timeout)


def pause(
    wait: Annotated[bool, typer.Option("--wait", help="Return once no playbook or scaling call runs.")] = False,
    timeout: Timeout = None,
    config: Config = None,
) -> None:
    """Keep watching but change no worker, for maintenance. It survives restarts."""
    from adapters.cli.submit_request import ask
    from adapters.storage.publisher import read_published_status

    def in_effect(folder: Path) -> str | None:
        published = None if wait else read_published_status(folder)
        if published and published.paused:
            return f"Paused. Still under way: {', '.join(published.under_way)}." if published.under_way else "Paused."
        return None

    ask(config, RequestKind.PAUSE, timeout=timeout, enough=in_effect)


def unpause(timeout: Timeout = None, config: Config = None) -> None:
    """End a pause."""
    from adapters.cli.submit_request import ask

    ask(config, RequestKind.UNPAUSE, timeout=timeout)


def _request(config: Path | None, *, start: bool, immediate: bool) -> Path:
    from adapters.cli.read_status import read_status
    from adapters.cli.settings.loading import load_state_dir
    from adapters.storage.folder import create_folder
    from adapters.storage.status_file import StatusFile
    from controller.model.status import requested

    folder = load_state_dir(config)
    create_folder(folder)
    state = StatusFile(folder).request(lambda current: requested(current, start=start, immediate=immediate))
    say(f"The fleet is {state.status}.")
    sight = read_status(folder)
    if state.status in (FleetStatus.RUNNING, FleetStatus.STOPPED):
        return folder
    if not sight.running:
        note(f"No controller is running on {folder}, so nothing happens until `fleetkeeper run`.")
    elif sight.published.paused:
        note("The controller is paused, so nothing happens until `fleetkeeper unpause`.")
    return folder


def _follow(folder: Path, way: tuple[FleetStatus, ...], timeout: float | None) -> None:
    from adapters.cli.waiting import RESTART_SECONDS, Wait
    from adapters.storage.status_file import StatusFile

    file, wait, goal = StatusFile(folder), Wait(folder, timeout), way[-1]
    last = state.status if (state := file.read()) else way[0]
    while last is not goal:
        if last not in way:
            raise Failure(f"The fleet will not be {goal}: it has become {last} meanwhile.")
        if wait.seconds_left == 0:
            raise Failure(f"The fleet is still {last}.", "The request stands; see `fleetkeeper status`.")
        if wait.controller_is_away and wait.seconds > RESTART_SECONDS:
            raise Failure("No controller has taken up the request.", "It stands until `fleetkeeper run` does.")
        wait.a_moment()
        if (state := file.read()) and state.status is not last:
            last = state.status
            say(f"The fleet is {last}.")
