"""The run times that have been learnt from finished jobs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from controller.model.cluster import FinishedJob
from controller.policy import HistoryRules
from controller.state.histogram import Histogram, with_run
from controller.state.job_kinds import Kind

MAX_KINDS = 2000


@dataclass(frozen=True, slots=True)
class RunTimes:
    count: int
    mean: float
    """The mean run time in seconds, with recent runs weighing more."""
    last_seen: float
    histogram: Histogram = ()
    """How the run times were spread. Each run counts only under its exact kind, so that the journal stays small."""


@dataclass(frozen=True, slots=True)
class History:
    by_name: Mapping[str, RunTimes] = field(default_factory=dict)
    """What release 1.0 or de.NBI's script learnt for all users together, as is `by_size`. It is only a fallback."""
    by_size: Mapping[str, RunTimes] = field(default_factory=dict)
    accounted_until: float | None = None
    """The end of the last job that was learnt. None before the first."""
    by_kind: Mapping[str, RunTimes] = field(default_factory=dict)
    """The run times of each user's jobs of one name and size, by `Kind.key`, as are the next two."""
    by_users_name: Mapping[str, RunTimes] = field(default_factory=dict)
    by_users_size: Mapping[str, RunTimes] = field(default_factory=dict)


def learn_run_times(history: History, finished: Sequence[FinishedJob], rules: HistoryRules) -> History:
    """Learns from the jobs that completed. One that failed or was cancelled may have ended at any point of its work."""
    completed = sorted((job for job in finished if job.completed), key=lambda job: job.ended_at)
    if not completed:
        return history
    by_kind, by_name, by_size = dict(history.by_kind), dict(history.by_users_name), dict(history.by_users_size)
    for job in completed:
        kind = Kind.of(job, rules)
        named = [(by_kind, kind.key), (by_name, kind.of_any_size.key)] if kind.name else []
        for learnt, key in (*named, (by_size, kind.of_any_name.key)):
            learnt[key] = _with_run(learnt.get(key), job, rules.smoothing, is_exact=key == kind.key)
    return replace(
        history,
        accounted_until=max(history.accounted_until or 0, completed[-1].ended_at),
        by_kind=_newest(by_kind),
        by_users_name=_newest(by_name),
        by_users_size=_newest(by_size),
    )


def _with_run(known: RunTimes | None, job: FinishedJob, smoothing: float, *, is_exact: bool) -> RunTimes:
    seconds = max(1, job.ended_at - job.started_at)
    known = known or RunTimes(0, seconds, job.ended_at)
    weight = max(smoothing, 1 / (known.count + 1))
    histogram = with_run(known.histogram, seconds) if is_exact else known.histogram
    return RunTimes(known.count + 1, known.mean + weight * (seconds - known.mean), job.ended_at, histogram)


def _newest(kinds: dict[str, RunTimes]) -> dict[str, RunTimes]:
    if len(kinds) <= MAX_KINDS:
        return kinds
    return dict(sorted(kinds.items(), key=lambda kind: kind[1].last_seen)[-MAX_KINDS:])
