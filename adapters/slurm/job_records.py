"""Reads and changes the records that Slurm keeps of jobs, where one array can be many records."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import chain, islice
from typing import NamedTuple

from adapters._shared.bulk import batches, for_each
from adapters.slurm.arrays import QueueReader, task_list
from adapters.slurm.client import SlurmClient
from adapters.slurm.holds import is_our_hold, task_ranges
from adapters.slurm.jobs import split_id
from adapters.slurm.table import Separators, rows
from adapters.slurm.values import count
from adapters.slurm.view import parsing
from controller.model.cluster import Job

_COLUMNS = ("JobArrayID", "State", "Reason", "PriorityLong", "admin_comment")
_PASSED_OVER = "Invalid job id|already finished"
# Linux allows 128 KiB in one argument.
_LONGEST_TASK_LIST, _LISTS_PER_COMMAND = 1000, 100


class JobRecord(NamedTuple):
    """A job, a part of a heterogeneous one, a task of an array, or the waiting rest of an array."""

    id: str
    tasks: Sequence[range]
    waits: bool
    held: bool
    held_by_us: bool
    admin_comment: str

    @property
    def job(self) -> str:
        """The id under which the view shows the record while it waits."""
        return self.id.partition("+")[0]


class JobRecords:
    def __init__(self, client: SlurmClient) -> None:
        self._client = client

    async def release(self, addresses: Sequence[str]) -> None:
        await self._change(("scontrol", "release", ",".join(ids)) for ids in batches(addresses, _LISTS_PER_COMMAND))

    async def set_comments(self, comments: Iterable[tuple[str, str]], *changes: str) -> None:
        by_comment = defaultdict(list)
        for address, comment in comments:
            by_comment[comment].append(address)
        await self._change(
            ("scontrol", "update", f"JobId={','.join(ids)}", f"AdminComment={comment}", *changes)
            for comment, addresses in by_comment.items()
            for ids in batches(addresses, _LISTS_PER_COMMAND)
        )

    async def _change(self, commands: Iterable[Sequence[str]]) -> None:
        await for_each(commands, lambda words: self._client.change(*words, unless=_PASSED_OVER))

    async def read(self, jobs: Collection[Job]) -> list[JobRecord]:
        """Reads the records of the jobs, with all tasks of their arrays and all parts of heterogeneous ones."""
        if not (wanted := {_first_number(job.id) for job in jobs}):
            return []
        separators = Separators.random()
        output = await QueueReader(self._client, _COLUMNS, separators).read(wanted)
        with parsing("squeue"):
            # Someone else's text must go back byte for byte.
            table = rows(output, len(_COLUMNS), separators, errors="surrogateescape")
            return [_record(*row) for row in table if _first_number(row[0]) in wanted]


def _record(shown_id: str, state: str, reason: str, priority: str, admin_comment: str) -> JobRecord:
    job, tasks = split_id(shown_id)
    ours = is_our_hold(admin_comment, count(priority), reason)
    comment = "" if admin_comment == "(null)" else admin_comment
    return JobRecord(job, task_ranges(tasks) if tasks else (), state == "PENDING", not count(priority), ours, comment)


def _first_number(job: str) -> str:
    return job.partition("_")[0].partition("+")[0]


def address_of(record: JobRecord, records: Iterable[JobRecord], copies: int | None = None) -> str:
    """Names the record, or its first tasks, to scontrol. An array's bare id would also cover its other records.

    Slurm changes an array's record as a whole if all its tasks are named, and otherwise splits off the named ones.
    """
    if not record.tasks:
        return record.id
    tasks = list(islice(chain(*record.tasks), copies))
    if len(listed := task_list(tasks)) > _LONGEST_TASK_LIST:
        # scontrol takes no step, as in `1-99999:2`, but it passes over tasks that do not exist.
        others = {int(each.id.partition("_")[2]) for each in records if each.id.startswith(f"{record.id}_")}
        listed = task_list(set(range(tasks[0], tasks[-1] + 1)) - others)
    return f"{record.id}_[{listed}]"
