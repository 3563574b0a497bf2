"""The `fleetkeeper` command."""

import io
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated

import typer

from adapters._shared.errors import Failure, UsageError
from adapters._shared.output import note, say
from adapters.cli.caller import CallersCommand
from adapters.cli.commands import (
    cost,
    estimate,
    explain,
    fleet,
    health,
    listings,
    notify,
    report,
    run,
    settings,
    setup,
    simulate,
    workers,
)
from adapters.cli.help import Group
from adapters.cli.options import config_option
from controller.model.errors import PortError

COMMANDS: Mapping[str, Sequence[Callable[..., object]]] = {
    "Set up and run": [setup.init, setup.migrate, setup.password, setup.doctor, notify.notify, run.run, run.dispatch],
    "Look": [
        explain.status,
        explain.plan,
        explain.why,
        estimate.estimate,
        listings.jobs,
        listings.flavors,
        listings.modes,
        settings.settings,
        cost.cost,
        report.report,
        health.health,
    ],
    "Steer": [fleet.start, fleet.stop, fleet.pause, fleet.unpause, settings.reload, workers.configure],
    "Try it out": [simulate.demo, simulate.simulate],
}
_CONFIG_HELP = "The settings file. Without it: fleetkeeper.yaml, here or in /etc/fleetkeeper."

# A rich traceback would print local variables, and one of them may be the password.
app = typer.Typer(cls=Group, pretty_exceptions_enable=False, context_settings={"help_option_names": ["-h", "--help"]})
for heading, commands in COMMANDS.items():
    for command in commands:
        app.command(cls=CallersCommand, rich_help_panel=heading)(command)

_workers = typer.Typer(cls=Group, help="List, add, remove, drain, resume or keep workers.")
_workers.command("list", cls=CallersCommand)(workers.list_workers)
for command in (workers.add, workers.remove, workers.drain, workers.resume, workers.keep):
    _workers.command(cls=CallersCommand)(command)
app.add_typer(_workers, name="workers", rich_help_panel="Steer")


@app.callback(invoke_without_command=True)
def _program(
    context: typer.Context,
    config: Annotated[Path | None, config_option(help=_CONFIG_HELP, envvar="FLEETKEEPER_CONFIG")] = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """An autoscaler for batch clusters that never loses a job and can say why it did anything."""
    if version:
        from importlib import metadata

        say(f"fleetkeeper {metadata.version('fleetkeeper')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())
        raise typer.Exit(UsageError.exit_status)


def main(arguments: Sequence[str] | None = None) -> None:
    sys.exit(exit_status_of(app, "fleetkeeper", arguments))


def exit_status_of(program: typer.Typer, name: str, arguments: Sequence[str] | None, source: object = None) -> int:
    """Run a command line and return its exit status. An expected error is printed as one or two lines.

    `source` is the controller's, when that runs the command for a user.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A job's name may hold letters that the locale lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    status = 0
    try:
        status = program(arguments, prog_name=name, standalone_mode=False, obj=source) or 0
    except* (Failure, PortError, typer.TyperException, typer.Abort) as errors:
        error: BaseException = errors
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        failure = _as_failure(error, name)
        for line in filter(None, (failure.detail, failure.remedy)):
            note(line)
        status = failure.exit_status
    return status


def _as_failure(error: BaseException, name: str) -> Failure:
    match error:
        case Failure():
            return error
        case PortError():
            return Failure(error.detail, error.remedy)
        case typer.TyperException():
            command = getattr(getattr(error, "ctx", None), "command_path", name)
            return UsageError(" ".join(error.format_message().split()), f"See `{command} --help`.")
        case _:
            return Failure("Called off; nothing was changed.")
