"""The scheduler's own limits on what may run at once, such as those of a user, an account or a licence."""

from enum import Enum, auto
from typing import Literal, NamedTuple


class Scope(Enum):
    SHARED = auto()
    """All jobs that are under a limit of this name draw on it together."""
    JOB = auto()
    NODE = auto()
    """The limit is on what one job takes of each of its nodes."""


class JobLimit(NamedTuple):
    """One limit, as it applies to one waiting job."""

    name: str
    """Words that identify the limit, such as `MaxJobsPerUser=2 of the QOS normal for ada`."""
    left: float
    """What the running jobs leave of it."""
    resource: Literal["jobs", "nodes", "cpus", "mem_mib", "gpus"] = "jobs"
    """What is counted. How much of that a job takes can depend on the flavor, so the planner works it out."""
    factor: float = 1
    """What each unit of the resource counts for: the number of licences, say, or the minutes of a time limit."""
    scope: Scope = Scope.SHARED
