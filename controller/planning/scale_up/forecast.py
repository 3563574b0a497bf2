"""How long jobs are expected to run."""

import math
from collections import Counter, defaultdict
from difflib import get_close_matches
from functools import cached_property, lru_cache
from statistics import fmean

from controller.model.cluster import Job
from controller.model.resources import Resources
from controller.model.units import HOUR, MINUTE
from controller.planning.inputs import PlanInput
from controller.state.history import RunTimes
from controller.state.job_kinds import Kind, name_key, size_key

# A kind of job that has never run is taken to need this long, or this share of its time limit.
FIRST_GUESS = 300
LIMIT_SHARE = 0.1
# But a wide batch is taken to be no more than this much work, so that a first wave shows the truth cheaply.
FIRST_WAVE = 4 * HOUR
# No scheduler hands a slot from job to job faster than this. It also bounds the work of playing the queue forward.
SHORTEST = 15
# Comparing names is slow, so one pass does it for the first unknown ones only.
MAX_SEARCHES = 20
# A job that has outlived its forecast is expected to take this many times as long as it has run.
OVERRUN_FACTOR = 3
# Short jobs finish first, so a kind is expected to take at least this many times as long as its running jobs have.
RUNNING_FACTOR = 1.5
LONG_JOB = 30 * MINUTE


class Forecast:
    def __init__(self, inputs: PlanInput) -> None:
        self._now = inputs.now
        self._history = inputs.state.history
        self._rules = inputs.policy.history
        self._names: dict[tuple[str, str], str] = {}
        self._kinds: dict[tuple[str, Resources, str], Kind] = {}
        self._expected: dict[tuple[Kind, float | None], float] = {}
        self._similar: dict[tuple[str, str], RunTimes | None] = {}
        self._elapsed: dict[Kind, list[float]] = defaultdict(list)
        self._jobs = inputs.cluster.jobs
        for job in self._jobs:
            if job.nodes:
                self._elapsed[self._kind(job)].append(self._now - job.started_at)
                self._elapsed[self._kind(job).of_any_size].append(self._now - job.started_at)

    @cached_property
    def all_are_short(self) -> bool:
        """Whether no job has run long here, and none that is here now may: without a history, by its time limit."""
        learnt = (times.mean for times in (*self._history.by_users_size.values(), *self._history.by_size.values()))
        if max((*learnt, *map(max, self._elapsed.values())), default=0) >= LONG_JOB:
            return False
        waiting = {(self._kind(job), job.time_limit or math.inf) for job in self._jobs if not (job.nodes or job.hold)}
        return all(limit < LONG_JOB or self._by_name(kind) for kind, limit in waiting)

    @cached_property
    def _batches(self) -> Counter[tuple[str, str]]:
        tasks = Counter[tuple[str, str]]()
        for job in self._jobs:
            tasks[job.user, self._name(job)] += job.copies
        return tasks

    def run_time(self, job: Job) -> float:
        alike = self._kind(job), job.time_limit
        expected = self._expected.get(alike)
        if expected is None:
            expected = self._expected[alike] = self._expect(*alike)
        return expected

    def knows(self, job: Job) -> bool:
        """Whether like jobs have finished, so that the forecast is no mere guess."""
        return self._learnt(self._kind(job)) is not None

    def end_of(self, job: Job) -> float:
        elapsed = self._now - job.started_at
        expected = self._learnt(self._kind(job)) or _guess(job.time_limit, 1)
        total = expected if elapsed < expected else OVERRUN_FACTOR * elapsed
        return max(self._now + SHORTEST, job.started_at + min(total, job.time_limit or total))

    def _name(self, job: Job) -> str:
        name = self._names.get((job.name, job.comment))
        if name is None:
            name = self._names[job.name, job.comment] = name_key(job.name, job.comment, self._rules)
        return name

    def _kind(self, job: Job) -> Kind:
        traits = job.user, job.needs[0].size, self._name(job)
        kind = self._kinds.get(traits)
        if kind is None:
            kind = self._kinds[traits] = Kind(job.user, size_key(job.needs[0].size), traits[2])
        return kind

    def _expect(self, kind: Kind, time_limit: float | None) -> float:
        expected = self._learnt(kind) or _guess(time_limit, self._batches[kind.user, kind.name])
        if running := self._elapsed.get(kind if kind.key in self._history.by_kind else kind.of_any_size):
            expected = max(expected, RUNNING_FACTOR * fmean(running))
        return max(SHORTEST, min(expected, time_limit or expected))

    def _learnt(self, kind: Kind) -> float | None:
        """Returns the mean of the most alike jobs that have run. Those of other users say nothing."""
        history = self._history
        known = self._by_name(kind)
        if known is None and self._rules.match_by_size:
            known = history.by_users_size.get(kind.of_any_name.key) or history.by_size.get(kind.size)
        return known.mean if known else None

    def _by_name(self, kind: Kind) -> RunTimes | None:
        history = self._history
        known = history.by_kind.get(kind.key) or history.by_users_name.get(kind.of_any_size.key)
        return known or history.by_name.get(kind.name) or self._with_a_similar_name(kind.user, kind.name)

    def _with_a_similar_name(self, user: str, name: str) -> RunTimes | None:
        if name and (user, name) not in self._similar and len(self._similar) < MAX_SEARCHES:
            known = {**self._history.by_name, **self._users_names.get(user, {})}
            self._similar[user, name] = known.get(_most_similar(name, tuple(known), self._rules.similarity))
        return self._similar.get((user, name))

    @cached_property
    def _users_names(self) -> dict[str, dict[str, RunTimes]]:
        names: dict[str, dict[str, RunTimes]] = defaultdict(dict)
        for key, times in self._history.by_users_name.items():
            user, _, name = Kind.from_key(key)
            names[user][name] = times
        return names


def _guess(time_limit: float | None, batch: int) -> float:
    alone = max(FIRST_GUESS, LIMIT_SHARE * (time_limit or 0))
    return min(alone, alone / FIRST_GUESS * FIRST_WAVE / max(1, batch))


@lru_cache(maxsize=256)
def _most_similar(key: str, known: tuple[str, ...], similarity: float) -> str:
    return next(iter(get_close_matches(key, known, n=1, cutoff=similarity)), "")
