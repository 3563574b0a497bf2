"""Durations and sizes, as operators type and read them."""

import re
from collections.abc import Sequence
from typing import Annotated

from pydantic import BeforeValidator, Field

MINUTE, HOUR, DAY = 60, 3600, 86400
GIB = 1024

_SECONDS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": 1, "": 1}
_NUMBER = r"[0-9]{1,12}(?:\.[0-9]{1,9})?"
_DURATION = re.compile(rf"{_NUMBER}|(?:{_NUMBER} *[dhms] *){{1,4}}")
_LONGEST = 3650 * DAY


def parse_duration(text: str) -> float:
    """Returns the seconds in text such as `90`, `90s`, `10m` or `1h30m`."""
    typed = text.strip().lower()
    if not _DURATION.fullmatch(typed):
        raise ValueError(f"{text[:40]!r} is not a duration; write seconds, or text such as 90s, 10m or 1h30m")
    return sum(float(n) * _SECONDS[unit] for n, unit in re.findall(rf"({_NUMBER}) *([dhms]?)", typed))


def _seconds(value: object) -> object:
    return parse_duration(str(value)) if isinstance(value, str | bool) else value


Duration = Annotated[float, BeforeValidator(_seconds), Field(ge=0, le=_LONGEST)]
Interval = Annotated[Duration, Field(gt=0)]


def format_duration(seconds: float) -> str:
    """Returns the duration in its two largest units, such as `45s`, `10m`, `1h30m`."""
    days, rest = divmod(max(0, round(seconds)), DAY)
    parts = [(days, "d"), (rest // HOUR, "h"), (rest % HOUR // MINUTE, "m"), (rest % MINUTE, "s")]
    while len(parts) > 1 and not parts[0][0]:
        del parts[0]
    return "".join(f"{n}{unit}" for n, unit in parts[:2] if n) or "0s"


def format_mib(mib: float) -> str:
    if mib < GIB:
        return f"{mib:.0f} MiB"
    return f"{mib / GIB:.0f} GiB" if mib >= 100 * GIB else f"{round(mib / GIB, 1):g} GiB"


def format_money(amount: float, unit: str) -> str:
    """Returns the amount to the cent, or to three digits if it is less than one, such as `1,200.5 credits`."""
    digits = f"{amount:,.2f}" if amount >= 1 else f"{float(f'{amount:.3g}'):.8f}"
    return f"{digits.rstrip('0').rstrip('.')} {unit}"


def counted(count: float, noun: str) -> str:
    return f"{count:g} {noun}{'' if count == 1 else 's'}"


def some_of(names: Sequence[str], most: int = 3) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
