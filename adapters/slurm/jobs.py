"""Parses squeue's output into `Job`s. `needs` works out their sizes, and `holds` what keeps them from starting."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from adapters.slurm import needs
from adapters.slurm.config import Release, SlurmConfig
from adapters.slurm.holds import array_tasks, hold_for, licensed_jobs
from adapters.slurm.hostlist import expand
from adapters.slurm.needs import JobDetails, JobRequest
from adapters.slurm.table import FormatColumns, Separators, rows
from adapters.slurm.values import NOTHING, count, require_match, time_limit
from controller.model.cluster import Hold, Job
from controller.model.resources import Needs

HAS_EXCLUDED_COLUMN = (24, 5)
HAS_EXCLUSIVE_COLUMN = (26, 5)

_ID = re.compile(r"([0-9]+)(?:_\[(.+)\]|[_+][0-9]+)")
_EXCLUSION = re.compile(rb"^(\S+) (\S+)$", re.MULTILINE)
PENDING = frozenset({"PENDING", "REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"})
ENDING = frozenset({"COMPLETING", "EXPEDITING", "STAGE_OUT", "REVOKED"})

DetailsKey = tuple[str, JobRequest]
"""The key under which `JobDetails` are cached: the job's id and its request, so that a changed job is read again."""


def columns(client: Release) -> FormatColumns:
    """Returns the columns to ask squeue for. `status` and `request` each arrive as one field, which many jobs share."""
    request = (
        *("Partition", "MaxNodes", "MinCpus", "NumTasks", "cpus-per-task", "NTPerNode", "Sockets"),
        *("MinMemory", "mem-per-tres", "cpus-per-tres", "MinTmpDisk"),
        *("tres-per-node", "tres-per-job", "tres-per-task", "tres-per-socket", "tres-alloc", "Feature", "ReqNodes"),
        "Exclusive" if client >= HAS_EXCLUSIVE_COLUMN else "OverSubscribe",
        *(["ExcNodes"] if client >= HAS_EXCLUDED_COLUMN else []),
    )
    status = ("State", "Reason", "TimeLimit", "Reservation", "Licenses", "Requeue", "BatchFlag", "UserName")
    own = ("JobArrayID", "PriorityLong", "SubmitTime", "EligibleTime", "StartTime", "NodeList", "Name", "Comment")
    return (*own, status, request)


def exclusions(output: bytes) -> dict[str, str]:
    """Returns each job's excluded nodes from `squeue -o '%i %x'`, for releases that lack the ExcNodes column."""
    found = _EXCLUSION.findall(output)
    return {job.decode(errors="replace").partition("_[")[0]: hosts.decode(errors="replace") for job, hosts in found}


def is_requeueable(requeue: str, batch: str) -> bool:
    """Reads the columns Requeue and BatchFlag. An interactive job shows Requeue=1 too, but has no script to rerun."""
    return requeue == "1" and batch != "0"


def _split_id(shown: str) -> tuple[str, str]:
    """Splits `12_[3-9]`, the pending rest of an array, into a stable id and its tasks. Other ids have no tasks."""
    array, tasks = require_match(_ID, shown, "a job's id").groups()
    return (array, tasks) if tasks else (shown, "")


class _JobTemplate(NamedTuple):
    """The part of a job that follows from the `status` and `request` columns, and is shared by similar jobs."""

    state: str
    needs: tuple[Needs]
    user: str
    time_limit: float | None
    requeueable: bool
    hold: Hold | None = None
    note: str = ""
    licences: str = ""
    ambiguous_request: JobRequest | None = None


@dataclass
class JobReader:
    """Parses one output of squeue. A queue is long but has few kinds of jobs, so each kind is parsed only once."""

    config: SlurmConfig
    separators: Separators
    closed_partitions: frozenset[str]
    excluded_nodes: Mapping[str, str]
    free_licences: Mapping[str, int]
    details: Mapping[DetailsKey, JobDetails]
    ambiguous_jobs: dict[DetailsKey, Needs] = field(default_factory=dict)
    """Filled by `read`: the jobs whose needs depend on `JobDetails`, with their needs according to squeue alone."""

    def __post_init__(self) -> None:
        words = {"NODE", "TOPO"} if self.config.client >= HAS_EXCLUSIVE_COLUMN else {"NO", "TOPO"}
        self._rules = needs.AllocationRules(self.config.counts_memory, self.config.shares_nodes, frozenset(words))
        self._templates: dict[tuple[str, str, str], _JobTemplate] = {}
        self._jobs: list[Job] = []
        # The arrays' throttles and the licences asked for, by the job's index in `_jobs`.
        self._throttles: dict[int, int] = {}
        self._licences: dict[int, str] = {}
        self._het_job_index: dict[str, int] = {}

    def read(self, output: bytes) -> tuple[Job, ...]:
        for row in rows(output, len(columns(self.config.client)), self.separators):
            self._add(row)
        self._throttle_arrays()
        self._ration_licences()
        return tuple(self._jobs)

    def _add(self, row: list[str]) -> None:
        shown_id, priority, submitted, eligible, started, hosts, name, comment, status, request = row
        job_id, tasks = (shown_id, "") if shown_id.isdecimal() else _split_id(shown_id)
        key = status, request, self.excluded_nodes.get(job_id, "")
        template = self._templates.get(key) or self._templates.setdefault(key, self._template(*key))
        state, asked, user, limit, requeueable, hold, note, licences, ambiguous_request = template
        rank, eligible_at = count(priority), count(eligible)
        nodes: tuple[str, ...] = ()
        if state in PENDING:
            if not rank:
                hold = Hold.HELD
            elif not (eligible_at or hold or note):
                # A job with a dependency has no reason until Slurm has looked at it.
                hold = Hold.DEFERRED
            if ambiguous_request:
                asked = self._with_details((job_id, ambiguous_request), asked)
        elif not (nodes := expand(hosts)):
            if state in ENDING:
                return
            raise ValueError(f"job {job_id} is {state[:40]!r} on no node")
        comment = "" if comment == "(null)" else comment
        since, started_at = eligible_at or count(submitted), count(started) if nodes else 0
        # Positional arguments take half the time of keywords, which matters in a long queue.
        job = Job(job_id, asked, name, user, comment, 1, rank, since, limit, hold, note, nodes, started_at, requeueable)
        if "+" in job_id and not nodes:
            self._add_component(job._replace(id=job_id.partition("+")[0]))
            return
        if tasks:
            copies, self._throttles[len(self._jobs)] = array_tasks(tasks)
            # Slurm's reason lags behind the tasks that end, so `_throttle_arrays` counts the active tasks instead.
            job = job._replace(copies=copies, hold=None if hold is Hold.THROTTLED else hold)
        if licences:
            self._licences[len(self._jobs)] = licences
        self._jobs.append(job)

    def _template(self, status: str, requested: str, excluded_nodes: str) -> _JobTemplate:
        state, reason, limit, reservation, licences, requeue, batch, user = status.split(self.separators.part)
        parts = requested.split(self.separators.part) + [excluded_nodes] * (self.config.client < HAS_EXCLUDED_COLUMN)
        if len(parts) != len(JobRequest._fields):
            raise ValueError(f"a job's request has {len(parts)} columns")
        request = JobRequest._make(parts)
        requeueable = is_requeueable(requeue, batch)
        if state not in PENDING:
            return _JobTemplate(state, (needs.of_running(request, self._rules),), user, time_limit(limit), requeueable)

        asked, ambiguous, error_note = needs.of_pending(request, self._rules, JobDetails())
        hold = hold_for(reason)
        # Go by the partitions' state: the reason `PartitionDown` stays for a while after they reopen.
        if not hold and asked.queues <= self.closed_partitions:
            hold = Hold.QUEUE_CLOSED
        elif not hold and (error_note or reservation not in NOTHING):
            hold = Hold.BLOCKED
        return _JobTemplate(state, (asked,), user, time_limit(limit), requeueable, hold)._replace(
            note=error_note or ("" if reason == "None" else reason),
            licences="" if licences in NOTHING else licences,
            ambiguous_request=request if ambiguous else None,
        )

    def _with_details(self, key: DetailsKey, asked: tuple[Needs]) -> tuple[Needs]:
        self.ambiguous_jobs[key] = asked[0]
        details = self.details.get(key)
        return (needs.of_pending(key[1], self._rules, details).needs,) if details else asked

    def _add_component(self, part: Job) -> None:
        """Merges a pending component of a heterogeneous job into one `Job`, since all must start together."""
        index = self._het_job_index.setdefault(part.id, len(self._jobs))
        if index == len(self._jobs):
            self._jobs.append(part)
            return
        job = self._jobs[index]
        held = part if part.hold and not job.hold else job
        self._jobs[index] = job._replace(needs=job.needs + part.needs, hold=held.hold, note=held.note)

    def _throttle_arrays(self) -> None:
        if not any(self._throttles.values()):
            return
        active = Counter(job.id.partition("_")[0] for job in self._jobs if "_" in job.id and not job.hold)
        for index, throttle in self._throttles.items():
            if throttle:
                self._cap(index, throttle - active[self._jobs[index].id], otherwise=Hold.THROTTLED)

    def _ration_licences(self) -> None:
        """Blocks the pending jobs that the free licences do not cover, serving the highest priority first.

        Slurm reports `Licenses` only once a worker stands idle for the job, and by then that is paid for. Only jobs
        with equal needs compete here, so that a job that fits no flavor takes no licence from the others.
        """
        taken: Counter[tuple[str, tuple[Needs, ...]]] = Counter()
        for index in sorted(self._licences, key=lambda index: -self._jobs[index].priority):
            job, licences = self._jobs[index], self._licences[index]
            if not job.hold and (enough_for := licensed_jobs(licences, self.free_licences)) is not None:
                self._cap(index, enough_for - taken[licences, job.needs], otherwise=Hold.BLOCKED, note="Licenses")
                taken[licences, job.needs] += job.copies

    def _cap(self, index: int, copies: int, *, otherwise: Hold, note: str = "") -> None:
        """Lets at most `copies` tasks of a job count as demand. If that is none, the job gets the hold `otherwise`."""
        job = self._jobs[index]
        if copies > 0:
            self._jobs[index] = job._replace(copies=min(job.copies, copies))
        elif not job.hold:
            self._jobs[index] = job._replace(hold=otherwise, note=note or job.note)
