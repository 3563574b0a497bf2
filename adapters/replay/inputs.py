"""The jobs and flavors of a simulation, from files or from the real cluster and cloud."""

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import anyio

from adapters._shared.errors import Failure, UsageError, as_usage_error
from adapters._shared.output import note
from adapters.service.prices import offerings_of
from adapters.service.wiring import read_clouds, read_finished_jobs
from adapters.settings.loading import load_settings
from adapters.simulation.readers.accounting import workload_of
from adapters.simulation.readers.flavors import is_listing, parse_flavors, parse_listing, pool_of
from adapters.simulation.readers.swf import is_swf, parse_swf
from adapters.simulation.readers.table import REQUIRED, is_table, parse_table
from adapters.simulation.workload import SimPool, Site, SkippedRow, Workload, WorkloadJob
from adapters.slurm.sacct_export import REMEDY, Export, is_sacct, parse_sacct
from controller.model.errors import Misconfigured
from controller.model.pools import DEFAULT_POOL, OfferingId, PoolSpec
from controller.model.units import format_duration, some_of
from controller.state.records import State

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
        text = _flavors_text(path)
        if is_listing(text):
            site = parse_listing(text, str(path), unnamed)
        else:
            site = Site(pools=parse_flavors(text, str(path), unnamed))
    if is_listing(text) and any(flavor.available is not None for flavor in site.all_flavors):
        note(f"The quota is what was `available` when {path} was saved, without what the workers of that time took.")
    if absent := [name for name in specs if name not in site.pools]:
        note(f"No flavor of {path} has the `pool` {' or '.join(absent)}, so the settings for that do not apply.")
    return replace(site, pools=_with_specs(site.pools, specs))


def fetch_workload(config: Path | None, seconds: float) -> Workload:
    finished = anyio.run(read_finished_jobs, load_settings(config), seconds)
    if not finished:
        remedy = "Go further back. `fleetkeeper doctor` tells whether the cluster has accounting."
        raise Failure(f"The scheduler knows of no job that ended in the last {format_duration(seconds)}.", remedy)
    if not (workload := workload_of(finished)).jobs:
        raise Failure(f"The cluster's accounting has no job to replay. {_first_skipped(workload)}", "Go further back.")
    return workload


def fetch_flavors(config: Path | None, specs: Mapping[str, PoolSpec], learnt: State) -> Site:
    """Return the providers' pools, with the sizes that `fleetkeeper flavors` shows."""
    settings = load_settings(config)
    clouds = anyio.run(read_clouds, settings)
    if clouds.errors:
        # Without one of its pools, the fleet's cost and waits would be those of another fleet.
        pool, error = next(iter(clouds.errors.items()))
        raise Failure(f"The pool {pool} cannot be read. {error}", "To simulate meanwhile, give --flavors FILE.")
    sizes = {each.id: each.spec.size for each in offerings_of(clouds.flavors, settings.policy, learnt)}
    pools = {name: pool_of(view) for name, view in clouds.views.items()}
    for name, listed in pools.items():
        flavors = [replace(each, size=sizes[OfferingId(name, each.name)]) for each in listed.flavors]
        pools[name] = replace(listed, flavors=flavors)
    site = Site(pools=_with_specs(pools, specs), currency=settings.currency)
    if not site.all_flavors:
        raise UsageError("The provider lists no flavors.", "Give --flavors FILE.")
    return site


def _with_specs(pools: Mapping[str, SimPool], specs: Mapping[str, PoolSpec]) -> dict[str, SimPool]:
    known = {name: replace(pools[name], spec=spec) for name, spec in specs.items() if name in pools}
    return known | {name: pool for name, pool in pools.items() if name not in known}


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        with as_usage_error():
            yield
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None


def _open_text(path: Path, errors: str) -> io.TextIOWrapper:
    """Opens UTF-8, or the UTF-16 that PowerShell's `>` makes of a command's output."""
    file = path.open("rb")
    return io.TextIOWrapper(file, json.detect_encoding(file.peek(4)), errors)


def _flavors_text(path: Path) -> str:
    with _open_text(path, errors="strict") as file:
        text = file.read(MAX_FLAVORS_KIB * 1024 + 1)
    if len(text) > MAX_FLAVORS_KIB * 1024:
        raise Misconfigured(f"{path} is larger than {MAX_FLAVORS_KIB} KiB.", "Check that it is the right file.")
    return text


def _workload_text(path: Path) -> str:
    """Reads the file, and stops as soon as it or one of its lines proves too long."""
    longest = MAX_LINE_MIB * 2**20
    pieces: list[str] = []
    # sacct prints a job's name in whatever bytes its user gave, and one such name must not make the file unreadable.
    with _open_text(path, errors="replace") as file:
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
        return _of_swf(parse_swf(text, source))
    if is_sacct(head):
        return _of_export(parse_sacct(text, source))
    raise Misconfigured(
        f"{source} has no header that is known." if text.strip() else f"{source} is empty.",
        f"Give UTF-8 text: CSV with the columns {','.join(REQUIRED)}, the output of `sacct -P`, "
        "or the Standard Workload Format.",
    )


def _of_swf(jobs: Sequence[WorkloadJob]) -> Workload:
    untimed = [job.id for job in jobs if job.real_wait_s is None]
    lacking = [f"The real waits are not shown, since the log lacks those of the jobs {some_of(untimed)}."]
    return Workload(jobs, assumptions=lacking if untimed else ())


def _of_export(export: Export) -> Workload:
    workload, assumptions = workload_of(export.jobs, tells_waits=export.tells_waits), [*export.assumptions]
    if not export.tells_waits:
        assumptions.insert(0, "The real waits are not shown, since they need the columns Eligible and Start.")
    elif export.waits_include_holds:
        assumptions.insert(0, "There is no Eligible column, so only the real waits include holds and dependencies.")
    skipped = [*(SkippedRow(row.column, row.cause, row.line) for row in export.bad_rows), *workload.skipped]
    return replace(workload, skipped=skipped, unfinished=export.unfinished, assumptions=assumptions)


def _first_skipped(workload: Workload) -> str:
    row = workload.skipped[0]
    return f"Rows skipped: {len(workload.skipped):,}. The first is {row.place}, for {row.column}: {row.cause}."
