"""Reads what finished jobs used from sacct, a part of the period at a time."""

import math
import re
import time
from collections.abc import Iterator

from adapters._shared.bulk import batches
from adapters._shared.threads import in_thread
from adapters.slurm.accounting import ENDED
from adapters.slurm.client import SlurmClient
from adapters.slurm.config import SlurmConfig
from adapters.slurm.sacct_job import SacctRow
from adapters.slurm.sacct_steps import COLUMNS, job_usage
from adapters.slurm.settings import SlurmSettings
from adapters.slurm.table import Separators
from adapters.slurm.view import parsing
from controller.model.errors import Misconfigured
from controller.model.units import DAY, MINUTE, format_duration
from controller.model.usage import JobUsage, UsageRecords

_MOST_PARTS = 31
_JOBS_PER_COMMAND = 2000
# slurmdbd makes one query for the steps of each job.
_PATIENCE = 15 * MINUTE
# sacct takes "now" a little later than we do, and perhaps from another machine's clock.
_OVERLAP = MINUTE
_INTERVAL = re.compile(r"(?:^|task=)([0-9]{1,9})\b")


async def read_usage(settings: SlurmSettings, since: float, until: float) -> UsageRecords:
    config = await SlurmClient(settings).config()
    if not config.has_accounting:
        remedy = "Run slurmdbd, and set AccountingStorageType and JobAcctGatherType in slurm.conf."
        raise Misconfigured("Slurm keeps no accounting, so what jobs used is not known.", remedy)
    patient = settings.model_copy(update={"request_timeout": max(settings.request_timeout, _PATIENCE)})
    sacct, runs = _Sacct(SlurmClient(patient), _sampling_interval(config)), []
    for start, end in _parts(since, min(until, time.time())):
        runs += await sacct.ended_between(start, end)
    return UsageRecords(runs, _why_unmeasured(config), config.counts_memory)


def read_runs(output: bytes, separator: str, interval: float) -> list[JobUsage]:
    """A bad job stays in the accounting for good. So it is skipped, and raises an error only if no job is good."""
    runs, fault = [], None
    for row, steps in _jobs_with_steps(_rows(output, separator)):
        try:
            if run := job_usage(row, steps, interval):
                runs.append(run)
        except ValueError as error:
            fault = error
    if fault and not runs:
        raise fault
    return runs


class _Sacct:
    def __init__(self, client: SlurmClient, interval: float) -> None:
        self._client, self._interval = client, interval

    async def ended_between(self, start: float, end: float) -> list[JobUsage]:
        # Times are relative, since those mean the same in every time zone. To sacct, a start in 1970 is none.
        first, last = (math.ceil(time.time() - at) for at in (max(DAY, start - _OVERLAP), end + _OVERLAP))
        period = f"--starttime=now{-first:+}seconds", f"--endtime=now{-last:+}seconds", f"--state={ENDED}"
        ended = [run for run in await self._read(*period) if start <= run.job.ended_at < end]
        # sacct leaves out the steps that ended before the period, and one of them may have had the peak.
        runs = [run for run in ended if run.job.started_at >= start]
        older = {(run.job.id, run.job.started_at) for run in ended if run.job.started_at < start}
        for ids in batches(sorted({id for id, _ in older}), _JOBS_PER_COMMAND):
            whole = await self._read(f"--jobs={','.join(ids)}")
            runs += [run for run in whole if (run.job.id, run.job.started_at) in older]
        return runs

    async def _read(self, *selection: str) -> list[JobUsage]:
        separator = Separators.random().field
        output = await self._client.read(
            *("sacct", "--allusers", "--duplicates", "--noheader", "--noconvert", "--parsable", *selection),
            *(f"--delimiter={separator}", f"--format={','.join(COLUMNS)}"),
        )
        with parsing("sacct"):
            return await in_thread(lambda: read_runs(output, separator, self._interval))


def _parts(since: float, until: float) -> Iterator[tuple[float, float]]:
    """Splits the period into days, or into longer parts if it has many, since slurmdbd holds a whole answer."""
    length = max(DAY, (until - since) / _MOST_PARTS)
    while since < until:
        yield since, min(since + length, until)
        since += length


def _rows(output: bytes, separator: str) -> Iterator[SacctRow]:
    """A field may begin with a line break, so a row ends only where it has all its fields."""
    row_end, start, end = f"{separator}\n".encode(), 0, 0
    while (end := output.find(row_end, end)) >= 0:
        fields = output[start:end].decode(errors="replace").split(separator)
        end += len(row_end)
        if len(fields) >= len(COLUMNS):
            yield dict(zip(COLUMNS, fields, strict=True))
            start = end
    if start < len(output):
        raise ValueError("the output is cut off")


def _jobs_with_steps(rows: Iterator[SacctRow]) -> Iterator[tuple[SacctRow, list[SacctRow]]]:
    """A job's steps follow it. Its id alone would not do, since each run of a requeued job has the same."""
    job, steps = None, list[SacctRow]()
    for row in rows:
        if "." in row["JobID"]:
            steps.append(row)
            continue
        if job:
            yield job, steps
        job, steps = row, []
    if job:
        yield job, steps


def _sampling_interval(config: SlurmConfig) -> float:
    """Returns the seconds between two samples of a task, or infinity if sampling is off."""
    found = _INTERVAL.search(config.get("JobAcctGatherFrequency"))
    return (int(found[1]) or math.inf) if found else 30


def _why_unmeasured(config: SlurmConfig) -> str:
    if config.get("JobAcctGatherType") in ("", "jobacct_gather/none"):
        return "Slurm measures no usage. Set JobAcctGatherType=jobacct_gather/linux in slurm.conf, and restart Slurm."
    if (interval := _sampling_interval(config)) == math.inf:
        return "Slurm takes no samples. Set JobAcctGatherFrequency=task=30 in slurm.conf."
    return (
        f"Slurm takes a sample every {format_duration(interval)}, so it misses shorter jobs and steps: lower "
        "JobAcctGatherFrequency in slurm.conf. It also misses tasks that are started over SSH, and not with srun."
    )
