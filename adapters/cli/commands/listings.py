"""`jobs`, `flavors` and `modes`."""

from dataclasses import replace
from typing import Annotated

import typer

from adapters.cli.options import NO_CONTEXT, Config, Json


def jobs(
    context: typer.Context = NO_CONTEXT,
    user: Annotated[str | None, typer.Option("--user", "-u", metavar="NAME", help="Only this user's jobs.")] = None,
    history: Annotated[bool, typer.Option("--history", help="Show the run times learnt from finished jobs.")] = False,
    limit: Annotated[
        int, typer.Option(min=0, metavar="N", help="The most rows in the table; 0 for all. JSON has all.")
    ] = 200,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """List the running jobs with their workers, and the waiting jobs with their reasons."""
    from adapters._shared.output import console
    from adapters.cli.own_jobs import history_of, jobs_of
    from adapters.cli.sources import source_for
    from adapters.cli.views.jobs import of_history, of_jobs

    source = source_for(context, config)
    if history:
        state = source.state()
        listing = of_history(state if user is None else replace(state, history=history_of(user, state.history)))
    else:
        queue, verdicts = source.queue()
        listing = of_jobs(queue if user is None else jobs_of(user, queue), verdicts, console().width, limit or None)
    listing.show(as_json, limit or None)


def flavors(context: typer.Context = NO_CONTEXT, as_json: Json = False, config: Config = None) -> None:
    """List the flavors of every pool, with what jobs can get on each."""
    from adapters._shared.output import note
    from adapters.cli.sources import source_for
    from adapters.cli.views.flavors import of_flavors

    catalogue = source_for(context, config).catalogue()
    for pool, cause in catalogue.unread.items():
        note(f"The pool {pool} cannot be read, so its flavors are missing. {cause}")
    of_flavors(catalogue.offerings, pools=catalogue.several_pools, unit=catalogue.unit).show(as_json)


def modes(as_json: Json = False) -> None:
    """List the modes, and the settings that each stands for."""
    from adapters.cli.views.modes import of_modes
    from adapters.settings.model import MODES

    of_modes(MODES).show(as_json)
