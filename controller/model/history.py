"""What has been learnt from finished jobs."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class RunTimes:
    count: int
    mean: float
    """In seconds, with recent runs weighing more."""
    last_seen: float


@dataclass(frozen=True, slots=True)
class History:
    by_name: Mapping[str, RunTimes] = field(default_factory=dict)
    """By cleaned name or comment."""
    by_size: Mapping[str, RunTimes] = field(default_factory=dict)
    accounted_until: float | None = None
    """The end of the last job that was learnt. None before the first."""
