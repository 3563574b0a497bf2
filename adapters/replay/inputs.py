"""The jobs and flavors of a simulation, from files or from the real cluster and cloud."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import anyio

from adapters._shared.errors import Failure, UsageError, as_usage_error
from adapters._shared.files import read_text
from adapters._shared.output import note
from adapters.service.wiring import read_clouds, read_finished_jobs
from adapters.settings.loading import load_settings
from adapters.simulation.readers.accounting import workload_of
from adapters.simulation.readers.flavors import parse_flavors, pool_of
from adapters.simulation.readers.swf import is_swf, parse_swf
from adapters.simulation.readers.table import REQUIRED, is_table, parse_table
from adapters.simulation.workload import SimPool, Site, SkippedRow, Workload
from adapters.slurm.sacct_export import REMEDY, is_sacct, parse_sacct
from controller.model.errors import Misconfigured
from controller.model.pools import DEFAULT_POOL, PoolSpec
from controller.model.units import format_duration

MAX_WORKLOAD_MIB = 256
MAX_LINE_MIB = 1
MAX_FLAVORS_KIB = 1024

_HEAD = 256 * 1024
"""How many characters are read to detect the format, so that a large file of another kind is refused at once."""


def read_workload(path: Path) -> Workload:
    with _reading(path):
        workload = _parse_workload(_workload_text(path), str(path))
    if not workload.jobs and workload.skipped:
        raise UsageError(f"{path} has no job to replay. {_first_skipped(workload)}", REMEDY)
    if not workload.jobs:
        remedy = "Of a log, only jobs that ran and ended count, not steps like 7.0."
        raise UsageError(f"{path} has no job to replay.", remedy)
    return workload


def read_flavors(path: Path, specs: Mapping[str, PoolSpec]) -> Site:
    """Return the file's pools. Those that the settings have too get their `specs`, and their order."""
    unnamed = next(iter(specs)) if len(specs) == 1 else DEFAULT_POOL
    with _reading(path):
        pools = parse_flavors(read_text(path, max_kib=MAX_FLAVORS_KIB), str(path), unnamed)
    if absent := [name for name in specs if name not in pools]:
        note(f"No flavor of {path} has the `pool` {' or '.join(absent)}, so the settings for that do not apply.")
    return _site(pools, specs)


def fetch_workload(config: Path | None, seconds: float) -> Workload:
    finished = anyio.run(read_finished_jobs, load_settings(config), seconds)
    if not finished:
        remedy = "Go further back. `fleetkeeper doctor` tells whether the cluster has accounting."
        raise Failure(f"The scheduler knows of no job that ended in the last {format_duration(seconds)}.", remedy)
    if not (workload := workload_of(finished)).jobs:
        raise Failure(f"The cluster's accounting has no job to replay. {_first_skipped(workload)}", "Go further back.")
    return workload


def fetch_flavors(config: Path | None, specs: Mapping[str, PoolSpec]) -> Site:
    clouds = anyio.run(read_clouds, load_settings(config))
    if clouds.errors:
        # Without one of its pools, the fleet's cost and waits would be those of another fleet.
        pool, error = next(iter(clouds.errors.items()))
        raise Failure(f"The pool {pool} cannot be read. {error}", "To simulate meanwhile, give --flavors FILE.")
    site = _site({name: pool_of(view) for name, view in clouds.views.items()}, specs)
    if not site.all_flavors:
        raise UsageError("The provider lists no flavors.", "Give --flavors FILE.")
    return site


def _site(pools: Mapping[str, SimPool], specs: Mapping[str, PoolSpec]) -> Site:
    known = {name: replace(pools[name], spec=spec) for name, spec in specs.items() if name in pools}
    return Site(pools=known | {name: pool for name, pool in pools.items() if name not in known})


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        with as_usage_error():
            yield
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None


def _workload_text(path: Path) -> str:
    """Reads the file, and stops as soon as it or one of its lines proves too long."""
    longest = MAX_LINE_MIB * 2**20
    pieces: list[str] = []
    # sacct prints a job's name in whatever bytes its user gave, and one such name must not make the file unreadable.
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        size = 0
        # Each piece is read to the end of a line, so only its last line can be too long.
        while piece := file.read(longest // 2) + file.readline(longest + 1):
            pieces.append(piece)
            last_line = piece.removesuffix("\n").rpartition("\n")[2]
            if len(last_line) > longest:
                number = "".join(pieces).removesuffix("\n").count("\n") + 1
                remedy = "Check that it is the right file, and that each job has a line of its own."
                raise Misconfigured(f"{path}, line {number}: it is longer than {MAX_LINE_MIB} MiB.", remedy)
            if (size := size + len(piece)) > MAX_WORKLOAD_MIB * 2**20:
                remedy = "Give sacct -X, fewer columns or a shorter time."
                raise Misconfigured(f"{path} is larger than {MAX_WORKLOAD_MIB} MiB.", remedy)
    return "".join(pieces)


def _parse_workload(text: str, source: str) -> Workload:
    head = text[:_HEAD]
    if is_table(head):
        return Workload(parse_table(text, source))
    if is_swf(head) or source.lower().endswith(".swf"):
        return Workload(parse_swf(text, source))
    if is_sacct(head):
        export = parse_sacct(text, source)
        workload = workload_of(export.jobs)
        skipped = [*(SkippedRow(row.column, row.cause, row.line) for row in export.bad_rows), *workload.skipped]
        return replace(workload, skipped=skipped, unfinished=export.unfinished, assumptions=export.assumptions)
    raise Misconfigured(
        f"{source} has no header that is known." if text.strip() else f"{source} is empty.",
        f"Give UTF-8 text: CSV with the columns {','.join(REQUIRED)}, the output of `sacct -P`, "
        "or the Standard Workload Format.",
    )


def _first_skipped(workload: Workload) -> str:
    row = workload.skipped[0]
    return f"Rows skipped: {len(workload.skipped):,}. The first is {row.place}, for {row.column}: {row.cause}."
