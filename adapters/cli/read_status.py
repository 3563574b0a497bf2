"""Reads the status that the controller publishes, or plans afresh if no controller is running."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from adapters._shared.errors import Failure
from adapters._shared.output import note
from adapters.cli.edited_settings import difference_from_file
from adapters.cli.own_jobs import without_remedies
from adapters.settings.loading import load_settings, load_state_dir
from adapters.storage.administrators import may_administer
from adapters.storage.heartbeat import StoredHeartbeat, read_heartbeat, untold_problems
from adapters.storage.privacy import without_names
from adapters.storage.published_status import PublishedStatus
from adapters.storage.publisher import read_published_status
from adapters.storage.status_file import StatusFile
from controller.model.errors import PortError
from controller.model.problems import Problem
from controller.model.status import FleetStatus
from controller.model.units import format_duration
from controller.ports import Publication


@dataclass(frozen=True)
class StatusReading:
    published: PublishedStatus
    """The last published status, with `at` 0 if there has been none."""
    heartbeat: StoredHeartbeat | None
    now: float
    planned_status: FleetStatus
    """The fleet status as the controller last published it, which a request has not changed yet."""
    gives_remedies: bool = True

    def for_ordinary_user(self) -> "StatusReading":
        return replace(self, published=without_remedies(self.published), gives_remedies=False)

    @property
    def running(self) -> bool:
        return self.heartbeat is not None and self.heartbeat.alive(self.now)

    @property
    def knows_jobs(self) -> bool:
        return self.heartbeat is None or self.heartbeat.cluster_read_at is not None

    @property
    def controller(self) -> str:
        if self.heartbeat and self.running:
            pools = self.heartbeat.pools_read_at
            clouds = pools if len(pools) > 1 else {"cloud": self.heartbeat.cloud_read_at}
            reads = [("scheduler", self.heartbeat.cluster_read_at), *clouds.items()]
            ages = [f"{name} read {self._ago(at)}" if at else f"{name} not read yet" for name, at in reads]
            return f"running; {', '.join(ages)}"
        state = f"last heard of {self._ago(self.heartbeat.at)}" if self.heartbeat else "not running"
        if not self.published.at:
            return f"{state}; start it with `fleetkeeper run`" if self.gives_remedies else state
        return f"{state}; what follows was planned {self._ago(self.published.at)}"

    def _ago(self, at: float) -> str:
        return f"{format_duration(self.now - at)} ago"


def read_status(folder: Path) -> StatusReading:
    """Read the published files. The fleet status comes from the status file, where a request shows first."""
    heartbeat, now = read_heartbeat(folder), time.time()
    published = read_published_status(folder) or PublishedStatus(0, FleetStatus.RUNNING)
    told = _in_full(heartbeat.problems, published.problems) if heartbeat else published.problems
    problems = untold_problems(folder, heartbeat, now) + told
    try:
        state = StatusFile(folder).read()
    except PortError as error:
        state = None
        if all(problem.detail != error.detail for problem in problems):
            problems += (error.problem("status file"),)
    problems += tuple(filter(None, [difference_from_file(folder)]))
    shown = replace(published, problems=problems)
    shown = replace(shown, fleet_status=state.status, stop_note=state.note) if state else shown
    return StatusReading(shown, heartbeat, now, published.fleet_status)


def _in_full(told: Iterable[Problem], published: Iterable[Problem]) -> tuple[Problem, ...]:
    """Where jobs are private, the heartbeat has some problems in general words. Put their own words back."""
    originals: dict[Problem, list[Problem]] = {}
    for problem in published:
        originals.setdefault(without_names(problem), []).append(problem)
    return tuple(original for problem in told for original in originals.get(problem, [problem]))


def current_status(config: Path | None) -> PublishedStatus:
    published, _ = latest_plan(config)
    return published if may_administer(load_state_dir(config)) else without_remedies(published)


def latest_plan(config: Path | None) -> tuple[PublishedStatus, Publication | None]:
    """Return the running controller's status, or else a fresh plan's. If that fails, return the last one published."""
    reading = read_status(load_state_dir(config))
    if reading.running and reading.published.at:
        return reading.published, None
    import anyio

    from adapters.service.runner import read_once

    try:
        seen = anyio.run(read_once, load_settings(config))
    except (Failure, PortError) as error:
        if not reading.published.at:
            raise
        age = format_duration(reading.now - reading.published.at)
        note(f"No controller is running, and this is from {age} ago. {error.detail}")
        return reading.published, None
    return PublishedStatus.of(seen), seen
