"""`report`: what the fleet did, and what that cost."""

import socket
import time
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from adapters._shared.errors import UsageError
from adapters._shared.output import say, show_json
from adapters.cli.options import Config, Json, report_option

_OUTPUT_HELP = "Its name ends in .png, .pdf or .html."
_TIME_HELP = "A date such as 2026-03-01, with a time if you like, or how long ago, such as 7d."


def report(
    since: Annotated[str | None, typer.Option(metavar="T", help=_TIME_HELP)] = None,
    until: Annotated[str | None, typer.Option(metavar="T", help="As --since.")] = None,
    output: Annotated[Path | None, report_option("--output", "-o", help=_OUTPUT_HELP)] = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Draw capacity, queue, cost and events. --json prints the totals."""
    from adapters.cli.views.text import iso_time
    from adapters.settings.loading import load_settings
    from adapters.telemetry.report import write_report
    from adapters.telemetry.samples import read_timeline
    from adapters.telemetry.totals import totals_of

    if not (output or as_json):
        raise UsageError("There is nowhere to put the report.", "Give --output FILE, or --json for the totals.")
    settings = load_settings(config)
    zone = settings.policy.timezone
    first, last = _parse_time("--since", since, zone), _parse_time("--until", until, zone)
    if first is not None and last is not None and first >= last:
        raise UsageError("--since is not before --until.")
    timeline = read_timeline(
        settings.state_dir,
        title=settings.cluster_name or socket.gethostname(),
        currency=settings.currency,
        since=first,
        until=last,
    )
    if output:
        write_report(timeline, output, timezone=zone)
    if as_json:
        totals = totals_of(timeline)
        show_json(asdict(totals) | {"start": iso_time(totals.start), "end": iso_time(totals.end)})
    else:
        say(f"Wrote {output}.")


def _parse_time(option: str, typed: str | None, zone: str) -> float | None:
    """Parse a date, or a duration before now. A date without an offset is in the time zone `zone`."""
    from zoneinfo import ZoneInfo

    from controller.model.units import parse_duration

    if typed is None:
        return None
    try:
        if typed.strip().lower().endswith(tuple("dhms")):
            return max(0, time.time() - parse_duration(typed))
        moment = datetime.fromisoformat(typed.strip().upper())
        return max(0, moment.replace(tzinfo=moment.tzinfo or ZoneInfo(zone)).timestamp())
    except ValueError:
        raise UsageError(f"{option} {typed[:40]!r} is not a time.", _TIME_HELP) from None
