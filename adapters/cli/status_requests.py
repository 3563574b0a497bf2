"""Asks for a start or a stop through the status file, and waits until it is true."""

import time
from functools import partial
from pathlib import Path

from adapters._shared.errors import Failure
from adapters._shared.output import note, say
from adapters.cli.read_status import StatusReading, read_status
from adapters.cli.requests import Poller, signed
from adapters.settings.loading import load_state_dir
from adapters.storage.folder import create_folder
from adapters.storage.status_file import StatusFile
from controller.model.problems import Problem, Trouble
from controller.model.status import FleetStatus, requested

_STARTING = (FleetStatus.START_REQUESTED, FleetStatus.STARTING, FleetStatus.RUNNING)
_STOPPING = (FleetStatus.STOP_REQUESTED, FleetStatus.STOPPING, FleetStatus.STOPPED)
_STANDS = "The request stands; see `fleetkeeper status`."


def request_status(
    config: Path | None, *, start: bool, wait: bool, timeout: float | None, immediate: bool = False, reason: str = ""
) -> None:
    """Request a start or a stop of the fleet. With `wait`, print each status until the fleet is running or stopped."""
    folder = load_state_dir(config)
    create_folder(folder)
    asked_at = time.time()
    # A fleet in which one flavor is protected is RUNNING, and needs a start all the same.
    anew = start and any(each.trouble is Trouble.PROTECTED for each in read_status(folder).published.problems)
    change = partial(requested, start=start, immediate=immediate, note=signed(reason))
    status = StatusFile(folder).request(lambda current: change(None if anew else current)).status
    if not (wait and status is FleetStatus.RUNNING):
        say(f"The fleet is {status}.")
    reading = read_status(folder)
    if status is FleetStatus.STOPPED:
        if not (reading.running and reading.published.fresh):
            cause = "The controller cannot see the fleet" if reading.running else "No controller is running"
            note(f"{cause}, so that is the last that is known.")
    elif not reading.running:
        note(f"No controller is running on {folder}, so nothing happens until `fleetkeeper run`.")
    elif reading.published.paused:
        note("The controller is paused, so nothing happens until `fleetkeeper unpause`.")
    elif status is FleetStatus.RUNNING and not wait:
        for problem in _blocking(reading):
            note(f"New jobs may not run. {problem}")
    if wait:
        _wait(Poller(folder, timeout), status, _STARTING if start else _STOPPING, asked_at)


def _wait(poller: Poller, last: FleetStatus, statuses: tuple[FleetStatus, ...], asked_at: float) -> None:
    file, goal = StatusFile(poller.folder), statuses[-1]
    while last is not FleetStatus.STOPPED or goal is not last:
        if last not in statuses:
            raise Failure(f"The fleet will not be {goal}: it has become {last} meanwhile.")
        doubt = _doubt_about_start(read_status(poller.folder), asked_at) if goal is FleetStatus.RUNNING else ""
        if last is goal and not doubt:
            say(f"The fleet is {goal}.")
            return
        if poller.seconds_left == 0:
            so_far = "The fleet is not known to run jobs." if last is goal else f"The fleet is still {last}."
            raise Failure(f"{so_far} {doubt}".strip(), _STANDS)
        poller.poll()
        if poller.controller_is_gone:
            raise Failure("No controller has taken up the request.", "It stands until `fleetkeeper run` does.")
        if (state := file.read()) and state.status is not last:
            last = state.status
            if last is not FleetStatus.RUNNING:
                say(f"The fleet is {last}.")


def _doubt_about_start(reading: StatusReading, asked_at: float) -> str:
    """Return why the fleet is not yet known to run jobs, or nothing if it is. Fail if waiting cannot change that."""
    published, heartbeat = reading.published, reading.heartbeat
    if not (heartbeat and reading.running):
        return "No controller is running."
    # A heartbeat vouches for the last plan, so a controller that has nothing to do need not make another.
    if heartbeat.at < max(asked_at, published.at) or not published.at:
        return "The controller has not been heard of since the request."
    if published.paused:
        raise Failure("The controller is paused, so no job gets a worker.", "Run `fleetkeeper unpause`.")
    arrived = reading.planned_status is FleetStatus.RUNNING
    for problem in _blocking(reading):
        # Until the controller has carried the start out, these two may be just what it is about to end.
        if arrived if problem.trouble in (Trouble.PROTECTED, Trouble.QUEUES_CLOSED) else problem.needs_a_person:
            raise Failure(f"The fleet cannot run new jobs. {problem.detail}", problem.remedy)
    if blocking := _blocking(reading):
        return " ".join(problem.detail for problem in blocking)
    if not published.any_fresh or (heartbeat.cluster_read_at or 0) < asked_at:
        return "The controller has no fresh view of the scheduler or the cloud."
    return "" if arrived else "The controller has yet to carry out the start."


def _blocking(reading: StatusReading) -> list[Problem]:
    return [problem for problem in reading.published.problems if problem.blocks_jobs]
