"""The jobs and the flavors of a simulation, from files or from the real cluster and cloud."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import anyio

from adapters._shared.files import read_text
from adapters.cli.errors import Failure, Mistake
from adapters.cli.settings.loading import load_settings
from adapters.cli.settings.model import Settings
from adapters.cli.wiring import open_cluster, read_cloud
from adapters.simulation.readers.accounting import Workload, workload_of
from adapters.simulation.readers.flavors import parse_flavors, site_of
from adapters.simulation.readers.swf import is_swf, parse_swf
from adapters.simulation.readers.table import REQUIRED, is_table, parse_table
from adapters.simulation.workload import Site
from adapters.slurm.saved import is_sacct, parse_sacct
from controller.errors import Misconfigured
from controller.model.cluster import FinishedJob
from controller.units import format_duration

T = TypeVar("T")

MAX_WORKLOAD_KIB = 64 * 1024
MAX_FLAVORS_KIB = 1024


def read_workload(path: Path) -> Workload:
    workload = _read(path, _parse_workload, MAX_WORKLOAD_KIB)
    if not workload.jobs:
        raise Mistake(
            f"{path} has no job to replay.", "Of a log, only jobs that ran and ended count, not steps like 7.0."
        )
    return workload


def read_flavors(path: Path) -> Site:
    return _read(path, parse_flavors, MAX_FLAVORS_KIB)


def fetch_workload(config: Path | None, seconds: float) -> Workload:
    finished = anyio.run(_finished_since, load_settings(config), time.time() - seconds)
    if not finished:
        raise Failure(
            f"The scheduler knows of no job that ended in the last {format_duration(seconds)}.",
            "Go further back. `fleetkeeper doctor` tells whether the cluster has accounting.",
        )
    return workload_of(finished, "The cluster's accounting")


def fetch_flavors(config: Path | None) -> Site:
    site = site_of(anyio.run(read_cloud, load_settings(config)))
    if not site.flavors:
        raise Mistake("The provider lists no flavors.", "Give --flavors FILE.")
    return site


async def _finished_since(settings: Settings, since: float) -> Sequence[FinishedJob]:
    async with open_cluster(settings) as cluster:
        return await cluster.scheduler.history(since)


def _read(path: Path, parse: Callable[[str, str], T], max_kib: int) -> T:
    try:
        return parse(read_text(path, max_kib=max_kib), str(path))
    except OSError as error:
        raise Mistake(f"Cannot read {path}: {error.strerror}.") from None
    except Misconfigured as error:
        raise Mistake(error.detail, error.remedy) from None


def _parse_workload(text: str, source: str) -> Workload:
    if is_table(text):
        return Workload(parse_table(text, source))
    if is_swf(text) or source.lower().endswith(".swf"):
        return Workload(parse_swf(text, source))
    if is_sacct(text):
        return workload_of(parse_sacct(text, source), source)
    raise Misconfigured(
        f"{source} has no header that is known." if text.strip() else f"{source} is empty.",
        f"Give CSV with the columns {','.join(REQUIRED)}, the output of `sacct -P`, or the Standard Workload Format.",
    )
