"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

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


def report_file(file: Path | None) -> Path | None:
    if file:
        from adapters.telemetry.report import report_format

        with as_usage_error():
            report_format(file)
    return file


def duration_option(name: str, help: str) -> object:
    return typer.Option(name, parser=_duration, metavar="DURATION", help=help)


Config = Annotated[
    Path | None,
    typer.Option(
        "--config", "-c", metavar="FILE", readable=False, callback=_or_global_config, help="The settings file."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Timeout = Annotated[float | None, duration_option("--timeout", "Fail after waiting this long, such as 10m.")]
Columns = Annotated[
    str | None,
    typer.Option(
        "--columns",
        metavar="NAMES",
        help="Any of name, node, state, flavor, jobs, job_ids, cpus, gib, gpus, scratch, price, left, reason, detail.",
    ),
]
