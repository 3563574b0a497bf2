"""How long jobs are expected to run."""

from collections import Counter, defaultdict
from difflib import get_close_matches
from functools import cached_property, lru_cache
from statistics import fmean

from controller.model.cluster import Job
from controller.model.resources import Resources
from controller.model.units import HOUR
from controller.planning.inputs import PlanInput
from controller.state.job_kinds import name_key, size_key

# A kind of job that has never run is taken to need this long, or this share of its time limit.
FIRST_GUESS = 300
LIMIT_SHARE = 0.1
# But a wide batch is taken to be no more than this much work, so that a first wave shows the truth cheaply.
FIRST_WAVE = 4 * HOUR
SHORTEST_GUESS = 20
# No scheduler hands a slot from job to job faster than this.
SHORTEST = 15
# Comparing names is slow, so one pass does it for the first unknown ones only.
MAX_SEARCHES = 20
# A job that has outlived its forecast is expected to take this many times as long as it has run.
OVERRUN_FACTOR = 3
# Short jobs finish first, so a kind is expected to take at least this many times as long as its running jobs have.
RUNNING_FACTOR = 1.5


class Forecast:
    def __init__(self, inputs: PlanInput) -> None:
        self._now = inputs.now
        self._history = inputs.state.history
        self._rules = inputs.policy.history
        self._keys: dict[tuple[str, str], str] = {}
        self._expected: dict[tuple[str, Resources, float | None], float] = {}
        self._similar: dict[str, str] = {}
        self._elapsed: dict[str, list[float]] = defaultdict(list)
        self._jobs = inputs.cluster.jobs
        for job in self._jobs:
            if job.nodes:
                self._elapsed[self._key(job)].append(self._now - job.started_at)

    @cached_property
    def longest(self) -> float:
        """The longest run time among the cluster's sizes of job, learnt or running now."""
        learnt = (times.mean for times in self._history.by_size.values())
        return max((*learnt, *map(max, self._elapsed.values())), default=0)

    @cached_property
    def _batches(self) -> Counter[str]:
        tasks = Counter[str]()
        for job in self._jobs:
            tasks[self._key(job)] += job.copies
        return tasks

    def run_time(self, job: Job) -> float:
        kind = self._key(job), job.needs[0].size, job.time_limit
        expected = self._expected.get(kind)
        if expected is None:
            expected = self._expected[kind] = self._expect(*kind)
        return expected

    def end_of(self, job: Job) -> float:
        elapsed = self._now - job.started_at
        expected = self._learnt(self._key(job), job.needs[0].size) or _guess(job.time_limit, 1)
        total = expected if elapsed < expected else OVERRUN_FACTOR * elapsed
        return max(self._now + SHORTEST, job.started_at + min(total, job.time_limit or total))

    def _key(self, job: Job) -> str:
        key = self._keys.get((job.name, job.comment))
        if key is None:
            key = self._keys[job.name, job.comment] = name_key(job.name, job.comment, self._rules)
        return key

    def _expect(self, key: str, size: Resources, time_limit: float | None) -> float:
        expected = self._learnt(key, size) or _guess(time_limit, self._batches[key])
        if running := self._elapsed.get(key):
            expected = max(expected, RUNNING_FACTOR * fmean(running))
        return max(SHORTEST, min(expected, time_limit or expected))

    def _learnt(self, key: str, size: Resources) -> float | None:
        by_name = self._history.by_name
        known = by_name.get(key)
        if known is None and key:
            if key not in self._similar and len(self._similar) < MAX_SEARCHES:
                self._similar[key] = _most_similar(key, tuple(by_name), self._rules.similarity)
            known = by_name.get(self._similar.get(key, ""))
        if known is None and self._rules.match_by_size:
            known = self._history.by_size.get(size_key(size))
        return known.mean if known else None


def _guess(time_limit: float | None, batch: int) -> float:
    alone = max(FIRST_GUESS, LIMIT_SHARE * (time_limit or 0))
    return min(alone, max(SHORTEST_GUESS, alone / FIRST_GUESS * FIRST_WAVE / max(1, batch)))


@lru_cache(maxsize=256)
def _most_similar(key: str, known: tuple[str, ...], similarity: float) -> str:
    return next(iter(get_close_matches(key, known, n=1, cutoff=similarity)), "")
