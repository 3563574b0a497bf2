"""The run times that have been learnt from finished jobs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from controller.model.cluster import FinishedJob
from controller.policy import HistoryRules
from controller.state.job_kinds import name_key, size_key

MAX_KINDS = 2000


@dataclass(frozen=True, slots=True)
class RunTimes:
    count: int
    mean: float
    """The mean run time in seconds, with recent runs weighing more."""
    last_seen: float


@dataclass(frozen=True, slots=True)
class History:
    by_name: Mapping[str, RunTimes] = field(default_factory=dict)
    """The run times by `job_kinds.name_key`, as those in `by_size` are by `size_key`."""
    by_size: Mapping[str, RunTimes] = field(default_factory=dict)
    accounted_until: float | None = None
    """The end of the last job that was learnt. None before the first."""


def learn_run_times(history: History, finished: Sequence[FinishedJob], rules: HistoryRules) -> History:
    if not finished:
        return history
    by_name, by_size = dict(history.by_name), dict(history.by_size)
    for job in sorted(finished, key=lambda job: job.ended_at):
        for kinds, key in ((by_name, name_key(job.name, job.comment, rules)), (by_size, size_key(job.size))):
            if key:
                kinds[key] = _with_run(kinds.get(key), job, rules.smoothing)
    accounted_until = max(history.accounted_until or 0, *(job.ended_at for job in finished))
    return History(_newest(by_name), _newest(by_size), accounted_until)


def _with_run(known: RunTimes | None, job: FinishedJob, smoothing: float) -> RunTimes:
    seconds = max(1, job.ended_at - job.started_at)
    if known is None:
        return RunTimes(1, seconds, job.ended_at)
    weight = max(smoothing, 1 / (known.count + 1))
    return RunTimes(known.count + 1, known.mean + weight * (seconds - known.mean), job.ended_at)


def _newest(kinds: dict[str, RunTimes]) -> dict[str, RunTimes]:
    if len(kinds) <= MAX_KINDS:
        return kinds
    return dict(sorted(kinds.items(), key=lambda kind: kind[1].last_seen)[-MAX_KINDS:])
