"""Notes which limits, budgets and quotas keep jobs waiting in a replay, by the reasons in the controller's plans."""

from collections import defaultdict
from dataclasses import dataclass

from adapters.simulation.virtual_time import elapsed
from controller.model.reasons import JobReason
from controller.ports import Heartbeat, Publication

_REASONS = frozenset({JobReason.LIMIT, JobReason.BUDGET, JobReason.SPENDING_LIMIT, JobReason.QUOTA})

_Cause = tuple[JobReason, str]


@dataclass(frozen=True)
class LimitMet:
    reason: JobReason
    setting: str
    """The limit's key. Empty if it is no setting, as with a quota."""
    jobs: frozenset[str]
    seconds: float
    """For how long it held back at least one job."""


class LimitWatch:
    """Implements the Publisher port."""

    def __init__(self) -> None:
        self._jobs = defaultdict[_Cause, set[str]](set)
        self._seconds = defaultdict[_Cause, float](float)
        self._holding: set[_Cause] = set()
        self._since = 0.0

    def publish(self, publication: Publication) -> None:
        now = elapsed()
        for cause in self._holding:
            self._seconds[cause] += now - self._since
        self._holding, self._since = set(), now
        for verdict in publication.plan.jobs:
            if verdict.reason in _REASONS:
                self._holding.add(cause := (verdict.reason, verdict.setting))
                self._jobs[cause].update(verdict.jobs)

    def beat(self, heartbeat: Heartbeat) -> None:
        pass

    def limits_met(self) -> tuple[LimitMet, ...]:
        """Returns the longest first. A reason that was gone within the same instant has delayed no job."""
        lasting = sorted((-seconds, cause) for cause, seconds in self._seconds.items() if seconds)
        return tuple(LimitMet(*cause, frozenset(self._jobs[cause]), self._seconds[cause]) for _, cause in lasting)
