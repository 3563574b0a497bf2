"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from adapters.cli.errors import Mistake
from controller.model.errors import Misconfigured


def _or_the_programs(context: typer.Context, file: Path | None) -> Path | None:
    return file or context.find_root().params.get("config")


def _duration(text: str) -> float:
    from controller.model.units import parse_duration

    try:
        return parse_duration(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def drawable(file: Path | None) -> Path | None:
    if file:
        from adapters.telemetry.report import report_format

        try:
            report_format(file)
        except Misconfigured as error:
            raise Mistake(error.detail, error.remedy) from None
    return file


def duration_option(name: str, help: str) -> object:
    return typer.Option(name, parser=_duration, metavar="DURATION", help=help)


Config = Annotated[
    Path | None,
    typer.Option(
        "--config", "-c", metavar="FILE", readable=False, callback=_or_the_programs, help="The settings file."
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
