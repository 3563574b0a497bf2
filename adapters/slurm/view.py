"""Builds the `ClusterView` from the output of Slurm's programs, which `Slurm.observe` has run."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

from adapters.slurm.config import SlurmConfig
from adapters.slurm.holds import free_licences
from adapters.slurm.jobs import DetailsKey, JobReader, exclusions
from adapters.slurm.needs import JobDetails
from adapters.slurm.node_records import NodeRecord, read_node_records
from adapters.slurm.nodes import may_be_worker, read_nodes, read_partitions
from adapters.slurm.settings import SlurmSettings
from adapters.slurm.table import Separators
from controller.model.cluster import ClusterView, Job, Node, Queue
from controller.model.errors import Unavailable
from controller.model.resources import Needs, Resources


@dataclass(frozen=True, kw_only=True)
class Outputs:
    """What Slurm's programs printed in one read of the cluster."""

    config: SlurmConfig
    separators: Separators
    nodes: bytes
    jobs: bytes
    partitions: bytes
    node_records: bytes = b""
    licences: bytes = b""
    exclusions: bytes = b""


class ParsedView(NamedTuple):
    view: ClusterView
    ambiguous_jobs: Mapping[DetailsKey, Needs]
    """The jobs whose needs depend on `JobDetails`, whether or not `parse` was given those."""


class InconsistentRead(Unavailable):
    """The programs' outputs contradict each other, as when the cluster changed between two of them."""


@contextmanager
def parsing(program: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise Unavailable(f"Cannot understand {program}: {error}.") from None


def parse(outputs: Outputs, settings: SlurmSettings, details: Mapping[DetailsKey, JobDetails]) -> ParsedView:
    with parsing("sinfo"):
        nodes = read_nodes(outputs.nodes, outputs.separators, settings.adopted_drain_reasons).values()
    with parsing("scontrol"):
        partitions = read_partitions(outputs.partitions)
        records = read_node_records(outputs.node_records, outputs.config)
    reader = JobReader(
        outputs.config,
        outputs.separators,
        closed_partitions=frozenset(name for name, state in partitions.items() if state in ("DOWN", "INACTIVE")),
        excluded_nodes=exclusions(outputs.exclusions),
        free_licences=free_licences(outputs.licences),
        details=details,
    )
    with parsing("squeue"):
        jobs = reader.read(outputs.jobs)

    occupied: dict[str, list[Job]] = {}
    for job in jobs:
        for name in job.nodes:
            occupied.setdefault(name, []).append(job)
    if not jobs and any(node.used.cpus for node in nodes):
        raise InconsistentRead("squeue shows no job, although sinfo shows CPUs in use.")
    if occupied and not nodes:
        raise InconsistentRead("sinfo shows no node, although squeue shows running jobs.")
    view = ClusterView(
        jobs=jobs,
        nodes=tuple(
            _corrected(node, records.get(node.name), occupied.get(node.name, []))
            for node in nodes
            if may_be_worker(node.name, settings, outputs.config)
        ),
        queues=tuple(Queue(name, open=state == "UP") for name, state in partitions.items()),
        counts_memory=outputs.config.counts_memory,
        counts_scratch=any(node.size.tmp_mib for node in nodes),
    )
    return ParsedView(view, reader.ambiguous_jobs)


def _corrected(node: Node, record: NodeRecord | None, jobs: list[Job]) -> Node:
    """Returns sinfo's node, corrected by scontrol's record of it and by the jobs that squeue shows on it."""
    # sinfo includes the cores and memory that Slurm reserves. A node that was deleted in between has no record.
    size = node.size.minus(record.reserved) if record else node.size
    held = reduce(Resources.plus, (job.needs[0].size for job in jobs), Resources())
    # A job can start or end between sinfo and squeue. Counting it both as waiting and as load would buy a worker.
    # So squeue wins if it shows less in use, except with a multi-node job, whose share of each node it does not tell.
    sinfo_is_stale = held.cpus < node.used.cpus and all(len(job.nodes) == 1 for job in jobs)
    # A suspended job leaves its node looking idle.
    return replace(node, size=size, used=held if sinfo_is_stale else node.used, busy=node.busy or bool(jobs))
