"""Times of the week that have their own `min_workers` or `spare_workers`."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Literal, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BeforeValidator, NonNegativeInt

from controller.model.section import Section

Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
WEEK: tuple[Weekday, ...] = get_args(Weekday)
_HOURS = re.compile(r"([01]?[0-9]|2[0-3]):([0-5][0-9]) *- *([01]?[0-9]|2[0-3]|24(?=:00)):([0-5][0-9])")


def _minutes(hours: str) -> tuple[int, int]:
    match = _HOURS.fullmatch(hours)
    if not match:
        raise ValueError("write the hours as in 08:00-18:00")
    first_hour, first_minute, last_hour, last_minute = map(int, match.groups())
    return first_hour * 60 + first_minute, last_hour * 60 + last_minute


def _checked_hours(hours: str) -> str:
    _minutes(hours)
    return hours


def _checked_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, OSError):
        raise ValueError(f"there is no time zone {name!r}; write one such as Europe/Berlin") from None
    return name


Timezone = Annotated[str, AfterValidator(_checked_zone)]


class Period(Section):
    days: tuple[Annotated[Weekday, BeforeValidator(lambda day: str(day).strip().lower()[:3])], ...] = WEEK
    """The days on which it begins."""
    hours: Annotated[str, AfterValidator(_checked_hours)] = "00:00-24:00"
    """It may run past midnight, as in `22:00-06:00`."""
    min_workers: NonNegativeInt | None = None
    """Replaces `policy.min_workers`."""
    spare_workers: NonNegativeInt | None = None
    """Replaces `policy.spare_workers`."""

    def covers(self, moment: datetime) -> bool:
        begin, end = _minutes(self.hours)
        minute = moment.hour * 60 + moment.minute
        today, yesterday = WEEK[moment.weekday()], WEEK[moment.weekday() - 1]
        if begin < end:
            return today in self.days and begin <= minute < end
        return (today in self.days and minute >= begin) or (yesterday in self.days and minute < end)


def next_change(periods: Iterable[Period], moment: datetime) -> float:
    """Returns the next time at which a period may begin or end. At any half hour, the local clock may be changed."""
    now, minute = moment.timestamp(), moment.hour * 60 + moment.minute
    ahead = ((edge - minute - 1) % (24 * 60) + 1 for period in periods for edge in _minutes(period.hours))
    return min((now // 60 + min(ahead)) * 60, (now // 1800 + 1) * 1800)


def local_time(now: float, zone: str) -> datetime:
    return datetime.fromtimestamp(now, ZoneInfo(zone))
