"""The options that several commands share."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from adapters._shared.errors import as_usage_error


def _or_global_config(context: typer.Context, file: Path | None) -> Path | None:
    return file or context.find_root().params.get("config")


def _duration(text: str) -> float:
    from controller.model.units import parse_duration

    try:
        return parse_duration(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def _report_file(file: Path | None) -> Path | None:
    if file:
        from adapters.telemetry.report import report_format

        with as_usage_error():
            report_format(file)
    return file


def duration_option(name: str, help: str) -> object:
    return typer.Option(name, parser=_duration, metavar="DURATION", help=help)


def file_option(*names: str, help: str, **details: Any) -> object:
    return typer.Option(*names, metavar="FILE", help=help, **details)


config_option = partial(file_option, "--config", "-c", readable=False)
report_option = partial(file_option, callback=_report_file)

NO_CONTEXT: Any = None
"""The default for a command's context, since de.NBI's flags call some commands as plain functions."""

Config = Annotated[Path | None, config_option(help="The settings file.", callback=_or_global_config)]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Timeout = Annotated[float | None, duration_option("--timeout", "Fail after waiting this long, such as 10m.")]
Columns = Annotated[
    str | None,
    typer.Option(
        "--columns",
        metavar="NAMES",
        help="Any of name, node, state, pool, flavor, market, jobs, job_ids, cpus, gib, gpus, scratch, price, left, "
        "reason, detail.",
    ),
]
