"""Takes apart the rows in which squeue has merged the waiting tasks of an array.

An array's waiting tasks share one record. A task that is requeued or changed by itself gets a record of its own, with
its own hold and restarts, but squeue lists it in the array's row, and then drops the throttle from that row. Only
`--array` prevents that in all releases, and it prints every task, so it is used to find such tasks and no more.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import groupby, islice

from adapters._shared.bulk import Refused
from adapters.slurm.client import SlurmClient
from adapters.slurm.holds import task_ranges
from adapters.slurm.table import FormatColumns, Separators, format_option
from adapters.slurm.view import parsing

THROTTLES_PER_READ = 32

# squeue compares each job with each id, so beyond this many it is faster to print them all.
_IDS_PER_FILTER = 400
_OWN_RECORD = re.compile(rb"^([0-9]+) (?!\1_)([0-9]+)_([0-9]+)$", re.MULTILINE)
_THROTTLE = re.compile(rb"JobId=\S+ ArrayJobId=\S+ ArrayTaskId=\S+ ArrayTaskThrottle=([0-9]+) ")

_SplitTasks = Mapping[str, Mapping[int, str]]
"""The ids of the tasks' own records, by the array's id and the task's index."""


def task_list(tasks: Iterable[int]) -> str:
    """Returns a list such as `1-3,7`."""
    runs = ([task for _, task in run] for _, run in groupby(enumerate(sorted(tasks)), lambda pair: pair[1] - pair[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


class QueueReader:
    """Runs squeue for `columns`, of which the first is JobArrayID."""

    def __init__(self, client: SlurmClient, columns: FormatColumns, separators: Separators) -> None:
        self._client = client
        self._format = format_option(columns, separators)
        self._field, self._end = separators.field.encode(), f"{separators.row}\n".encode()

    async def read(self, jobs: Collection[str] = ()) -> bytes:
        """Returns a row for each record of these jobs, and perhaps of others. With no `jobs`, it is the whole queue."""
        output = await self._squeue(jobs, "--sort=i", self._format)
        array_row = re.compile(re.escape(self._end) + rb"([0-9]+)_\[([-0-9,:%]+)\]")
        listed = {array.decode(): tasks.decode() for array, tasks in array_row.findall(self._end + output)}
        if not (split := await self._split_tasks(listed)):
            return output
        own_rows, throttles = await self._rows_of(split), await self._throttles(split, listed)

        def apart(row: bytes) -> list[bytes]:
            array, is_list, _ = row[: row.find(self._field)].decode(errors="replace").partition("_[")
            if not is_list or array not in split:
                return [row]
            rest = {task for each in task_ranges(listed[array]) for task in each} - split[array].keys()
            shown = f"{array}_[{task_list(rest)}{throttles.get(array, '')}]".encode()
            return own_rows[array] + [shown + row[row.find(self._field) :]] * bool(rest)

        return self._end.join(each for row in output.split(self._end) for each in apart(row))

    async def _split_tasks(self, listed: Mapping[str, str]) -> _SplitTasks:
        """Finds the listed tasks that have records of their own. Those that have started meanwhile are among them."""
        if not listed:
            return {}
        records = defaultdict[str, dict[int, str]](dict)
        for record, array, task in _OWN_RECORD.findall(await self._squeue(listed, "--array", "--format=%A %i")):
            records[array.decode()][int(task)] = record.decode()
        split = {}
        for array in filter(listed.__contains__, records):
            with parsing("squeue"):
                tasks = {task for each in task_ranges(listed[array]) for task in each}
            if own := {task: record for task, record in records[array].items() if task in tasks}:
                split[array] = own
        return split

    async def _rows_of(self, split: _SplitTasks) -> Mapping[str, list[bytes]]:
        arrays = {f"{array}_{task}".encode(): array for array, own in split.items() for task in own}
        records = [record for own in split.values() for record in own.values()]
        rows = defaultdict(list)
        for row in (await self._squeue(records, "--array", "--sort=i", self._format)).split(self._end):
            if array := arrays.get(row[: row.find(self._field)]):
                rows[array].append(row)
        return rows

    async def _throttles(self, split: _SplitTasks, listed: Mapping[str, str]) -> dict[str, str]:
        """Returns the end of each array's list of tasks, such as `%10`. squeue has no column for it."""
        throttles = {array: listed[array][at:] for array in split if (at := listed[array].find("%")) >= 0}
        for array in islice([array for array in split if array not in throttles], THROTTLES_PER_READ):
            with suppress(Refused):
                shown = await self._client.read("scontrol", "--all", "-o", "show", "job", min(split[array].values()))
                if found := _THROTTLE.match(shown):
                    throttles[array] = f"%{found[1].decode()}"
        return throttles

    async def _squeue(self, jobs: Collection[str], *options: str) -> bytes:
        only = [f"--jobs={','.join(jobs)}"] if 0 < len(jobs) <= _IDS_PER_FILTER else []
        try:
            return await self._client.read("squeue", "--all", "--noheader", "--noconvert", *only, *options)
        except Refused as error:
            # squeue fails if it is asked for a single job, and that one is gone.
            if only and "Invalid job id" in error.detail:
                return b""
            raise
