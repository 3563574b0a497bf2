"""`status`, `plan` and `why`: what the controller does, and for which reasons."""

import os
import time
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Annotated

import typer

from adapters._shared.output import console, note, say, show, show_json
from adapters.cli.options import Columns, Config, Json
from adapters.settings.source import open_settings

_MAX_ANSWERS = 20
_REFRESH_SECONDS = 1


def state_folder(config: Path | None) -> Path:
    """Return the state folder, with a note if it is missing."""
    from adapters.settings.loading import load_state_dir

    folder = load_state_dir(config)
    if not os.path.lexists(folder):
        note(f"There is no state folder {folder}. If a controller has run here, name its settings with --config.")
    return folder


def status(
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Keep a live view up until Ctrl-C.")] = False,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Show the fleet status, workers, cost, budgets, work under way and what is wrong."""
    from rich.live import Live

    from adapters.cli.read_status import read_status
    from adapters.cli.views.status import LiveView, status_json, status_view
    from adapters.settings.loading import load_timezone

    folder, zone = state_folder(config), load_timezone(config)
    in_place = watch and console().is_terminal and not as_json
    screen = Live(console=console(), screen=True, auto_refresh=False) if in_place else nullcontext()
    shown = None
    with suppress(KeyboardInterrupt), screen as live:
        while True:
            reading = read_status(folder)
            if live:
                view = LiveView(reading.published, reading.now, reading.controller, running=reading.running, zone=zone)
                live.update(view, refresh=True)
            elif (reading.published, reading.running) != shown:
                shown = (reading.published, reading.running)
                if as_json:
                    show_json(status_json(reading.published, running=reading.running))
                else:
                    show(status_view(reading.published, reading.controller, running=reading.running, zone=zone))
            if not watch:
                return
            time.sleep(_REFRESH_SECONDS)


def plan(columns: Columns = None, as_json: Json = False, config: Config = None) -> None:
    """Read once, change nothing, and show what the controller would do."""
    import anyio

    from adapters.cli.views.demand import chosen_columns
    from adapters.cli.views.plan import plan_json, plan_view
    from adapters.service.runner import read_once
    from adapters.settings.loading import check_settings

    chosen = chosen_columns(columns)
    document = open_settings(config)
    publication = anyio.run(read_once, check_settings(document), document.differences)
    if as_json:
        show_json(plan_json(publication))
    else:
        show(plan_view(publication, chosen))


def why(
    name: Annotated[str, typer.Argument(metavar="JOB|NODE", help="A job's id, or a worker's or node's name.")],
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Say why a job has no worker yet, or why a node stays or goes."""
    from adapters.cli.read_status import current_status
    from adapters.cli.views.why import explain
    from adapters.settings.loading import load_timezone

    first, *others = answers = explain(current_status(config), name, time.time(), load_timezone(config))
    if as_json:
        show_json(first.fields | {"others": [answer.fields for answer in others]})
        return
    for line in dict.fromkeys(line for answer in answers[:_MAX_ANSWERS] for line in answer.lines):
        say(line)
    if len(answers) > _MAX_ANSWERS:
        say(f"And {len(answers) - _MAX_ANSWERS:,} more, which --json lists.")
