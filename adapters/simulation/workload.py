"""The input of a simulation: the jobs, and the cloud that they run in."""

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
    """What the job needs on each of its nodes."""
    time_limit_s: int = 0
    """The job's time limit, or 0 if it has none."""
    after: tuple[str, ...] = ()
    lag_s: int = 0
    """The least delay between the end of the last job in `after` and this job's submission."""
    nodes: int = 1
    user: str = ""
    comment: str = ""
    requeueable: bool = True


@dataclass(frozen=True, slots=True)
class SkippedRow:
    """An accounting row that could not be used, identified by its line number or else by its job id."""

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
    """The Unix time of second 0. Only a workload from accounting has a real one."""
    skipped: Sequence[SkippedRow] = ()
    unfinished: int = 0
    """How many rows of a saved sacct are of jobs that never ran or had not ended."""
    assumptions: Sequence[str] = ()
    """Sentences for the user on what was assumed where the file was ambiguous."""


@dataclass(frozen=True)
class Site:
    flavors: Sequence[Flavor]
    """The flavors on offer. Here, `available` is the most workers that a flavor may have in total."""
    quota_cpus: float | None = None
    boot_s: int = 120
    playbook_s: int = 90
    epoch: float = EPOCH
    """The Unix time of second 0, which schedules and budgets go by."""
