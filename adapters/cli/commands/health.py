"""`health`, which a container or a monitor runs every few seconds."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from adapters._shared.output import say, show_json
from adapters.cli.caller import find_installation
from adapters.cli.options import Config, Json
from adapters.cli.views.problems import problem_json
from adapters.storage.heartbeat import StoredHeartbeat, read_heartbeat, untold_problems
from controller.model.problems import Problem, Trouble
from controller.model.status import FleetStatus


def health(
    strict: Annotated[bool, typer.Option("--strict", help="Also fail on what needs a person.")] = False,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Exit with 0 while the controller completes its passes.

    What a restart would not mend, such as a lock-out, is printed but is no failure.
    """
    folder, is_administrator, _ = find_installation(config)
    heartbeat, now = read_heartbeat(folder), time.time()
    live = heartbeat if heartbeat and heartbeat.alive(now) else None
    problems = (*untold_problems(folder, heartbeat, now), *(live.problems if live else ()))
    if not is_administrator:
        problems = tuple(replace(problem, remedy="") for problem in problems)
    needs_a_person = any(problem.needs_a_person for problem in problems)
    is_stuck = any((problem.trouble, problem.subject) == (Trouble.BUG, "pass") for problem in problems)
    healthy = live is not None and not is_stuck and not (strict and needs_a_person)
    age = round(now - heartbeat.at, 1) if heartbeat else None
    hindrances = _hindrances(live, problems) if live else []
    if as_json:
        show_json(
            {
                "healthy": healthy,
                "can_run_jobs": live is not None and not hindrances,
                "needs_a_person": needs_a_person,
                "paused": live is not None and live.paused,
                "heartbeat_age_seconds": age,
                "problems": list(map(problem_json, problems)),
            }
        )
    else:
        faults = [*(["needs a person"] if needs_a_person else []), *hindrances]
        if not live:
            say(f"Not healthy: {_silence(folder, age, unwritable=bool(problems), advises=is_administrator)}")
        else:
            say(f"The controller runs, but {', and '.join(faults)}." if faults else "Healthy.")
        for problem in problems:
            say(f"{problem.trouble}: {problem}")
    raise typer.Exit(0 if healthy else 1)


def _hindrances(heartbeat: StoredHeartbeat, problems: Sequence[Problem]) -> list[str]:
    """Why a job that is submitted now may not run, as endings of "The controller runs, but"."""
    found = ["is paused until `fleetkeeper unpause`"] if heartbeat.paused else []
    if heartbeat.fleet_status not in (None, FleetStatus.RUNNING):
        found.append(f"the fleet is {heartbeat.fleet_status}")
    elif any(problem.blocks_jobs for problem in problems):
        found.append("new jobs may not run")
    elif heartbeat.cluster_read_at is None or heartbeat.cloud_read_at is None:
        found.append("has yet to read the scheduler or the cloud")
    return found


def _silence(folder: Path, age: float | None, *, unwritable: bool, advises: bool) -> str:
    if age is None:
        return f"no controller is running on {folder}."
    advice = "It cannot write one, and a restart would not mend that." if unwritable else "Restart it."
    return f"the controller's last heartbeat was {age:.0f}s ago. {advice * advises}".rstrip()
