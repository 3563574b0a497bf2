"""The options `--since` and `--until`."""

import time
from datetime import datetime
from typing import Annotated

import typer

from adapters._shared.errors import UsageError

TIME_HELP = "A date such as 2026-03-01, with a time if you like, or how long ago, such as 7d."

Since = Annotated[str | None, typer.Option(metavar="T", help=TIME_HELP)]
Until = Annotated[str | None, typer.Option(metavar="T", help="As --since.")]


def parse_period(since: str | None, until: str | None, zone: str) -> tuple[float | None, float | None]:
    first, last = _parse_time("--since", since, zone), _parse_time("--until", until, zone)
    if first is not None and last is not None and first >= last:
        raise UsageError("--since is not before --until.")
    return first, last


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
        raise UsageError(f"{option} {typed[:40]!r} is not a time.", TIME_HELP) from None
