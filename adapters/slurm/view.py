"""Builds the `ClusterView` from the output of Slurm's programs, which `Slurm.observe` has run."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import NamedTuple

from adapters.slurm.assoc_mgr import Accounting
from adapters.slurm.config import SlurmConfig
from adapters.slurm.eligibility import ClusterRules
from adapters.slurm.holds import free_licences
from adapters.slurm.jobs import DetailsKey, JobReader, exclusions
from adapters.slurm.limits import Owner
from adapters.slurm.needs import JobDetails
from adapters.slurm.node_records import NodeRecord, read_node_records
from adapters.slurm.nodes import is_placeholder, may_be_worker, read_nodes
from adapters.slurm.partitions import read_partitions
from adapters.slurm.reservations import Reservation, read_reservations
from adapters.slurm.settings import SlurmSettings
from adapters.slurm.table import Separators
from controller.model.cluster import ClusterView, Job, Node, Placeholder, Queue
from controller.model.errors import Unavailable
from controller.model.resources import Needs, Resources
from controller.model.units import HOUR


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
    reservations: bytes = b""
    accounting: Accounting = field(default_factory=Accounting)
    had_threads: bool = False
    """Whether an earlier read has shown a node with several threads in a core."""
    now: float = 0


class ParsedView(NamedTuple):
    view: ClusterView
    ambiguous_jobs: Mapping[DetailsKey, Needs]
    """The jobs whose needs depend on `JobDetails`, whether or not `parse` was given those."""
    owners: Collection[Owner]
    """Whose limits apply to the waiting jobs."""
    has_threads: bool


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
        reservations = read_reservations(outputs.reservations)
    licences, is_static = free_licences(outputs.licences), outputs.config.max_nodes <= len(records)
    rules = ClusterRules(outputs.config, partitions, reservations, licences, outputs.accounting, is_static, outputs.now)
    has_threads = outputs.had_threads or any(each.topology and each.topology.threads > 1 for each in records.values())
    reader = JobReader(rules, outputs.separators, exclusions(outputs.exclusions), details, has_threads)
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
    workers = (node for node in nodes if may_be_worker(node.name, settings, outputs.config))
    corrected = (_corrected(node, records.get(node.name), occupied.get(node.name, [])) for node in workers)
    placeholders = [record for record in records.values() if is_placeholder(record.name, settings)]
    expecting = {name for record in placeholders for name in record.partitions}
    # A new dynamic node would not be in a reservation of all nodes, so the jobs that wait for it need these.
    soon = {name for name, each in reservations.items() if not is_static and each.start < outputs.now + HOUR}
    awaited = soon & reader.named_reservations
    view = ClusterView(
        jobs=jobs,
        nodes=tuple(_with_reservations(node, reservations.values(), awaited, outputs.now) for node in corrected),
        queues=tuple(
            Queue(name, open=each.state == "UP", expects_workers=name in expecting or not (expecting and each.nodes))
            for name, each in partitions.items()
        ),
        placeholders=frozenset(Placeholder(record.size, record.gpu_type, record.topology) for record in placeholders),
        counts_memory=outputs.config.counts_memory,
        counts_scratch=any(node.size.tmp_mib for node in nodes),
        is_private=outputs.config.is_private,
    )
    return ParsedView(view, reader.ambiguous_jobs, reader.owners, has_threads)


def _corrected(node: Node, record: NodeRecord | None, jobs: list[Job]) -> Node:
    """Returns sinfo's node, corrected by scontrol's record of it and by the jobs that squeue shows on it."""
    # sinfo includes the cores and memory that Slurm reserves. A node that was deleted in between has no record.
    size = node.size.minus(record.reserved) if record else node.size
    held = reduce(Resources.plus, (job.needs[0].size for job in jobs), Resources())
    # A job can start or end between sinfo and squeue. Counting it both as waiting and as load would buy a worker.
    # So squeue wins if it shows less in use, except with a multi-node job, whose share of each node it does not tell.
    sinfo_is_stale = held.cpus < node.used.cpus and all(len(job.nodes) == 1 for job in jobs)
    used = held if sinfo_is_stale else node.used
    if held.generic:
        # For the shards in use, 22.05's sinfo shows the number of GPUs that they are on.
        used = used._replace(generic=Resources.largest((used, held)).generic)
    # A suspended job leaves its node looking idle.
    node = replace(node, size=size, used=used, busy=node.busy or bool(jobs))
    return replace(node, topology=record.topology, for_system=record.reserved, weight=record.weight) if record else node


def _with_reservations(node: Node, reservations: Iterable[Reservation], awaited: Collection[str], now: float) -> Node:
    """Names a reservation that counts on the node. One of all nodes does so only if it is `awaited`."""
    own = [each for each in reservations if node.name in each.nodes and now < each.end]
    if not own:
        return node
    particular = [each for each in own if not each.is_of_all_nodes or each.name in awaited]
    first = min(particular, key=lambda each: each.start).name if particular else ""
    is_set_aside = node.reserved and any(each.is_active(now) for each in particular)
    return replace(node, reservation=first, reserved=is_set_aside)
