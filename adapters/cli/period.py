"""The options `--since` and `--until`."""

import re
import time
from datetime import datetime, timedelta
from typing import Annotated

import typer

from adapters._shared.errors import UsageError

TIME_HELP = "Such as 2026-03, 2026-03-01, '2026-03-01 14:30', today, yesterday, or 7d for that long ago."
_DAYS_AGO = {"today": 0, "yesterday": 1}
_MONTH = re.compile(r"\d{4}-\d\d")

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

    from adapters.telemetry.samples import LAST_DAY
    from controller.model.units import parse_duration

    if typed is None:
        return None
    words = typed.strip().lower()
    if words in _DAYS_AGO:
        words = str(datetime.now(ZoneInfo(zone)).date() - timedelta(_DAYS_AGO[words]))
    try:
        if words.endswith(tuple("dhms")):
            return max(0, time.time() - parse_duration(words))
        moment = datetime.fromisoformat(f"{words}-01" if _MONTH.fullmatch(words) else words.upper())
        return min(max(0, moment.replace(tzinfo=moment.tzinfo or ZoneInfo(zone)).timestamp()), LAST_DAY)
    except ValueError:
        raise UsageError(f"{option} {typed[:40]!r} is not a time.", TIME_HELP) from None
