"""Replays one workload under one policy, shows the progress, and writes the events and the report."""

import json
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from adapters._shared.errors import Failure
from adapters._shared.output import note
from adapters.service.prices import offerings_of
from adapters.simulation.replay import Outcome, replay
from adapters.simulation.workload import Site, WorkloadJob
from adapters.telemetry.recorder import Recorder
from adapters.telemetry.report import write_report
from adapters.telemetry.timeline import Sample, Timeline
from controller.model.pools import OfferingId
from controller.policy import Policy, Rules
from controller.runtime.controller import HEARTBEAT_EVERY

_SAMPLES = 2000
"""The samples for a report: about one for each pixel of a chart's width."""
_MIN_SAMPLE_SECONDS = 15


@dataclass(frozen=True)
class ReplayRun:
    rules: Rules
    outcome: Outcome
    samples: Sequence[Sample]

    @property
    def mode(self) -> str:
        return self.rules.policy.mode

    def write_events(self, path: Path) -> None:
        try:
            with path.open("w") as file:
                file.writelines(f"{json.dumps(event, separators=(',', ':'))}\n" for event in self.outcome.events)
        except OSError as error:
            raise Failure(f"Cannot write {path}: {error.strerror}.", "Choose another file.") from None

    def write_report(self, path: Path, title: str, currency: str) -> None:
        timeline = Timeline(f"{title}, simulated in mode {self.mode}", self.samples, currency)
        write_report(timeline, path, timezone=self.rules.policy.timezone)


def replay_run(jobs: Sequence[WorkloadJob], site: Site, rules: Rules, *, sampled: bool) -> ReplayRun:
    site = _with_prices(site, rules.policy)
    samples: list[Sample] = []
    span = max(job.submit_s + job.runtime_s for job in jobs)
    step = max(_MIN_SAMPLE_SECONDS, span / _SAMPLES)
    recorder = Recorder(samples.append, step=step, longest_silence=math.inf)
    publishers, beat = [recorder] if sampled else [], max(HEARTBEAT_EVERY, step / 2)
    with _progress(rules.policy.mode, len(jobs)) as progress:
        outcome = replay(jobs, site, rules, publishers=publishers, heartbeat_every=beat, progress=progress)
    recorder.flush()
    return ReplayRun(rules, outcome, samples)


def _with_prices(site: Site, policy: Policy) -> Site:
    """Return the site with the policy's prices in place of the flavors' own."""
    prices = {offering.id: offering.price for offering in offerings_of(site.flavors_by_pool, policy)}
    pools = {
        name: replace(pool, flavors=[replace(each, price=prices[OfferingId(name, each.name)]) for each in pool.flavors])
        for name, pool in site.all_pools.items()
    }
    return replace(site, pools=pools)


@contextmanager
def _progress(mode: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a callback that shows the count of finished jobs: as a bar in a terminal, else as a line every 10 s."""
    console = Console(stderr=True)
    if not console.is_interactive:
        yield _at_most_every(10, lambda done: note(f"{mode}: {done:,} of {total:,} jobs have finished."))
        return
    columns = TextColumn(mode), BarColumn(), MofNCompleteColumn(), TextColumn("jobs"), TimeElapsedColumn()
    with Progress(*columns, console=console, auto_refresh=False, transient=True) as bar:
        task = bar.add_task(mode, total=total)
        yield _at_most_every(0.1, lambda done: bar.update(task, completed=done, refresh=True))


def _at_most_every(seconds: float, report: Callable[[int], None]) -> Callable[[int], None]:
    reported_at = time.monotonic()

    def throttled(done: int) -> None:
        nonlocal reported_at
        if (now := time.monotonic()) >= reported_at + seconds:
            reported_at = now
            report(done)

    return throttled
