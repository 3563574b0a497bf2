"""`start`, `stop`, `pause` and `unpause`: the fleet as a whole."""

from typing import Annotated

import typer

from adapters.cli.options import Config, Timeout
from controller.model.requests import RequestKind


def start(
    wait: Annotated[bool, typer.Option("--wait", help="Return once the fleet can run jobs.")] = False,
    timeout: Timeout = None,
    config: Config = None,
) -> None:
    """Let the fleet serve jobs again. It also clears PROTECTED."""
    from adapters.cli.status_requests import request_status

    request_status(config, start=True, immediate=False, wait=wait, timeout=timeout)


def stop(
    now: Annotated[bool, typer.Option("--now", help="Requeue or cancel the running jobs.")] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Return once the fleet is STOPPED.")] = False,
    timeout: Timeout = None,
    config: Config = None,
) -> None:
    """Close the queues, and delete each worker when its jobs have ended."""
    from adapters.cli.status_requests import request_status

    request_status(config, start=False, immediate=now, wait=wait, timeout=timeout)


def pause(
    wait: Annotated[bool, typer.Option("--wait", help="Return once no playbook or scaling call runs.")] = False,
    timeout: Timeout = None,
    config: Config = None,
) -> None:
    """Keep watching but change no worker, for maintenance. It survives restarts."""
    from adapters.cli.requests import submit

    submit(config, RequestKind.PAUSE, timeout=timeout, wait=wait)


def unpause(timeout: Timeout = None, config: Config = None) -> None:
    """End a pause."""
    from adapters.cli.requests import submit

    submit(config, RequestKind.UNPAUSE, timeout=timeout)
