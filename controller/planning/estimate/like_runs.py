"""Finds the runs that say most about a job."""

from collections import defaultdict

from controller.model.cluster import Job
from controller.planning.estimate.basis import Likeness, LikeRuns
from controller.planning.inputs import PlanInput
from controller.state.histogram import histogram_of
from controller.state.history import RunTimes
from controller.state.job_kinds import Kind

# A mean tells the order of magnitude and no more, so it counts as at most this many runs.
MEAN_AS_RUNS = 3


class RunsByKind:
    def __init__(self, inputs: PlanInput) -> None:
        self._history, self._rules = inputs.state.history, inputs.policy.history
        self._completed = defaultdict[tuple[Likeness, Kind], list[tuple[int, int]]](list)
        for key, times in (*self._history.by_kind.items(), *self._history.by_users_size.items()):
            for group in self._groups(Kind.from_key(key)):
                self._completed[group] += times.histogram
        self._running = defaultdict[Kind, list[tuple[float, int]]](list)
        for job in inputs.cluster.jobs:
            if job.nodes and job.started_at:
                self._running[self.kind_of(job)].append((inputs.now - job.started_at, 1))

    def kind_of(self, job: Job) -> Kind:
        return Kind.of(job, self._rules)

    def like(self, kind: Kind) -> LikeRuns:
        running = histogram_of(self._running.get(kind, ()))
        for likeness, group in self._groups(kind):
            if completed := self._completed.get((likeness, group)):
                return LikeRuns(likeness, histogram_of(completed), running)
            if known := self._without_histogram(likeness, group):
                as_runs = histogram_of([(known.mean, min(known.count, MEAN_AS_RUNS))])
                return LikeRuns(Likeness.MEAN_ONLY, as_runs, running)
        return LikeRuns(running=running)

    def _groups(self, kind: Kind) -> list[tuple[Likeness, Kind]]:
        by_name = [(Likeness.NAME, kind.of_any_size)] if kind.name else []
        by_size = [(Likeness.SIZE, kind.of_any_name)] if self._rules.match_by_size else []
        return [(Likeness.KIND, kind), *by_name, *by_size]

    def _without_histogram(self, likeness: Likeness, group: Kind) -> RunTimes | None:
        history = self._history
        match likeness:
            case Likeness.KIND:
                return history.by_kind.get(group.key)
            case Likeness.NAME:
                return history.by_users_name.get(group.key) or history.by_name.get(group.name)
            case _:
                return history.by_users_size.get(group.key) or history.by_size.get(group.size)
