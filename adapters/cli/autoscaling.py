"""The `autoscaling` command: the flags of de.NBI's script, one in each call."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from adapters.cli.main import exit_status_of
from adapters.denbi.flags.table import run_flag

app = typer.Typer(pretty_exceptions_enable=False, add_completion=False)


@app.command(add_help_option=False)
def _dispatch(words: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    run_flag(words or [])


def main(arguments: Sequence[str] | None = None) -> None:
    # After `--`, typer passes the old script's flags on untouched.
    sys.exit(exit_status_of(app, "autoscaling", ["--", *(sys.argv[1:] if arguments is None else arguments)]))
