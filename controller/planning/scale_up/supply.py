"""The room that jobs can be planned into: on nodes, on workers on their way, and on workers that we could buy."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto

from controller.model.cloud import WorkerState
from controller.model.cluster import Drain, Job, Node, NodeState
from controller.model.cores import CoreNeeds
from controller.model.phase import Phase
from controller.model.pools import OfferingId
from controller.model.purpose import NO_PURPOSE, Purpose
from controller.model.resources import NOTHING, Resources
from controller.planning.inputs import PlanInput
from controller.planning.scale_up.fit import taken_on, with_parts_of_gpus
from controller.planning.scale_up.forecast import Forecast
from controller.state.lifecycle import ARRIVING, LEAVING
from controller.state.node_specs import NodeSpec
from controller.state.offerings import Offering
from controller.state.roster import Member

# Where jobs run long, a worker is closed to those that it costs over this many times as much as workers of their own.
MUCH_DEARER = 2
# A special or on-demand worker that no job needs gives way to plain or spot ones if it costs this many times as much.
DEARER = 1.25
REGISTERS_WITHIN = 30

# When a running job is expected to end, and what it then frees.
Ending = tuple[float, Resources]


class Standing(IntEnum):
    """How soon a bin can take jobs. Bins are filled in this order."""

    READY = auto()
    DRAINED = auto()
    COMING = auto()
    PLANNED = auto()


@dataclass(eq=False, slots=True)
class Bin:
    """A node, or a worker that is on its way or could be bought, as a bin to pack jobs into."""

    name: str
    standing: Standing
    spec: NodeSpec
    free: Resources
    ready_at: float
    offering: Offering | None = None
    node: str = ""
    running: Sequence[Job] = ()
    endings: Sequence[Ending] = ()
    """When running jobs are expected to free what, in order of time. It is worked out only if jobs wait."""
    oversized: bool = False
    """Whether the worker is kept drained, being a dear one that small jobs could keep alive."""
    unneeded: bool = False
    """Whether the worker has GPUs or memory that none of its running jobs would have bought."""
    pinned_briefly: bool = False
    """Whether all jobs are known to be short, so that a small one would not keep the worker alive for long."""
    undercut: bool = False
    """Whether the worker is kept drained because a cheaper pool has room for work like its own."""
    dearer_than_spot: bool = False
    """Whether the worker is kept drained, being an on-demand one that jobs could keep alive which suit spot."""
    purpose: Purpose = NO_PURPOSE
    reservation: str = ""
    spot: bool = False
    """Whether the worker is a spot one that we could have had on demand."""

    @property
    def weight(self) -> float:
        """That of the flavor on demand, like the worth of a job that it is compared with."""
        return self.offering.weight if self.offering else 0

    @property
    def price(self) -> float | None:
        if self.offering is None:
            return None
        return self.offering.spot.price if self.spot and self.offering.spot else self.offering.price

    @property
    def has_joined(self) -> bool:
        return self.standing < Standing.COMING

    @property
    def is_closed(self) -> bool:
        """Whether the worker is kept drained for its price, also while it idles."""
        return self.oversized or self.undercut

    @property
    def could_be_pinned(self) -> bool:
        """Whether it is closed, and a job that it took could keep it alive for long."""
        return self.undercut or (self.oversized and not self.pinned_briefly)


def planned_bin(offering: Offering, inputs: PlanInput, *, spot: bool = False) -> Bin:
    bin = _new_bin("", Standing.PLANNED, offering, _ready_at(offering, inputs, requested_at=inputs.now), spot=spot)
    bin.oversized = is_dear(offering, inputs)
    return bin


def is_dear(offering: Offering, inputs: PlanInput) -> bool:
    """Whether `policy.drain_oversized` keeps the offering's workers from small jobs."""
    closing = inputs.policy.drain_oversized
    if closing == "never" or (closing == "special" and not offering.special):
        return False
    return offering.weight > MUCH_DEARER * inputs.cheapest_weight


def _new_bin(
    name: str, standing: Standing, offering: Offering, ready_at: float, purpose: Purpose = NO_PURPOSE, *, spot: bool
) -> Bin:
    terms = offering.spot if spot else None
    spec = terms.spec if terms else offering.spec
    return Bin(name, standing, spec, spec.size, ready_at, offering, name, purpose=purpose, spot=terms is not None)


def _ready_at(offering: Offering, inputs: PlanInput, requested_at: float, booted_at: float | None = None) -> float:
    pool = inputs.pools[offering.pool]
    booted_at = max(inputs.now, requested_at + pool.boot_seconds) if booted_at is None else booted_at
    return max(inputs.now, booted_at + pool.join_seconds)


def is_dependable(bin: Bin, inputs: PlanInput) -> bool:
    """Whether jobs can count on the room even if its pool is stale. Its ready nodes go on taking jobs.

    Its drained nodes cannot be resumed, and its new workers are waited for only as long as a worker usually takes.
    """
    pool = inputs.pools[bin.offering.pool] if bin.offering else None
    if pool is None or inputs.counts_on(pool) or bin.standing is Standing.READY:
        return True
    return bin.standing is Standing.COMING and not inputs.deadlines.passed_or_add(
        (pool.cloud.read_at or 0) + pool.lead_time
    )


def pool_of(bin: Bin, inputs: PlanInput) -> str:
    """A node that is not ours counts with the first pool, which is most likely to stand beside it."""
    return bin.offering.pool if bin.offering else next(iter(inputs.pools))


def offerings_of(bins: Iterable[Bin]) -> Counter[Offering]:
    return Counter(bin.offering for bin in bins if bin.offering)


def _is_supply(member: Member, inputs: PlanInput) -> bool:
    """Whether jobs can count on the worker: now, soon, or once we take back our drain."""
    record, node = member.record, member.node
    if record.phase in LEAVING or record.health.fault or record.removal.override or inputs.must_empty(member):
        return False
    if record.phase in ARRIVING:
        if node is not None and node.drain is Drain.ADMIN and not record.joining.inherited_node:
            return False
        if member.cloud_state is WorkerState.UNKNOWN:
            # Replacing it at once would be endless, since its replacement would be listed as unknown too.
            return not inputs.deadlines.passed_or_add(record.since + inputs.policy.boot_timeout)
        # A new worker can drop out of a listing, and is lost only when that is confirmed.
        return member.cloud_state in (WorkerState.BOOTING, WorkerState.ACTIVE, None)
    # After the scheduler's restart, a node is silent until it has registered again.
    just_silent = (
        inputs.snapshot.playbook_is_running or inputs.now < (record.health.unhealthy_since or 0) + REGISTERS_WITHIN
    )
    alive = member.healthy or (member.cloud_state is WorkerState.ACTIVE and just_silent)
    # After a start in the middle of the pool's outage, only the scheduler can tell.
    alive = alive or (member.responds and inputs.pool_of(member).cloud.read_at is None)
    return alive and node is not None and node.drain in (None, Drain.OURS) and not node.takes_no_job


def present_bins(inputs: PlanInput, forecast: Forecast | None) -> list[Bin]:
    return list(_BinBuilder(inputs, forecast).bins())


class _BinBuilder:
    def __init__(self, inputs: PlanInput, forecast: Forecast | None) -> None:
        self._inputs, self._forecast = inputs, forecast
        self._jobs_wait = not all(job.nodes for job in inputs.cluster.jobs)
        self._specs: dict[object, NodeSpec] = {}

    def bins(self) -> Iterator[Bin]:
        inputs = self._inputs
        for node in inputs.roster.others:
            if node.state is NodeState.UP and node.admitted and not (node.drain or node.takes_no_job):
                yield self._on_node(node.name, node, inputs.roster.jobs_on.get(node.name, []), None)
        for member in (member for member in inputs.roster.members if _is_supply(member, inputs)):
            record, offering = member.record, inputs.offerings.get(member.record.offering)
            if record.phase not in ARRIVING and member.node:
                bin = self._on_node(member.name, member.node, member.jobs, offering)
                bin.spot = record.spot and offering is not None and offering.spot is not None
                yield bin
            elif offering:
                booted_at = record.since if record.phase is Phase.CONFIGURING else None
                ready_at = _ready_at(offering, inputs, record.requested_at, booted_at)
                yield _new_bin(
                    member.name, Standing.COMING, offering, ready_at, record.joining.purpose, spot=record.spot
                )
        for name, pool in inputs.pools.items():
            for launch in pool.state.pending_launches:
                if offering := inputs.offerings.get(OfferingId(name, launch.flavor)):
                    ready_at = _ready_at(offering, inputs, launch.at)
                    for n in range(launch.awaited):
                        yield _new_bin("", Standing.COMING, offering, ready_at, launch.purpose(n), spot=launch.spot)

    def _on_node(self, name: str, node: Node, jobs: Sequence[Job], offering: Offering | None) -> Bin:
        spec = self._spec(node)
        used = with_parts_of_gpus(node.size, node.used) if node.size.generic else node.used
        # Where a partition's jobs may have only some CPUs of a node, each of them takes more than the node shows.
        capped = [job for job in jobs if (cores := job.needs[0].cores) and cores.max_cpus]
        unusable = sum(max(0, _held_by(job, spec).cpus - job.needs[0].size.cpus) for job in capped)
        free = node.size.minus(used._replace(cpus=used.cpus + unusable, mem_mib=used.mem_mib * spec.counts_memory))
        serves = node.admitted and node.state is NodeState.UP
        standing = Standing.DRAINED if node.drain else Standing.READY if serves else Standing.COMING
        bin = Bin(name, standing, spec, free, self._inputs.now, offering, node.name, jobs, reservation=node.reservation)
        if (forecast := self._forecast) and self._jobs_wait:
            taken = ((job, _held_by(job, spec)) for job in jobs)
            bin.endings = sorted((forecast.end_of(job), size) for job, size in taken if size is not NOTHING)
        return bin

    def _spec(self, node: Node) -> NodeSpec:
        cluster = self._inputs.cluster
        features = node.features if node.admitted else node.features | cluster.new_node_features
        traits = node.size, node.queues or None, features, node.gpu_type, node.topology
        if traits not in self._specs:
            self._specs[traits] = NodeSpec(*traits, cluster.counts_memory, cluster.counts_scratch)
        return self._specs[traits]


def _held_by(job: Job, spec: NodeSpec) -> Resources:
    """Returns what a running job frees when it ends. Its size is what it got, in whole cores already."""
    needs = job.needs[0]
    if needs.cores:
        needs = needs._replace(cores=CoreNeeds(max_cpus=needs.cores.max_cpus))
    return taken_on(spec, needs) or NOTHING
