"""The running totals that budgets and limits go by."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from controller.state.timers import Timestamp


@dataclass(frozen=True, slots=True)
class Spent:
    """What the jobs of one user or account have cost."""

    today: float = 0
    this_month: float = 0
    per_hour: float = 0
    """Their share of the workers' prices since the last pass."""


@dataclass(frozen=True, slots=True)
class Spending:
    day: str = ""
    today: float = 0
    this_month: float = 0
    per_hour: float = 0
    """What the workers have cost an hour since the last pass."""
    warm_credit: float = 0
    """What may still be spent on keeping idle workers warm."""
    jumped_by: float = 0
    """How far the clock has jumped, as long as the calendar of `day` has not followed it."""
    jumped_at: Timestamp | None = None
    unlisted_since: Timestamp | None = None
    """The last pass that had a listing of every pool, unless that is the latest."""
    users: Mapping[str, Spent] = field(default_factory=dict)
    accounts: Mapping[str, Spent] = field(default_factory=dict)
