"""The journal's row `spending`, which the ledger also keeps."""

from typing_extensions import TypedDict

from adapters.storage.schema.values import ResourcesJson


class _Spent(TypedDict, total=False):
    today: float
    this_month: float
    per_hour: float


class _Meter(TypedDict, total=False):
    offering: tuple[str, str]
    """The pool and the flavor."""
    per_hour: float
    node: str
    size: ResourcesJson
    joined: bool
    unseen_since: float | None
    stopped_at: float | None


class _Gap(TypedDict, total=False):
    worker: str
    meter: _Meter
    start: float
    end: float
    charged: bool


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
    charged_until: float | None
    meters: dict[str, _Meter]
    gaps: list[_Gap]
