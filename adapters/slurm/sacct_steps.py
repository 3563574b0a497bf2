"""Works out what a job used from the rows of its steps, on which alone sacct shows memory."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, Self

from adapters.slurm import hostlist
from adapters.slurm.sacct_job import SacctRow, finished_job
from adapters.slurm.values import Tres, ceil_div, count, mib, require_match, span, totals
from controller.model.cluster import FinishedJob
from controller.model.usage import Ending, JobUsage, TaskLayout

COLUMNS = (
    *("JobID", "State", "Start", "End", "ElapsedRaw", "TimelimitRaw", "ReqTRES", "AllocTRES"),
    *("NodeList", "NTasks", "MaxRSS", "TotalCPU", "User", "JobName", "Comment"),
)

_ENDINGS = {
    "COMPLETED": Ending.COMPLETED,
    "OUT_OF_MEMORY": Ending.OUT_OF_MEMORY,
    **dict.fromkeys(("FAILED", "TIMEOUT", "DEADLINE"), Ending.FAILED),
}
_CPU_TIME = re.compile(r"([0-9:-]+)(\.[0-9]+)?")
# The share of a run that may pass in steps which are too short to be sampled.
_MOST_UNSAMPLED = 0.1

_totals, _hosts = lru_cache(maxsize=4096)(totals), lru_cache(maxsize=4096)(hostlist.expand)


class _Step(NamedTuple):
    name: str
    state: str
    start: int
    end: int
    nodes: tuple[str, ...]
    tasks: int
    allocated: Tres
    task_mib: int
    """The peak of the largest task, with its child processes."""

    @classmethod
    def of(cls, row: SacctRow) -> Self:
        return cls(
            name=row["JobID"].partition(".")[2],
            state=row["State"],
            start=count(row["Start"]),
            end=count(row["End"]),
            nodes=_hosts(row["NodeList"]),
            tasks=max(1, count(row["NTasks"])),
            allocated=_totals(row["AllocTRES"]),
            # Unlike other sizes, one without a unit is in bytes.
            task_mib=ceil_div(count(peak), 1 << 20) if (peak := row["MaxRSS"]).isdecimal() else mib(peak),
        )

    @property
    def is_srun(self) -> bool:
        return self.name[:1].isdecimal()

    @property
    def seconds(self) -> int:
        return self.end - self.start

    @property
    def node_mib(self) -> int:
        """What a node needs if each of its tasks is as large as the largest, and all peak at once."""
        return self.task_mib * ceil_div(self.tasks, len(self.nodes) or 1)

    @property
    def mib_per_cpu(self) -> float:
        """With memory for each CPU, a step may use only what comes with its own."""
        return self.task_mib * self.tasks / self.allocated.cpus if self.allocated.cpus else 0

    @property
    def ran_out_of_memory(self) -> bool:
        """Only cgroups give a state for it. `OverMemoryKill` cancels the step, which shows more than it had."""
        went_over = 0 < self.allocated.mem_mib < self.node_mib * len(self.nodes)
        return self.state == "OUT_OF_MEMORY" or (went_over and self.state != "COMPLETED")


def job_usage(row: SacctRow, step_rows: Sequence[SacctRow], interval: float) -> JobUsage | None:
    """Returns None for a job that has not run and ended. Raises `ValueError` for rows that make no sense.

    `interval` is the number of seconds between two samples.
    """
    if not (job := finished_job({**row, "Submit": row["Start"]})):
        return None
    steps = list(map(_Step.of, step_rows))
    asked, got = _totals(row["ReqTRES"]), _totals(row["AllocTRES"])
    # A step can run out of memory in a script that goes on and ends well.
    was_killed = any(step.ran_out_of_memory for step in steps)
    peak = _node_peak(steps)
    # Memory for each CPU is not always given for the CPUs that a job gets unasked.
    per_cpu = max([peak * job.nodes / max(1, min(asked.cpus, got.cpus)), *(step.mib_per_cpu for step in steps)])
    return JobUsage(
        job,
        Ending.OUT_OF_MEMORY if was_killed else _ENDINGS.get(row["State"], Ending.CUT_SHORT),
        measured=_is_sampled(job, steps, interval),
        peak_mem_mib=peak,
        peak_mem_per_cpu_mib=per_cpu,
        mean_cpus=_cpu_seconds(row["TotalCPU"]) / max(1, count(row["ElapsedRaw"])) / job.nodes,
        layout=_layout(job, [step for step in steps if step.is_srun]),
        # A job gets whole cores, which may add one CPU on each node.
        exclusive=got.cpus > asked.cpus + job.nodes,
        whole_memory=_got_whole_memory(asked, got),
    )


def _node_peak(steps: Sequence[_Step]) -> int:
    """Returns the most that the steps which ran on one node at one time needed together."""
    peak, in_use = max((step.node_mib for step in steps), default=0), Counter[str]()
    lasting = [step for step in steps if step.seconds > 0]
    # Times are whole seconds, so a step that ends goes before one that starts in the same second.
    changes = [(step.start, step.node_mib, step.nodes) for step in lasting]
    changes += [(step.end, -step.node_mib, step.nodes) for step in lasting]
    for _, amount, nodes in sorted(changes):
        for node in nodes:
            in_use[node] += amount
            peak = max(peak, in_use[node])
    return peak


def _is_sampled(job: FinishedJob, steps: Sequence[_Step], interval: float) -> bool:
    """A step's first sample is taken as it starts, so a short one shows nothing, or a few MiB whatever it used."""
    working = [step for step in steps if step.name != "extern"]
    long = [step for step in working if step.seconds > interval]
    unsampled = sum(max(1, step.seconds) for step in working if step.seconds <= interval)
    return (
        all(step.task_mib for step in long)
        and unsampled <= _MOST_UNSAMPLED * (job.ended_at - job.started_at)
        # Slurm does not see the tasks that a script starts on other nodes over SSH.
        and len({node for step in long for node in step.nodes}) >= job.nodes
    )


def _layout(job: FinishedJob, sruns: Sequence[_Step]) -> TaskLayout:
    in_turn = sorted(sruns, key=lambda step: (step.start, step.end))
    side_by_side = any(later.start < earlier.end for earlier, later in pairwise(in_turn))
    if side_by_side or any(step.tasks > len(step.nodes) > 1 for step in sruns):
        return TaskLayout.UNEVEN
    return TaskLayout.EVEN if job.nodes > 1 or any(step.tasks > 1 for step in sruns) else TaskLayout.ONE_TASK


def _got_whole_memory(asked: Tres, got: Tres) -> bool:
    """For `--mem=0`, the request shows the memory of some node of the partition, such as a placeholder."""
    came_with_cpus = got.mem_mib * asked.cpus == asked.mem_mib * got.cpus
    return got.mem_mib * asked.nodes != asked.mem_mib * got.nodes and not came_with_cpus


def _cpu_seconds(text: str) -> float:
    whole, fraction = require_match(_CPU_TIME, text, "a length of time").groups("0")
    return span(whole) + float(fraction)
