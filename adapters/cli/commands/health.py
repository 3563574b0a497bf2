"""`health`, which a container or a monitor runs every few seconds."""

import time
from typing import Annotated

import typer

from adapters._shared.output import say, show_json
from adapters.cli.options import Config, Json
from adapters.cli.views.problems import problem_json
from adapters.settings.source import open_settings, state_dir_in
from adapters.storage.heartbeat import read_heartbeat


def health(
    strict: Annotated[bool, typer.Option("--strict", help="Also fail on what needs a person.")] = False,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Exit with 0 while the controller completes its passes.

    What a restart would not mend, such as a lock-out, is printed but is no failure.
    """
    folder = state_dir_in(open_settings(config))
    heartbeat, now = read_heartbeat(folder), time.time()
    alive = heartbeat is not None and heartbeat.alive(now)
    problems = heartbeat.problems if heartbeat and alive else ()
    healthy = alive and not (strict and any(problem.needs_a_person for problem in problems))
    age = round(now - heartbeat.at, 1) if heartbeat else None
    if as_json:
        show_json({"healthy": healthy, "heartbeat_age_seconds": age, "problems": list(map(problem_json, problems))})
    elif age is None:
        say(f"Not healthy: no controller is running on {folder}.")
    elif not alive:
        say(f"Not healthy: the controller's last heartbeat was {age:.0f}s ago. Restart it.")
    else:
        say("Healthy." if healthy else "The controller runs, but needs a person.")
        for problem in problems:
            say(f"{problem.trouble}: {problem}")
    raise typer.Exit(0 if healthy else 1)
