"""`jobs`, `flavors` and `modes`."""

from typing import Annotated

import typer

from adapters.cli.options import Config, Json


def jobs(
    history: Annotated[bool, typer.Option("--history", help="Show the run times learnt from finished jobs.")] = False,
    limit: Annotated[
        int, typer.Option(min=0, metavar="N", help="The most rows in the table; 0 for all. JSON has all.")
    ] = 200,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """List the running and waiting jobs as the controller reads them."""
    import anyio

    from adapters.cli.views.jobs import of_history, of_jobs
    from adapters.service.wiring import read_cluster
    from adapters.settings.loading import load_settings, load_state_dir
    from adapters.storage.journal import ReadOnlyJournal

    if history:
        listing = of_history(ReadOnlyJournal(load_state_dir(config)).load())
    else:
        listing = of_jobs(anyio.run(read_cluster, load_settings(config)).jobs)
    listing.show(as_json, limit or None)


def flavors(as_json: Json = False, config: Config = None) -> None:
    """List the flavors of every pool, with what jobs can get on each."""
    import anyio

    from adapters._shared.output import note
    from adapters.cli.views.flavors import of_flavors
    from adapters.service.prices import offerings_of
    from adapters.service.wiring import read_clouds
    from adapters.settings.loading import load_settings
    from adapters.storage.journal import ReadOnlyJournal

    settings = load_settings(config)
    clouds, state = anyio.run(read_clouds, settings), ReadOnlyJournal(settings.state_dir).load()
    for pool, error in clouds.errors.items():
        note(f"The pool {pool} cannot be read, so its flavors are missing. {error}")
    offerings = offerings_of(clouds.flavors, settings.policy, state)
    of_flavors(offerings, pools=len(clouds.views) > 1, unit=settings.currency).show(as_json)


def modes(as_json: Json = False) -> None:
    """List the modes, and the settings that each stands for."""
    from adapters.cli.views.modes import of_modes
    from adapters.settings.model import MODES

    of_modes(MODES).show(as_json)
