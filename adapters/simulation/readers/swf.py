"""Parses the Standard Workload Format (SWF) of the Parallel Workloads Archive, where -1 means unknown."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from adapters.simulation.readers.lines import parse_rows, validated_jobs, within_range
from adapters.simulation.workload import WorkloadJob
from controller.model.resources import Resources

_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")
_CANCELLED = 5
_PART_OF_A_JOB = (2, 3, 4)
"""The statuses of the extra lines that a swapped-out job has, one for each part of its run."""


class _Record(NamedTuple):
    job: float
    submitted: float
    waited: float
    runtime: float
    cpus: float
    cpu_seconds: float
    kib_used_per_cpu: float
    cpus_asked: float
    time_asked: float
    kib_asked_per_cpu: float
    status: float
    user: float
    group: float
    program: float
    queue: float
    partition: float
    preceding_job: float
    think_time: float

    @property
    def ran(self) -> bool:
        lasted = self.runtime > 0 or (self.runtime == 0 and self.status != _CANCELLED)
        return lasted and max(self.cpus, self.cpus_asked) > 0


def is_swf(text: str) -> bool:
    _, fields = next(_lines(text), (0, [""]))
    return len(fields) > 4 and all(map(_NUMBER.fullmatch, fields[:4]))


def parse_swf(text: str, source: str) -> list[WorkloadJob]:
    """Return the jobs that ran. SWF has no node counts, so each job is on one node."""
    parsed = parse_rows(_lines(text), _record, source)
    records = {line: record for line, record in parsed.items() if record.status not in _PART_OF_A_JOB}
    ran = {line: record for line, record in records.items() if record.ran}
    left_out = {record.job for record in records.values() if not record.ran}
    # Some logs count from 1970.
    start = min((record.submitted for record in ran.values()), default=0)
    by_id = {record.job: record for record in ran.values()}
    jobs = parse_rows(ran.items(), lambda record: _job(record, start, left_out, _real_wait(record, by_id)), source)
    return validated_jobs(jobs, source)


def _lines(text: str) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(text.split("\n"), 1):
        if fields := line.partition(";")[0].split():
            yield number, fields


def _record(fields: list[str]) -> _Record:
    """Parse the fields of one line. The extra fields that some sites append are ignored."""
    count = len(_Record._fields)
    if len(fields) < count:
        raise ValueError(f"the Standard Workload Format has {count} fields, but this line has {len(fields)}")
    for place, field in enumerate(fields[:count], 1):
        if not _NUMBER.fullmatch(field) or float(field) < -1:
            raise ValueError(f"field {place} is {field[:40]!r}, but must be a number, or -1 if it is unknown")
    record = _Record(*map(float, fields[:count]))
    if record.ran and record.submitted < 0:
        raise ValueError("the job has no submit time")
    return record


def _real_wait(record: _Record, ran: Mapping[float, _Record]) -> int | None:
    """A simulated wait begins once the preceding job and the think time are over, so the real one must too."""
    before = ran.get(record.preceding_job) if record.preceding_job > 0 else None
    if record.waited < 0 or (before and before.waited < 0):
        return None
    ready = before.submitted + before.waited + before.runtime + max(0, record.think_time) if before else 0
    return max(0, round(record.waited - max(0, ready - record.submitted)))


def _job(record: _Record, start: float, left_out: Collection[float], real_wait: int | None) -> WorkloadJob:
    cpus = within_range("cpus", math.ceil(record.cpus_asked if record.cpus_asked > 0 else record.cpus))
    kib_per_cpu = record.kib_asked_per_cpu if record.kib_asked_per_cpu > 0 else max(0, record.kib_used_per_cpu)
    depends = record.preceding_job > 0 and record.preceding_job not in left_out
    return WorkloadJob(
        id=f"{record.job:.0f}",
        name=f"program-{_in_letters(int(record.program))}" if record.program >= 0 else "",
        submit_s=within_range("submit_s", round(record.submitted - start)),
        runtime_s=within_range("runtime_s", max(1, round(record.runtime))),
        size=Resources(cpus, within_range("mem_mib", math.ceil(cpus * kib_per_cpu / 1024))),
        time_limit_s=max(0, round(record.time_asked)),
        after=(f"{record.preceding_job:.0f}",) if depends else (),
        lag_s=within_range("lag_s", max(0, round(record.think_time))),
        user=f"user {record.user:.0f}" if record.user >= 0 else "",
        real_wait_s=real_wait,
    )


def _in_letters(number: int) -> str:
    """Spell a number in letters. Forecasts ignore the digits in a job name, and would take all programs for one."""
    return str(number).translate(str.maketrans("0123456789", "abcdefghij"))
