"""The journal's row `spending`."""

from typing_extensions import TypedDict


class _Spent(TypedDict, total=False):
    today: float
    this_month: float
    per_hour: float


class SpendingJson(TypedDict, total=False):
    day: str
    today: float
    this_month: float
    per_hour: float
    warm_credit: float
    jumped_by: float
    jumped_at: float | None
    unlisted_since: float | None
    users: dict[str, _Spent]
    accounts: dict[str, _Spent]
