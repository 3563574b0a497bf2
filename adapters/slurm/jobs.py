"""Parses squeue's output into `Job`s. `needs` works out their sizes, and `eligibility` where they may run."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple

from adapters.slurm import needs
from adapters.slurm.comments import reason_in
from adapters.slurm.config import Release
from adapters.slurm.eligibility import ClusterRules, Eligibility, JobStatus
from adapters.slurm.holds import MARK, array_tasks, is_our_hold, lacks_nodes
from adapters.slurm.hostlist import expand
from adapters.slurm.limits import Limits, Owner, Run
from adapters.slurm.needs import JobDetails, JobRequest
from adapters.slurm.partitions import Partition
from adapters.slurm.table import FormatColumns, Separators, rows
from adapters.slurm.values import NOTHING, count, names, require_match, time_limit
from controller.model.cluster import Hold, Job, OurHold, Throttle
from controller.model.limits import JobLimit, Scope
from controller.model.resources import Needs

HAS_EXCLUDED_COLUMN = (24, 5)
HAS_EXCLUSIVE_COLUMN = (26, 5)

EXCLUSIONS_COMMAND = ("squeue", "--all", "--noheader", "--noconvert", "--states=PENDING", "--format=%i %x")

_ID = re.compile(r"([0-9]+)(?:_\[(.+)\]|[_+][0-9]+)")
_EXCLUSION = re.compile(rb"^(\S+) (\S+)$", re.MULTILINE)
PENDING = frozenset({"PENDING", "REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"})
ENDING = frozenset({"COMPLETING", "EXPEDITING", "STAGE_OUT", "REVOKED"})

DetailsKey = tuple[str, JobRequest]
"""The key under which `JobDetails` are cached: the job's id and its request, so that a changed job is read again."""


def columns(client: Release) -> FormatColumns:
    """Returns the columns to ask squeue for. `status` and `request` each arrive as one field, which many jobs share."""
    request = (
        *("Partition", "MaxNodes", "MinCpus", "NumTasks", "cpus-per-task", "NTPerNode"),
        *("Sockets", "Cores", "Threads", "NTPerCore", "NTPerSocket"),
        *("MinMemory", "mem-per-tres", "cpus-per-tres", "MinTmpDisk"),
        *("tres-per-node", "tres-per-job", "tres-per-task", "tres-per-socket", "tres-alloc", "Feature", "ReqNodes"),
        "Exclusive" if client >= HAS_EXCLUSIVE_COLUMN else "OverSubscribe",
        *(["ExcNodes"] if client >= HAS_EXCLUDED_COLUMN else []),
    )
    status = (
        *("State", "Reason", "TimeLimit", "MinTime", "Reservation", "Licenses", "Requeue", "BatchFlag"),
        *("RestartCnt", "UserName", "Account", "QOS"),
    )
    own = ("JobArrayID", "PriorityLong", "SubmitTime", "EligibleTime", "StartTime", "Dependency", "admin_comment")
    return (*own, "NodeList", "Name", "Comment", status, request)


def exclusions(output: bytes) -> dict[str, str]:
    """Returns each job's excluded nodes from `EXCLUSIONS_COMMAND`, for releases that lack the ExcNodes column."""
    found = _EXCLUSION.findall(output)
    return {job.decode(errors="replace").partition("_[")[0]: hosts.decode(errors="replace") for job, hosts in found}


def is_requeueable(requeue: str, batch: str) -> bool:
    """Reads the columns Requeue and BatchFlag. An interactive job shows Requeue=1 too, but has no script to rerun."""
    return requeue == "1" and batch != "0"


def split_id(shown: str) -> tuple[str, str]:
    """Splits `12_[3-9]`, the pending rest of an array, into a stable id and its tasks. Other ids have no tasks."""
    if shown.isdecimal():
        return shown, ""
    array, tasks = require_match(_ID, shown, "a job's id").groups()
    return (array, tasks) if tasks else (shown, "")


class _JobTemplate(NamedTuple):
    """The part of a job that follows from the `status` and `request` columns, and is shared by similar jobs."""

    waits: bool
    needs: tuple[Needs]
    user: str
    time_limit: float | None
    hold: Hold | None
    note: str
    last_fields: tuple[
        bool, str, str, str, tuple[JobLimit, ...], float | None, bool, OurHold | None, bool, int, str | None
    ]
    """The fields of `Job` from `requeueable` on."""
    ambiguous: tuple[JobRequest, Eligibility] | None = None


@dataclass
class JobReader:
    """Parses one output of squeue. A queue is long but has few kinds of jobs, so each kind is parsed only once."""

    cluster: ClusterRules
    separators: Separators
    excluded_nodes: Mapping[str, str]
    details: Mapping[DetailsKey, JobDetails]
    has_threads: bool = False
    ambiguous_jobs: dict[DetailsKey, Needs] = field(default_factory=dict)
    """Filled by `read`: the jobs whose needs depend on `JobDetails`, with their needs according to squeue alone."""
    owners: set[Owner] = field(default_factory=set)
    """Filled by `read`: whose limits apply to the waiting jobs."""
    named_reservations: set[str] = field(default_factory=set)
    """Filled by `read`: the reservations that the waiting jobs ask for."""

    def __post_init__(self) -> None:
        config = self.cluster.config
        words = frozenset({"NODE", "TOPO"} if config.client >= HAS_EXCLUSIVE_COLUMN else {"NO", "TOPO"})
        self._rules = needs.AllocationRules(
            config.counts_memory, config.shares_nodes, words, config.one_task_per_core, self.has_threads
        )
        self._limits = Limits(self.cluster.accounting, ())
        self._templates: dict[tuple[str, str, str, str | None, OurHold | None], _JobTemplate] = {}
        self._eligibilities: dict[object, Eligibility] = {}
        self._status = cache(self._parse_status)
        self._jobs: list[Job] = []
        # The arrays' throttles, by the job's index in `_jobs`.
        self._throttles: dict[int, int] = {}
        self._het_job_index: dict[str, int] = {}

    def read(self, output: bytes) -> tuple[Job, ...]:
        table = partial(rows, output, len(columns(self.cluster.config.client)), self.separators)
        if self.cluster.accounting.associations or self.cluster.accounting.qos:
            self._limits = Limits(self.cluster.accounting, self._runs(table()))
        for row in table():
            self._add(row)
        self._throttle_arrays()
        if any(our_hold is OurHold.IN_FORCE for *_, our_hold in self._templates):
            self._rank_held_jobs()
        return tuple(self._jobs)

    def _runs(self, table: Iterable[list[str]]) -> Iterator[Run]:
        """Yields the jobs that count against the limits. One that is being cleaned up after no longer does."""
        for *_, hosts, _name, _comment, shown, requested in table:
            if hosts and (status := self._status(shown)).state not in PENDING | ENDING:
                request = self._request(requested, "")
                if partition := self.cluster.partitions.get(request.partition):
                    yield Run(status.owner(partition), request.totals, expand(hosts))

    def _add(self, row: list[str]) -> None:
        shown_id, priority, submitted, eligible, started, after, remark, hosts, name, comment, status, request = row
        job_id, tasks = split_id(shown_id)
        rank, eligible_at = count(priority), count(eligible)
        our_hold = self._our_hold(remark, rank, status) if MARK in remark else None
        our_reason = "" if remark == "(null)" else reason_in(remark)
        key = status, request, self._excluded_by(job_id) if self.excluded_nodes else "", our_reason, our_hold
        template = self._templates.get(key) or self._templates.setdefault(key, self._template(*key))
        waits, asked, user, limit, hold, note, rest, ambiguous = template
        nodes: tuple[str, ...] = ()
        if waits:
            if our_hold is OurHold.IN_FORCE:
                if after not in NOTHING:
                    hold, note = Hold.DEPENDENCY, "Dependency"
                elif eligible_at > self.cluster.now:
                    hold, note = Hold.DEFERRED, "BeginTime"
            elif not rank:
                hold = Hold.HELD
            elif not (eligible_at or hold or note or after in NOTHING):
                # A job with a dependency has no reason until Slurm has looked at it.
                hold = Hold.DEFERRED
            if ambiguous:
                asked = self._with_details(job_id, *ambiguous, asked)
        elif not (nodes := expand(hosts)):
            if (state := self._status(status).state) in ENDING:
                return
            raise ValueError(f"job {job_id} is {state[:40]!r} on no node")
        comment = "" if comment == "(null)" else comment
        since, started_at = eligible_at or count(submitted), count(started) if nodes else 0
        # Positional arguments take half the time of keywords, which matters in a long queue.
        job = Job(job_id, asked, name, user, comment, 1, rank, since, limit, hold, note, nodes, started_at, *rest)
        if "+" in job_id and not nodes:
            self._add_component(job._replace(id=job_id.partition("+")[0]))
            return
        if tasks:
            indexes, self._throttles[len(self._jobs)] = array_tasks(tasks)
            copies = sum(map(len, indexes))
            # Slurm's reason lags behind the tasks that end, so `_throttle_arrays` counts the active tasks instead.
            job = job._replace(copies=copies, indexes=indexes, hold=None if hold is Hold.THROTTLED else hold)
        self._jobs.append(job)

    def _our_hold(self, admin_comment: str, priority: int, shown: str) -> OurHold:
        status = self._status(shown)
        in_force = status.state == "PENDING" and is_our_hold(admin_comment, priority, status.reason)
        return OurHold.IN_FORCE if in_force else OurHold.MARK_ONLY

    def _excluded_by(self, job_id: str) -> str:
        """`exclusions` is read with the waiting tasks of an array merged into one row."""
        return self.excluded_nodes.get(job_id) or self.excluded_nodes.get(job_id.partition("_")[0], "")

    def _parse_status(self, shown: str) -> JobStatus:
        if len(parts := shown.split(self.separators.part)) != len(JobStatus._fields):
            raise ValueError(f"a job's status has {len(parts)} columns")
        return JobStatus(*parts[:-2], *("" if part in NOTHING else part for part in parts[-2:]))

    def _request(self, shown: str, excluded_nodes: str) -> JobRequest:
        parts = shown.split(self.separators.part) + [excluded_nodes] * (
            self.cluster.config.client < HAS_EXCLUDED_COLUMN
        )
        if len(parts) != len(JobRequest._fields):
            raise ValueError(f"a job's request has {len(parts)} columns")
        return JobRequest._make(parts)

    def _template(
        self, shown: str, requested: str, excluded_nodes: str, our_reason: str | None, our_hold: OurHold | None
    ) -> _JobTemplate:
        status, request = self._status(shown), self._request(requested, excluded_nodes)
        if our_hold is OurHold.IN_FORCE:
            status = status._replace(reason="None")
        if waits := status.state in PENDING:
            asked, ambiguous, error_note = needs.of_pending(request, self._rules, JobDetails())
            eligibility = self._eligibility(status, request, asked)
            if error_note:
                eligibility = Eligibility(eligibility.hold or Hold.BLOCKED, error_note)
        else:
            asked, ambiguous = needs.of_running(request, self._rules), False
            eligibility = Eligibility(partitions=self._partitions(request))
        other_needs = f"{status.licences} {status.reservation}"
        requeueable = is_requeueable(status.requeue, status.batch)
        return _JobTemplate(
            waits,
            (eligibility.narrow(asked),),
            status.user,
            time_limit(status.time_limit),
            eligibility.hold,
            eligibility.note,
            (
                requeueable,
                status.account,
                status.qos,
                other_needs,
                eligibility.limits,
                eligibility.latest_start,
                lacks_nodes(status.reason),
                our_hold,
                status.batch == "0",
                count(status.restarts),
                our_reason,
            ),
            (request, eligibility) if ambiguous else None,
        )

    def _eligibility(self, status: JobStatus, request: JobRequest, asked: Needs) -> Eligibility:
        """In a workflow each job may have a size of its own, which on most clusters makes no difference here."""
        nodes = request.max_nodes, asked.nodes, asked.exclusive, asked.whole_memory
        key = status, request if self.cluster.weighs_size else (request.partition, nodes)
        if key not in self._eligibilities:
            self._eligibilities[key] = self.cluster.eligibility(status, request, asked, self._limits)
            self.named_reservations.add(status.reservation)
            self.owners.update(map(status.owner, self._partitions(request)))
        return self._eligibilities[key]

    def _partitions(self, request: JobRequest) -> tuple[Partition, ...]:
        return tuple(filter(None, map(self.cluster.partitions.get, names(request.partition))))

    def _with_details(
        self, job_id: str, request: JobRequest, eligibility: Eligibility, asked: tuple[Needs]
    ) -> tuple[Needs]:
        self.ambiguous_jobs[job_id, request] = asked[0]
        details = self.details.get((job_id, request))
        return (eligibility.narrow(needs.of_pending(request, self._rules, details).needs),) if details else asked

    def _add_component(self, part: Job) -> None:
        """Merges a pending component of a heterogeneous job into one `Job`, since all must start together."""
        index = self._het_job_index.setdefault(part.id, len(self._jobs))
        if index == len(self._jobs):
            self._jobs.append(part)
            return
        job = self._jobs[index]
        held = part if part.hold and not job.hold else job
        # Limits for one job apply to each component by itself, and are left to Slurm.
        limits = tuple({each.name: each for each in part.limits + job.limits if each.scope is Scope.SHARED}.values())
        our_hold = part.our_hold if part.our_hold is OurHold.IN_FORCE else job.our_hold or part.our_hold
        needs = job.needs + part.needs
        self._jobs[index] = job._replace(needs=needs, hold=held.hold, note=held.note, limits=limits, our_hold=our_hold)

    def _rank_held_jobs(self) -> None:
        """A hold sets the priority to 0. In its place, a job that we hold goes before those submitted after it."""
        rank = min((job.priority for job in self._jobs if job.priority and not job.nodes), default=1)
        for index, job in reversed(list(enumerate(self._jobs))):
            if job.our_hold is OurHold.IN_FORCE:
                self._jobs[index] = job._replace(priority=rank)
            elif not (job.nodes or job.hold):
                rank = max(rank, job.priority)

    def _throttle_arrays(self) -> None:
        if not any(self._throttles.values()):
            return
        active = Counter(job.id.partition("_")[0] for job in self._jobs if "_" in job.id and not job.hold)
        for index, throttle in self._throttles.items():
            job = self._jobs[index]
            if throttle:
                job = self._jobs[index] = job._replace(throttle=Throttle(throttle, job.copies))
            if throttle > active[job.id]:
                self._jobs[index] = job._replace(copies=min(job.copies, throttle - active[job.id]))
            elif throttle and not job.hold:
                self._jobs[index] = job._replace(hold=Hold.THROTTLED)
