"""What finished jobs used, as a scheduler's accounting has measured it."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from controller.model.cluster import FinishedJob


class Ending(Enum):
    COMPLETED = auto()
    FAILED = auto()
    """The job ended with an error or at its time limit, which may have been for want of memory or CPUs."""
    OUT_OF_MEMORY = auto()
    CUT_SHORT = auto()
    """The job was cancelled, requeued or lost with its node, which says nothing about its request."""


class TaskLayout(Enum):
    ONE_TASK = auto()
    """One task ran at a time, on one node, so the job's work does not depend on the number of its CPUs."""
    EVEN = auto()
    """One step ran at a time, and no node can get more of its tasks than it had."""
    UNEVEN = auto()
    """Tasks or steps get their memory with their CPUs, since a node may hold any number of them."""


class JobUsage(NamedTuple):
    """One run of a job. Amounts are for each node, as `FinishedJob.size` is."""

    job: FinishedJob
    ending: Ending
    measured: bool
    """Whether samples cover the run. If not, the peaks are only lower bounds."""
    peak_mem_mib: int
    peak_mem_per_cpu_mib: float
    mean_cpus: float
    layout: TaskLayout = TaskLayout.ONE_TASK
    exclusive: bool = False
    """Whether the job got more CPUs than it asked for, as one does that wants a node to itself."""
    whole_memory: bool = False
    """Whether the job got all the memory of its nodes, because it named no amount."""

    @property
    def seconds(self) -> float:
        return self.job.ended_at - self.job.started_at


class UsageRecords(NamedTuple):
    runs: Sequence[JobUsage]
    why_unmeasured: str
    """What leaves a run without usage on this cluster, and the remedy."""
    counts_memory: bool = True
    """As in `ClusterView`."""
