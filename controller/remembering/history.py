"""Learns run times from finished jobs."""

from collections.abc import Sequence

from controller.kinds import name_key, size_key
from controller.model.cluster import FinishedJob
from controller.model.history import History, RunTimes
from controller.policy import HistoryRules

MAX_KINDS = 2000


def learn(history: History, finished: Sequence[FinishedJob], rules: HistoryRules) -> History:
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
