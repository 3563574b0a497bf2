"""The running totals that budgets and limits go by, and what it takes to carry them on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from controller.model.pools import OfferingId
from controller.model.resources import NOTHING, Resources
from controller.state.charges import Charge, Rate
from controller.state.timers import Timestamp

_NOT_STORED = {"exclude": True}


@dataclass(frozen=True, slots=True)
class Spent:
    """What the jobs of one user or account have cost."""

    today: float = 0
    this_month: float = 0
    per_hour: float = 0
    """Their share of the workers' prices as of this pass. It is 0 while the scheduler cannot be read."""


@dataclass(frozen=True, slots=True)
class Meter:
    """All that it takes to charge for one worker. It needs no record, so that it outlasts a lost journal."""

    offering: OfferingId
    per_hour: float
    node: str = ""
    size: Resources = NOTHING
    joined: bool = False
    unseen_since: Timestamp | None = None
    """Since when it is not known what the worker does."""
    stopped_at: Timestamp | None = None
    """When the worker was found to have ended. A listing may yet show it again."""


@dataclass(frozen=True, slots=True)
class Gap:
    """A time in which one worker was not seen. It is charged to nobody until the accounting tells what ran."""

    worker: str
    meter: Meter
    start: Timestamp
    end: Timestamp
    charged: bool = True
    """False for the time before a worker of unknown age was first listed. Only a job can prove that it was there."""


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
    charged_until: Timestamp | None = None
    """None as stored by a release that had no meters."""
    meters: Mapping[str, Meter] = field(default_factory=dict)
    gaps: tuple[Gap, ...] = ()
    rates: Sequence[Rate] = field(default=(), compare=False, metadata=_NOT_STORED)
    """How `per_hour` is split."""
    known_rates: Mapping[str, tuple[object, list[Rate]]] = field(
        default_factory=dict, compare=False, metadata=_NOT_STORED
    )
    """Each worker's rates, after all that they depend on. Few change from one pass to the next."""
    charges: Sequence[Charge] = field(default=(), compare=False, metadata=_NOT_STORED)
    """What the last pass added to the totals, dated by the calendar of `day`."""
