"""`report`: what the fleet did, and what that cost."""

import socket
import time
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from adapters.cli.errors import Mistake
from adapters.cli.options import Config, Json, drawable
from adapters.cli.output import say, show_json

_MOMENT = "A date such as 2026-03-01, with a time if you like, or how long ago, such as 7d."


def report(
    since: Annotated[str | None, typer.Option(metavar="T", help=_MOMENT)] = None,
    until: Annotated[str | None, typer.Option(metavar="T", help="As --since.")] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", callback=drawable, help="Its name ends in .png, .pdf or .html."),
    ] = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Draw capacity, queue, cost and events. --json prints the totals."""
    from adapters.cli.prices import currency_of
    from adapters.cli.settings.loading import load_settings
    from adapters.cli.views.text import iso_time
    from adapters.telemetry.report import write_report
    from adapters.telemetry.samples import read_timeline
    from adapters.telemetry.totals import totals_of

    if not (output or as_json):
        raise Mistake("There is nowhere to put the report.", "Give --output FILE, or --json for the totals.")
    settings = load_settings(config)
    zone = settings.policy.timezone
    first, last = _moment("--since", since, zone), _moment("--until", until, zone)
    if first is not None and last is not None and first >= last:
        raise Mistake("--since is not before --until.")
    timeline = read_timeline(
        settings.state_dir,
        title=getattr(settings.provider, "cluster_id", None) or socket.gethostname(),
        currency=currency_of(settings.provider.kind),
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


def _moment(option: str, typed: str | None, zone: str) -> float | None:
    """A date without an offset is in `policy.timezone`."""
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
        raise Mistake(f"{option} {typed[:40]!r} is not a time.", _MOMENT) from None
