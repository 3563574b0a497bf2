"""From squeue's rows to jobs."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from adapters.slurm import needs
from adapters.slurm.config import Config, Version
from adapters.slurm.holds import array_tasks, hold_for, licensed_jobs
from adapters.slurm.hostlist import expand
from adapters.slurm.needs import Details, Request
from adapters.slurm.table import Columns, Marks, rows
from adapters.slurm.values import NOTHING, count, time_limit
from controller.model.cluster import Hold, Job
from controller.model.resources import Needs

HAS_EXCLUDED_COLUMN = (24, 5)
HAS_EXCLUSIVE_COLUMN = (26, 5)

_ID = re.compile(r"([0-9]+)(?:_\[(.+)\]|[_+][0-9]+)")
_EXCLUSION = re.compile(rb"^(\S+) (\S+)$", re.MULTILINE)
_WAITING = frozenset({"PENDING", "REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"})
_LEAVING = frozenset({"COMPLETING", "EXPEDITING", "STAGE_OUT", "REVOKED"})

Question = tuple[str, Request]
"""A job's id with its request, so that an answer lapses when the job is changed."""


def columns(client: Version) -> Columns:
    request = (
        *("Partition", "MaxNodes", "MinCpus", "NumTasks", "cpus-per-task", "NTPerNode", "Sockets"),
        *("MinMemory", "mem-per-tres", "cpus-per-tres", "MinTmpDisk"),
        *("tres-per-node", "tres-per-job", "tres-per-task", "tres-per-socket", "tres-alloc", "Feature", "ReqNodes"),
        "Exclusive" if client >= HAS_EXCLUSIVE_COLUMN else "OverSubscribe",
        *(["ExcNodes"] if client >= HAS_EXCLUDED_COLUMN else []),
    )
    standing = ("State", "Reason", "TimeLimit", "Reservation", "Licenses", "Requeue", "BatchFlag", "UserName")
    own = ("JobArrayID", "PriorityLong", "SubmitTime", "EligibleTime", "StartTime", "NodeList", "Name", "Comment")
    return (*own, standing, request)


def exclusions(output: bytes) -> dict[str, str]:
    """From `squeue -o '%i %x'`, for a squeue without the column."""
    found = _EXCLUSION.findall(output)
    return {job.decode(errors="replace").partition("_[")[0]: hosts.decode(errors="replace") for job, hosts in found}


def _split_id(shown: str) -> tuple[str, str]:
    """With the tasks, if the row stands for the waiting rest of an array. That keeps its id as they start."""
    if not (parts := _ID.fullmatch(shown)):
        raise ValueError(f"{shown[:40]!r} is not a job's id")
    return (parts[1], parts[2]) if parts[2] else (shown, "")


class _Kind(NamedTuple):
    """All that follows from the columns which many jobs share."""

    state: str
    needs: tuple[Needs]
    user: str
    time_limit: float | None
    requeueable: bool
    hold: Hold | None = None
    note: str = ""
    licences: str = ""
    doubted: Request | None = None


@dataclass
class JobReader:
    """Reads one output of squeue. A queue is long but has few kinds of jobs, so each kind is worked out once."""

    config: Config
    marks: Marks
    closed_partitions: frozenset[str]
    excluded_nodes: Mapping[str, str]
    free_licences: Mapping[str, int]
    details: Mapping[Question, Details]
    questions: dict[Question, Needs] = field(default_factory=dict)
    """The jobs whose `Details` matter, with their needs as read."""

    def __post_init__(self) -> None:
        words = {"NODE", "TOPO"} if self.config.client >= HAS_EXCLUSIVE_COLUMN else {"NO", "TOPO"}
        self._rules = needs.Rules(self.config.counts_memory, self.config.shares_nodes, frozenset(words))
        self._kinds: dict[tuple[str, str, str], _Kind] = {}
        self._jobs: list[Job] = []
        self._throttles: dict[int, int] = {}
        self._licences: dict[int, str] = {}
        self._first_parts: dict[str, int] = {}

    def read(self, output: bytes) -> tuple[Job, ...]:
        for row in rows(output, len(columns(self.config.client)), self.marks):
            self._add(row)
        self._throttle()
        self._ration_licences()
        return tuple(self._jobs)

    def _add(self, row: list[str]) -> None:
        shown_id, priority, submitted, eligible, started, hosts, name, comment, standing, request = row
        job_id, tasks = (shown_id, "") if shown_id.isdecimal() else _split_id(shown_id)
        key = standing, request, self.excluded_nodes.get(job_id, "")
        kind = self._kinds.get(key) or self._kinds.setdefault(key, self._kind(*key))
        state, asked, user, limit, requeueable, hold, note, licences, doubted = kind
        rank, eligible_at = count(priority), count(eligible)
        nodes: tuple[str, ...] = ()
        if state in _WAITING:
            if not rank:
                hold = Hold.HELD
            elif not (eligible_at or hold or note):
                # A job with a dependency has no reason until Slurm has looked at it.
                hold = Hold.DEFERRED
            if doubted:
                asked = self._with_details((job_id, doubted), asked)
        elif not (nodes := expand(hosts)):
            if state in _LEAVING:
                return
            raise ValueError(f"job {job_id} is {state[:40]!r} on no node")
        comment = "" if comment == "(null)" else comment
        since, started_at = eligible_at or count(submitted), count(started) if nodes else 0
        # By position, which takes half the time.
        job = Job(job_id, asked, name, user, comment, 1, rank, since, limit, hold, note, nodes, started_at, requeueable)
        if "+" in job_id and not nodes:
            self._add_component(job._replace(id=job_id.partition("+")[0]))
            return
        if tasks:
            copies, self._throttles[len(self._jobs)] = array_tasks(tasks)
            # Slurm's reason lags behind the tasks that end, so the count decides.
            job = job._replace(copies=copies, hold=None if hold is Hold.THROTTLED else hold)
        if licences:
            self._licences[len(self._jobs)] = licences
        self._jobs.append(job)

    def _kind(self, standing: str, requested: str, excluded_nodes: str) -> _Kind:
        state, reason, limit, reservation, licences, requeue, batch, user = standing.split(self.marks.part)
        parts = requested.split(self.marks.part) + [excluded_nodes] * (self.config.client < HAS_EXCLUDED_COLUMN)
        if len(parts) != len(Request._fields):
            raise ValueError(f"a job's request has {len(parts)} columns")
        request = Request._make(parts)
        # An interactive job shows Requeue=1 too, but has no script to run again.
        requeueable = requeue == "1" and batch != "0"
        if state not in _WAITING:
            return _Kind(state, (needs.of_running(request, self._rules),), user, time_limit(limit), requeueable)

        asked, in_doubt, flaw = needs.of_waiting(request, self._rules, Details())
        hold = hold_for(reason)
        # The partitions decide, not `PartitionDown`: that reason stays for a while after they reopen.
        if not hold and asked.queues <= self.closed_partitions:
            hold = Hold.QUEUE_CLOSED
        elif not hold and (flaw or reservation not in NOTHING):
            hold = Hold.BLOCKED
        return _Kind(state, (asked,), user, time_limit(limit), requeueable, hold)._replace(
            note=flaw or ("" if reason == "None" else reason),
            licences="" if licences in NOTHING else licences,
            doubted=request if in_doubt else None,
        )

    def _with_details(self, question: Question, asked: tuple[Needs]) -> tuple[Needs]:
        self.questions[question] = asked[0]
        details = self.details.get(question)
        return (needs.of_waiting(question[1], self._rules, details).needs,) if details else asked

    def _add_component(self, part: Job) -> None:
        index = self._first_parts.setdefault(part.id, len(self._jobs))
        if index == len(self._jobs):
            self._jobs.append(part)
            return
        job = self._jobs[index]
        held = part if part.hold and not job.hold else job
        self._jobs[index] = job._replace(needs=job.needs + part.needs, hold=held.hold, note=held.note)

    def _throttle(self) -> None:
        if not any(self._throttles.values()):
            return
        active = Counter(job.id.partition("_")[0] for job in self._jobs if "_" in job.id and not job.hold)
        for index, throttle in self._throttles.items():
            if throttle:
                self._allow(index, throttle - active[self._jobs[index].id], otherwise=Hold.THROTTLED)

    def _ration_licences(self) -> None:
        """Slurm says `Licenses` only once a worker stands idle for the job, and by then it is paid for.

        Only like jobs compete here, so that one which fits no flavor keeps no licence from the others.
        """
        taken: Counter[tuple[str, tuple[Needs, ...]]] = Counter()
        for index in sorted(self._licences, key=lambda index: -self._jobs[index].priority):
            job, licences = self._jobs[index], self._licences[index]
            if not job.hold and (enough_for := licensed_jobs(licences, self.free_licences)) is not None:
                self._allow(index, enough_for - taken[licences, job.needs], otherwise=Hold.BLOCKED, note="Licenses")
                taken[licences, job.needs] += job.copies

    def _allow(self, index: int, copies: int, *, otherwise: Hold, note: str = "") -> None:
        job = self._jobs[index]
        if copies > 0:
            self._jobs[index] = job._replace(copies=min(job.copies, copies))
        elif not job.hold:
            self._jobs[index] = job._replace(hold=otherwise, note=note or job.note)
