"""What keeps a pending job from starting even on an empty worker: Slurm's reason, an array's throttle, or licences."""

import re
from functools import lru_cache

from adapters.slurm.values import count
from controller.model.cluster import Hold

# A reason that is not listed counts as demand. That costs a worker at worst, whereas the opposite starves the job.
_REASONS = {
    Hold.HELD: r"JobHeld|JobHold|.*requeued.held",
    Hold.DEPENDENCY: r"Dependency",
    Hold.DEFERRED: r"BeginTime",
    Hold.THROTTLED: r"JobArrayTaskLimit",
    Hold.BLOCKED: (
        r"QOS|Assoc|Account|Max|Invalid(Account|QOS)|Licenses|Reservation|PartitionTimeLimit|BurstBuffer"
        r"|DeadLine|FedJobLock|.*permitted.to.use"
    ),
}
_NO_NODE_WILL_DO = re.compile(
    r"Resources|ReqNodeNotAvail(?!, Reserved for)|Nodes required|BadConstraints|PartitionConfig|PartitionNodeLimit"
)
_TASKS = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10})(?::([1-9][0-9]{0,9}))?)?")
_FREE = re.compile(r"^LicenseName=(\S+) .*\bFree=([0-9]{1,10})\b", re.MULTILINE)


@lru_cache(maxsize=1024)
def hold_for(reason: str) -> Hold | None:
    return next((hold for hold, pattern in _REASONS.items() if re.match(pattern, reason)), None)


def lacks_nodes(reason: str) -> bool:
    """Whether Slurm has looked for nodes for the job, and found none. `Priority` says only that it has not looked."""
    return bool(_NO_NODE_WILL_DO.match(reason))


def array_tasks(text: str) -> tuple[int, int]:
    """Returns the number of tasks in a list such as `1-99:2,200%10`, and how many may run at once (0 if unlimited)."""
    listed, _, throttle = text.partition("%")
    tasks = 0
    for item in listed.split(","):
        if not (found := _TASKS.fullmatch(item)) or int(found[1]) > int(found[2] or found[1]):
            raise ValueError(f"{item[:40]!r} is not a range of array tasks")
        tasks += (int(found[2] or found[1]) - int(found[1])) // int(found[3] or 1) + 1
    return tasks, count(throttle)


def free_licences(shown: bytes) -> dict[str, int]:
    """Returns the free count of each licence in the output of `scontrol -o show licenses`."""
    return {name: int(free) for name, free in _FREE.findall(shown.decode(errors="replace"))}
