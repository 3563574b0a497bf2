"""Reads `autoscaling.csv`, from the old script or from fleetkeeper, as a timeline for the report."""

import csv
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from adapters.denbi.files.csv_rows import RowKind
from adapters.telemetry.recorder import LONGEST_SILENCE
from adapters.telemetry.timeline import Load, Mark, MarkKind, Sample, Timeline
from controller.model.errors import Misconfigured
from controller.model.units import MINUTE

MAX_MIB = 128

_Amount = Annotated[float, Field(ge=0, lt=1e13)]
_ROW_KINDS = {kind.value: kind for kind in RowKind}
_MARK_KINDS = {
    **dict.fromkeys((RowKind.JOINED, RowKind.ADDED_BY_HAND), MarkKind.LAUNCHED),
    **dict.fromkeys((RowKind.DELETED, RowKind.OVERSIZED_DELETED, RowKind.BROKEN_DELETED), MarkKind.DELETED),
    **dict.fromkeys((RowKind.STUCK, RowKind.BOOT_FAILED, RowKind.DOWN), MarkKind.FAILED),
}


class _ParsedRow(BaseModel):
    time: Annotated[float, Field(ge=1e9, lt=1e10)]
    scale: Annotated[Literal["C", "U", "D", "Y", "X", "L", "E", "A", "M", "I"], BeforeValidator(str.upper)]
    worker_cnt_use: _Amount
    worker_cnt_free: _Amount
    cpu_alloc: _Amount
    cpu_idle: _Amount
    mem_alloc: _Amount
    mem_idle: _Amount
    jobs_cnt_running: _Amount
    job_cnt_pending: _Amount
    jobs_cpu_alloc: _Amount
    jobs_mem_alloc: _Amount
    w_change: str
    reason: int
    credit: _Amount


def read_csv(path: Path) -> tuple[Timeline, list[str]]:
    """Return the timeline, and the line and column of each unreadable row, such as one cut short by a crash."""
    moments, skipped, credit = [], [], 0.0
    for line, cells in _records(path):
        try:
            row = _ParsedRow.model_validate(cells)
        except ValidationError as error:
            skipped.append(f"line {line}, column {error.errors()[0]['loc'][0]}")
            continue
        # Only samples have the cost.
        credit = row.credit if row.scale == "C" else credit
        moments.append((row.time, _load(row, credit), _marks(row)))
    if not moments:
        cause = f"No row of {path} can be read; see {skipped[0]}." if skipped else f"{path} has no rows yet."
        raise Misconfigured(cause, "Give a file as the service wrote it.")
    moments.sort(key=lambda moment: moment[0])
    ends = [at for at, _, _ in moments[1:]] + [moments[-1][0] + MINUTE]
    samples = [
        Sample(at, end if end - at <= LONGEST_SILENCE else at + MINUTE, load, marks=marks)
        for (at, load, marks), end in zip(moments, ends, strict=True)
    ]
    return Timeline(path.name, samples), skipped


def _records(path: Path) -> Iterator[tuple[int, Mapping[str, str]]]:
    try:
        if path.stat().st_size > MAX_MIB << 20:
            raise Misconfigured(f"{path} is larger than {MAX_MIB} MiB.", "Copy the header and the rows that you need.")
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            # Each line is parsed alone, so that an unclosed quote does not swallow the rows after it.
            rows = ([cell.strip() for cell in next(csv.reader([line], skipinitialspace=True))] for line in file)
            filled = ((number, cells) for number, cells in enumerate(rows, 1) if any(cells))
            header = [name.lower() for name in next(filled, (0, []))[1]]
            if missing := [name for name in _ParsedRow.model_fields if name not in header]:
                remedy = "Give an autoscaling.csv in UTF-8, with its header first and commas between the columns."
                raise Misconfigured(f"The first row of {path} has no column `{missing[0]}`.", remedy)
            yield from ((number, dict(zip(header, cells, strict=False))) for number, cells in filled)
    except OSError as error:
        raise Misconfigured(f"Cannot read {path}: {error.strerror}.", "The service writes it as it runs.") from None
    except csv.Error as error:
        raise Misconfigured(f"{path} is not a CSV file ({error}).", "Give a file as the service wrote it.") from None


def _load(row: _ParsedRow, credit: float) -> Load:
    return Load(
        busy_workers=row.worker_cnt_use,
        idle_workers=row.worker_cnt_free,
        cpus=row.cpu_alloc + row.cpu_idle,
        cpus_used=row.jobs_cpu_alloc,
        mem_mib=row.mem_alloc + row.mem_idle,
        mem_mib_used=row.jobs_mem_alloc,
        running_jobs=row.jobs_cnt_running,
        waiting_jobs=row.job_cnt_pending,
        cost_per_hour=credit,
    )


def _marks(row: _ParsedRow) -> tuple[Mark, ...]:
    kind = _ROW_KINDS.get((row.scale, row.reason))
    if kind in (None, RowKind.SAMPLE, RowKind.RESUMED):
        return ()
    words = kind.name.lower().replace("_", " ")
    if kind in _MARK_KINDS:
        count = int(row.w_change[:6]) if row.w_change.isdecimal() else 1
        return (Mark(row.time, _MARK_KINDS[kind], words, count),)
    return (Mark(row.time, MarkKind.PROBLEM, f"{words}: {row.w_change}" if row.scale == "L" else words),)
