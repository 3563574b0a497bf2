"""What a simulation is given: the jobs, and the cloud that they run in."""

from collections.abc import Sequence
from dataclasses import dataclass

from adapters.simulation.virtual_time import EPOCH
from controller.model.cloud import Flavor
from controller.model.resources import Resources


@dataclass(frozen=True, slots=True)
class WorkloadJob:
    id: str
    name: str
    submit_s: int
    runtime_s: int
    size: Resources
    """On each of its nodes."""
    time_limit_s: int = 0
    """0: none."""
    after: tuple[str, ...] = ()
    lag_s: int = 0
    """It is submitted no sooner than this long after the last job of `after` has ended."""
    nodes: int = 1
    user: str = ""
    comment: str = ""
    requeueable: bool = True


@dataclass(frozen=True, slots=True)
class SkippedRow:
    """A row of accounting that is of no use. It is known by its line, or else by its job."""

    column: str
    cause: str
    line: int | None = None
    job: str | None = None

    @property
    def place(self) -> str:
        return f"job {self.job}" if self.line is None else f"line {self.line}"


@dataclass(frozen=True)
class Workload:
    jobs: Sequence[WorkloadJob]
    epoch: float = EPOCH
    """The date of second 0. Only accounting tells it."""
    skipped: Sequence[SkippedRow] = ()
    unfinished: int = 0
    """The rows of a saved sacct whose jobs never ran, or had not ended."""
    assumptions: Sequence[str] = ()
    """Sentences on what the file left open."""


@dataclass(frozen=True)
class Site:
    flavors: Sequence[Flavor]
    """A flavor's `available` is the most workers that it may have."""
    quota_cpus: float | None = None
    boot_s: int = 120
    playbook_s: int = 90
    epoch: float = EPOCH
    """The date of second 0, which schedules and budgets go by."""
