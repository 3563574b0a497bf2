"""`run`: the controller itself."""

from typing import Annotated

import typer

from adapters.cli.options import Config


def run(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Log the plans, and change nothing.")] = False,
    config: Config = None,
) -> None:
    """Run the controller.

    On SIGTERM or Ctrl-C it starts nothing new, finishes a scaling call, and leaves the workers running.
    """
    import anyio

    from adapters.service.runner import run_dry, run_service
    from adapters.settings.loading import load_settings

    anyio.run(run_dry if dry_run else run_service, load_settings(config))
