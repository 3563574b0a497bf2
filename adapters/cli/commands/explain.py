"""`status`, `plan` and `why`: what the controller does, and for which reasons."""

import time
from contextlib import nullcontext, suppress
from typing import Annotated

import typer

from adapters._shared.errors import UsageError
from adapters._shared.output import console, say, show, show_json
from adapters.cli.options import Columns, Config, Json
from adapters.settings.source import open_settings

_MAX_ANSWERS = 20
_REFRESH_SECONDS = 1
_WHY_HELP = "A job's id, or a worker's or node's name. Without it: your own waiting jobs."


def status(
    context: typer.Context,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Keep a live view up until Ctrl-C.")] = False,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Show the fleet status, workers, cost, budgets, work under way and what is wrong."""
    from rich.live import Live

    from adapters.cli.sources import source_for
    from adapters.cli.views.status import LiveView, StatusView, status_json

    source = source_for(context, config)
    if watch and source is context.obj:
        raise UsageError("Write --watch as a word of its own.")
    zone = source.zone()
    in_place = watch and console().is_terminal and not as_json
    screen = Live(console=console(), screen=True, auto_refresh=False) if in_place else nullcontext()
    shown = None
    with suppress(KeyboardInterrupt), screen as live:
        while True:
            reading = source.status()
            view = StatusView(
                reading.published, reading.controller, reading.running, zone, reading.gives_remedies, reading.knows_jobs
            )
            if live:
                live.update(LiveView(view, reading.now), refresh=True)
            elif (reading.published, reading.running) != shown:
                shown = (reading.published, reading.running)
                if as_json:
                    show_json(status_json(reading.published, running=reading.running))
                else:
                    show(view)
            if not watch:
                return
            time.sleep(_REFRESH_SECONDS)


def plan(columns: Columns = None, as_json: Json = False, config: Config = None) -> None:
    """Read once, change nothing, and show what the controller would do."""
    import anyio

    from adapters.cli.edited_settings import note_if_edited
    from adapters.cli.views.demand import chosen_columns
    from adapters.cli.views.plan import plan_json, plan_view
    from adapters.service.runner import read_once
    from adapters.settings.loading import check_settings

    chosen = chosen_columns(columns)
    document = open_settings(config)
    settings = check_settings(document)
    publication = anyio.run(read_once, settings, document.differences)
    if as_json:
        show_json(plan_json(publication))
    else:
        show(plan_view(publication, chosen))
    note_if_edited(settings.state_dir)


def why(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(metavar="[JOB|NODE]", help=_WHY_HELP)] = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Say why a job has no worker yet, or why a node stays or goes."""
    from adapters.cli.own_jobs import jobs_of
    from adapters.cli.sources import source_for
    from adapters.cli.views.why import explain, explain_jobs

    source = source_for(context, config, prefers_controller=True)
    published, seen = source.plan()
    if name is not None:
        first, *others = answers = explain(published, name, time.time(), source.zone(), seen)
        fields = first.fields | {"others": [answer.fields for answer in others]}
    else:
        user, queue = source.caller(), seen.snapshot.cluster.view.jobs if seen else source.queue()[0]
        waiting = [job.id for job in jobs_of(user, queue) if not job.nodes]
        answers = explain_jobs(published, waiting, time.time(), source.zone(), seen)
        fields = {"user": user, "jobs": [answer.fields for answer in answers]}
        if not (answers or as_json):
            say(f"{user} has no waiting jobs. A job shows some seconds after it is submitted.")
    if as_json:
        show_json(fields)
        return
    shown = answers[:_MAX_ANSWERS]
    remedies = [answer.remedy for answer in shown if answer.remedy and source.is_for_administrator]
    for line in (line for answer in shown for line in answer.lines):
        say(line)
    if len(answers) > _MAX_ANSWERS:
        say(f"And {len(answers) - _MAX_ANSWERS:,} more, which --json lists.")
    for line in dict.fromkeys([*(remark for answer in shown for remark in answer.remarks), *remedies]):
        say(line)
