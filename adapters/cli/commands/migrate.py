"""`migrate`: from de.NBI's configuration to a settings file of ours."""

from pathlib import Path
from typing import Annotated

import typer

from adapters.cli.options import Config


def migrate(
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="FILE", readable=False, help="The script's file. Without it: --config, or the one in ~/autoscaling."
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Without it: fleetkeeper.yaml beside that file."),
    ] = None,
    config: Config = None,
) -> None:
    """Write settings from de.NBI's autoscaling_config.yaml, and import its history.

    It changes none of the script's files, and says what will behave differently.
    """
    from adapters.denbi.migration import migrate_from
    from adapters.denbi.settings import CONFIG_FILE, USUAL_FOLDER

    migrate_from(file or config or USUAL_FOLDER.expanduser() / CONFIG_FILE, output)
