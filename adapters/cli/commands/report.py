"""`report`: what the fleet did, and what that cost."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from adapters._shared.errors import UsageError
from adapters._shared.output import note, say, show_json
from adapters.cli.options import Config, Json, report_option
from adapters.cli.period import Since, Until, parse_period

_OUTPUT_HELP = "Its name ends in .png, .pdf or .html."


def report(
    since: Since = None,
    until: Until = None,
    output: Annotated[Path | None, report_option("--output", "-o", help=_OUTPUT_HELP)] = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Draw capacity, queue, cost and events. --json prints the totals."""
    from adapters.cli.views.text import iso_time
    from adapters.service.ledger import Books
    from adapters.settings.loading import load_settings
    from adapters.telemetry.report import write_report
    from adapters.telemetry.samples import read_timeline
    from adapters.telemetry.totals import totals_of

    if not (output or as_json):
        raise UsageError("There is nowhere to put the report.", "Give --output FILE, or --json for the totals.")
    settings = load_settings(config)
    books, unit, zone = None, settings.currency, settings.policy.timezone
    with _or_without_ledger():
        books = Books(settings.state_dir, lambda: settings.currency, zone)
        unit, zone = books.unit, books.zone
    first, last = parse_period(since, until, zone)
    timeline = read_timeline(
        settings.state_dir,
        title=settings.cluster_name or socket.gethostname(),
        currency=unit,
        since=first,
        until=last,
    )
    if books:
        with _or_without_ledger():
            timeline = books.with_bill(timeline, first, last)
    if output:
        write_report(timeline, output, timezone=zone)
    if as_json:
        totals = totals_of(timeline)
        show_json(asdict(totals) | {"start": iso_time(totals.start), "end": iso_time(totals.end)})
    else:
        say(f"Wrote {output}.")


@contextmanager
def _or_without_ledger() -> Iterator[None]:
    from controller.model.errors import PortError

    try:
        yield
    except PortError as error:
        note(f"The report's costs come from the samples alone. {error}")
