"""What keeps a pending job from starting even on an empty worker: Slurm's reason, an array's throttle, or licences."""

import re
from functools import lru_cache

from adapters.slurm.values import count
from controller.model.cluster import Hold

# What the AdminComment of a job has while we hold it. Slurm keeps it across our upgrades, so it must never change.
MARK = "[held by fleetkeeper]"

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


def is_our_hold(admin_comment: str, priority: int, reason: str) -> bool:
    """Whether a job has our mark and is held, and neither its owner nor Slurm is named as the holder.

    Any other reason counts as ours: to drop the mark of a hold that we made would leave the job held for good.
    """
    if priority or MARK not in admin_comment:
        return False
    return reason.startswith("JobHeldAdmin") or hold_for(reason) is not Hold.HELD


def task_ranges(text: str) -> list[range]:
    """Returns the tasks in a list such as `1-99:2,200%10`."""
    ranges = []
    for item in text.partition("%")[0].split(","):
        if not (found := _TASKS.fullmatch(item)) or int(found[1]) > int(found[2] or found[1]):
            raise ValueError(f"{item[:40]!r} is not a range of array tasks")
        ranges.append(range(int(found[1]), int(found[2] or found[1]) + 1, int(found[3] or 1)))
    return ranges


def array_tasks(text: str) -> tuple[tuple[range, ...], int]:
    """Returns the tasks in such a list, and how many may run at once (0 if unlimited)."""
    return tuple(task_ranges(text)), count(text.partition("%")[2])


def free_licences(shown: bytes) -> dict[str, int]:
    """Returns the free count of each licence in the output of `scontrol -o show licenses`."""
    return {name: int(free) for name, free in _FREE.findall(shown.decode(errors="replace"))}
