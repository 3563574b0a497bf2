"""Reads the history of finished jobs from a live sacct. `sacct_export` reads output that a user has saved."""

from functools import lru_cache
from math import ceil

from adapters.slurm import hostlist
from adapters.slurm.sacct_job import BadColumn, finished_job
from adapters.slurm.table import Separators
from controller.model.cluster import FinishedJob

COLUMNS = (
    *("JobID", "State", "Submit", "Eligible", "Start", "End"),
    *("TimelimitRaw", "AllocTRES", "User", "Account", "NodeList", "JobName", "Comment"),
)

ENDED = "COMPLETED,FAILED,TIMEOUT,CANCELLED,OUT_OF_MEMORY,NODE_FAIL,PREEMPTED,DEADLINE,REQUEUED"


def command(separators: Separators, seconds_back: float) -> list[str]:
    # A relative time means the same in every time zone.
    start = f"now-{max(0, ceil(seconds_back)) + 5}seconds"
    return [
        # Without --duplicates, sacct shows only the last run of a job that was requeued.
        *("sacct", "--allusers", "--allocations", "--duplicates", "--noheader", "--noconvert", "--parsable"),
        *(f"--delimiter={separators.field}", f"--starttime={start}", "--endtime=now", f"--state={ENDED}"),
        f"--format={','.join(COLUMNS)}",
    ]


def read_history(output: bytes, separators: Separators) -> list[FinishedJob]:
    """Returns the finished runs. Rows are found by counting fields, since a field may hold a line break.

    A bad row, such as that of a job during which the clock was set back, stays in the accounting for good. So it is
    skipped, and raises an error only if no row yields a job.
    """
    *fields, rest = output.decode(errors="replace").split(separators.field)
    if len(fields) % len(COLUMNS) or rest != ("\n" if fields else ""):
        raise ValueError("the output is cut off")
    jobs, faults = [], []
    for start in range(0, len(fields), len(COLUMNS)):
        row = dict(zip(COLUMNS, fields[start : start + len(COLUMNS)], strict=True))
        try:
            if job := finished_job(row | {"JobID": row["JobID"].removeprefix("\n")}):
                jobs.append(job._replace(ran_on=_nodes(row["NodeList"])))
        except BadColumn as fault:
            faults.append(fault)
    if faults and not jobs:
        raise faults[0]
    return jobs


@lru_cache(maxsize=1024)
def _nodes(node_list: str) -> tuple[str, ...]:
    try:
        return hostlist.expand(node_list)
    except ValueError as error:
        raise BadColumn("NodeList", str(error)) from None
