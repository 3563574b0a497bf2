"""What is known of the fleet, from the controller where one runs."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

from adapters.cli.errors import Failure
from adapters.cli.output import note
from adapters.cli.settings.loading import load_settings, load_state_dir
from adapters.storage.bulletin import Bulletin
from adapters.storage.publisher import read_bulletin
from adapters.storage.pulse import Pulse, read_pulse
from adapters.storage.status_file import StatusFile
from controller.errors import PortError
from controller.model.status import FleetStatus
from controller.units import format_duration


@dataclass(frozen=True)
class Sight:
    bulletin: Bulletin
    """Its `at` is 0 if nothing was ever published."""
    pulse: Pulse | None
    now: float

    @property
    def running(self) -> bool:
        return self.pulse is not None and self.pulse.alive(self.now)

    @property
    def controller(self) -> str:
        if self.pulse and self.running:
            ages = [
                f"{name} read {self._ago(at)}" if at else f"{name} not read yet"
                for name, at in (("scheduler", self.pulse.cluster_read_at), ("cloud", self.pulse.cloud_read_at))
            ]
            return f"running; {', '.join(ages)}"
        state = f"last heard of {self._ago(self.pulse.at)}" if self.pulse else "not running"
        if not self.bulletin.at:
            return f"{state}; start it with `fleetkeeper run`"
        return f"{state}; what follows was planned {self._ago(self.bulletin.at)}"

    def _ago(self, at: float) -> str:
        return f"{format_duration(self.now - at)} ago"


def published(folder: Path) -> Sight:
    """The status file has the last word on the fleet status, since a request shows there first."""
    pulse = read_pulse(folder)
    bulletin = read_bulletin(folder) or Bulletin(0, FleetStatus.RUNNING)
    problems = pulse.problems if pulse else bulletin.problems
    try:
        state = StatusFile(folder).read()
    except PortError as error:
        state = None
        if all(problem.detail != error.detail for problem in problems):
            problems += (error.problem("status file"),)
    status = state.status if state else bulletin.fleet_status
    return Sight(replace(bulletin, fleet_status=status, problems=problems), pulse, time.time())


def latest(config: Path | None) -> Bulletin:
    """With no controller it reads afresh, or, for a user who cannot, gives what was last published."""
    sight = published(load_state_dir(config))
    if sight.running and sight.bulletin.at:
        return sight.bulletin
    try:
        return _read_afresh(config)
    except (Failure, PortError) as error:
        if not sight.bulletin.at:
            raise
        age = format_duration(sight.now - sight.bulletin.at)
        note(f"No controller is running, and this is from {age} ago. {error.detail}")
        return sight.bulletin


def _read_afresh(config: Path | None) -> Bulletin:
    import anyio

    from adapters.cli.running import read_once

    publication = anyio.run(read_once, load_settings(config))
    if problem := publication.snapshot.read_problem:
        raise Failure(problem.detail, problem.remedy)
    return Bulletin.of(publication)
