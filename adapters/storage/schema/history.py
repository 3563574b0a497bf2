"""The journal's row `history`."""

from typing_extensions import TypedDict


class _RunTimes(TypedDict, total=False):
    count: int
    mean: float
    last_seen: float
    histogram: list[tuple[int, int]]
    """Rounded run times in seconds, each with its number of runs."""


class HistoryJson(TypedDict, total=False):
    by_name: dict[str, _RunTimes]
    by_size: dict[str, _RunTimes]
    accounted_until: float | None
    by_kind: dict[str, _RunTimes]
    """By the user, the size and the name, each on a line of its own. In the next two, one of these lines is empty."""
    by_users_name: dict[str, _RunTimes]
    by_users_size: dict[str, _RunTimes]
