"""Turns the controller's passes into the samples of a timeline."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from adapters.telemetry.load import budgets_at, load_in
from adapters.telemetry.timeline import Load, Mark, MarkKind, Sample, merged
from controller.model.phase import Phase
from controller.model.units import MINUTE
from controller.ports import Heartbeat, Publication
from controller.state.worker_record import WorkerRecord

LONGEST_SILENCE = 5 * MINUTE
"""The longest time between heartbeats that is sampled. A longer one means a suspended machine or a clock jump."""


class Recorder:
    """A `Publisher` that passes a sample to `store` about every `step` seconds.

    Each pass is weighted by how long its load lasted, so totals do not depend on the step.
    """

    def __init__(
        self, store: Callable[[Sample], None], *, step: float = MINUTE, longest_silence: float = LONGEST_SILENCE
    ) -> None:
        self._store = store
        self._step, self._longest_silence = step, longest_silence
        self._latest: Publication | None = None
        self._load = Load()
        self._at = 0.0
        self._parts: list[Sample] = []
        self._running: set[str] | None = None

    def publish(self, publication: Publication) -> None:
        now = publication.at
        self._advance(now)
        marks = tuple(_marks(self._latest, publication)) if self._latest else ()
        self._latest, self._load = publication, load_in(publication)
        self._parts.append(Sample(now, now, self._load, self._waits(publication), marks))

    def beat(self, heartbeat: Heartbeat) -> None:
        self._advance(heartbeat.at)

    def flush(self) -> None:
        """Store the current sample, even if it is short. Call this when the controller has ended."""
        parts, self._parts = self._parts, []
        if parts:
            self._store(merged(parts))

    def _advance(self, now: float) -> None:
        since, self._at = self._at, now
        if self._latest is None or not 0 <= now - since <= self._longest_silence:
            self.flush()
            return
        self._parts.append(Sample(since, now, replace(self._load, budgets=budgets_at(now, self._latest))))
        if now - self._parts[0].start >= self._step:
            self.flush()

    def _waits(self, publication: Publication) -> Counter[int]:
        """Count the jobs started since the last pass, by wait. The first pass counts none, to avoid counting twice."""
        cluster = publication.snapshot.cluster
        if cluster.read_at is None:
            return Counter()
        running = {job.id: job for job in cluster.view.jobs if job.nodes}
        started = () if self._running is None else running.keys() - self._running
        self._running = set(running)
        waits = (max(0, running[job].started_at - running[job].submitted_at) for job in started)
        return Counter(round(float(f"{wait:.2g}")) for wait in waits)


def _marks(before: Publication, now: Publication) -> Iterator[Mark]:
    def present(publication: Publication) -> dict[str, WorkerRecord]:
        return {name: worker for name, worker in publication.state.workers.items() if worker.phase is not Phase.GONE}

    old, new = present(before), present(now)
    changes = Counter((MarkKind.LAUNCHED, worker.offering) for name, worker in new.items() if name not in old)
    changes.update((MarkKind.DELETED, worker.offering) for name, worker in old.items() if name not in new)
    for (what, offering), count in changes.items():
        yield Mark(now.at, what, now.snapshot.name_of(offering), count)
    for name, worker in new.items():
        if worker.health.fault and not (worker.reclaimed or (name in old and old[name].health.fault)):
            yield Mark(now.at, MarkKind.FAILED, f"{name}: {worker.health.fault}")
    known = {(problem.trouble, problem.subject) for problem in before.plan.problems}
    for problem in now.plan.problems:
        if (problem.trouble, problem.subject) not in known:
            yield Mark(now.at, MarkKind.PROBLEM, problem.detail)
    if now.plan.fleet_status is not before.plan.fleet_status:
        yield Mark(now.at, MarkKind.FLEET_STATUS, now.plan.fleet_status.value)
