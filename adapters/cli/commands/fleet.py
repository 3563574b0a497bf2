"""`start`, `stop`, `pause` and `unpause`: the fleet as a whole."""

import sys
from typing import Annotated

import typer

from adapters._shared.errors import UsageError
from adapters._shared.text import printable
from adapters.cli.options import Config, Timeout, duration_option
from controller.model.requests import RequestKind

_LONGEST_REASON = 200


def _one_line(reason: str) -> str:
    if len(line := " ".join(reason.split())) > _LONGEST_REASON:
        raise typer.BadParameter(f"it has more than {_LONGEST_REASON} characters.")
    return printable(line)


Reason = Annotated[
    str,
    typer.Option("--reason", metavar="TEXT", callback=_one_line, help="Why. `status` and `why` show it to all users."),
]


def start(
    wait: Annotated[bool, typer.Option("--wait", help="Return once the fleet can run jobs.")] = False,
    timeout: Timeout = None,
    config: Config = None,
) -> None:
    """Let the fleet serve jobs again. It also clears PROTECTED."""
    from adapters.cli.status_requests import request_status

    request_status(config, start=True, wait=wait, timeout=timeout)


def stop(
    now: Annotated[bool, typer.Option("--now", help="Requeue or cancel the running jobs.")] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Return once the fleet is STOPPED.")] = False,
    timeout: Timeout = None,
    config: Config = None,
    reason: Reason = "",
    yes: Annotated[bool, typer.Option("--yes", "-y", help="With --now, do not wait for Ctrl-C first.")] = False,
) -> None:
    """Close the queues, and delete each worker when its jobs have ended."""
    from adapters.cli.status_requests import request_status

    if now:
        from adapters.cli.ending_jobs import announce_stop

        announce_stop(config, hesitate=sys.stdin.isatty() and not yes)
    request_status(config, start=False, immediate=now, wait=wait, timeout=timeout, reason=reason)


def pause(
    wait: Annotated[bool, typer.Option("--wait", help="Return once no playbook or scaling call runs.")] = False,
    timeout: Timeout = None,
    config: Config = None,
    reason: Reason = "",
    duration: Annotated[float | None, duration_option("--for", "Such as 2h. Without it: until `unpause`.")] = None,
) -> None:
    """Keep watching but change no worker, for maintenance. It survives restarts."""
    from adapters.cli.requests import submit

    if duration == 0:
        raise UsageError("A pause of no length would change nothing.", "Give --for a duration such as 2h.")
    submit(config, RequestKind.PAUSE, timeout=timeout, wait=wait, reason=reason, duration=duration)


def unpause(timeout: Timeout = None, config: Config = None) -> None:
    """End a pause."""
    from adapters.cli.requests import submit

    submit(config, RequestKind.UNPAUSE, timeout=timeout)
