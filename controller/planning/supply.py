"""The room that jobs can be planned into: on nodes, on workers on their way, and on workers that we could buy."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto

from controller.catalogue import Machine, Offer
from controller.lifecycle import ARRIVING, LEAVING
from controller.model.cloud import WorkerState
from controller.model.cluster import Drain, Job, Node, NodeState
from controller.model.phase import Phase
from controller.model.resources import Needs, Resources
from controller.planning.demand import Shapes
from controller.planning.forecast import Forecast
from controller.planning.situation import Situation
from controller.roster import Member
from controller.units import MINUTE

# A worker is closed to small jobs only if it costs this many times the cheapest, and the cluster has long jobs.
MUCH_DEARER = 2
LONG_JOB = 30 * MINUTE
REGISTERS_WITHIN = 30

Ending = tuple[float, Resources]


class Standing(IntEnum):
    """In the order in which room is used."""

    READY = auto()
    DRAINED = auto()
    COMING = auto()
    PLANNED = auto()


@dataclass(eq=False, slots=True)
class Room:
    name: str
    standing: Standing
    machine: Machine
    free: Resources
    ready_at: float
    offer: Offer | None = None
    node: str = ""
    running: Sequence[Job] = ()
    endings: Sequence[Ending] = ()
    """When running jobs are expected to free what, in order of time."""
    closed_until: float | None = None
    """If small jobs could pin it: when it should be empty."""
    limited: Mapping[Needs, int] = field(default_factory=dict)
    """The number of its running jobs that have a limit per node."""

    @property
    def weight(self) -> float:
        return self.offer.weight if self.offer else 0


def planned_room(offer: Offer, situation: Situation) -> Room:
    return Room("", Standing.PLANNED, offer.machine, offer.machine.size, situation.now + situation.lead_time, offer)


def offers_of(rooms: Iterable[Room]) -> Counter[Offer]:
    return Counter(room.offer for room in rooms if room.offer)


def _is_supply(member: Member, situation: Situation) -> bool:
    """Whether we can count on it now, soon, or once we take back our drain."""
    record, node = member.record, member.node
    if record.phase in LEAVING or record.fault or record.order:
        return False
    if record.phase in ARRIVING:
        if node is not None and node.drain is Drain.ADMIN and not record.inherited_node:
            return False
        if member.state is WorkerState.UNKNOWN:
            # Its replacement would be listed with the same word, and be replaced in turn.
            return not situation.reached(record.requested_at + situation.policy.boot_timeout)
        # A new worker can drop out of a listing, and is lost only when that is confirmed.
        return member.state in (WorkerState.BOOTING, WorkerState.ACTIVE, None)
    # After the scheduler's restart, a node is silent until it has registered again.
    just_silent = situation.snapshot.playbook_runs or situation.now < (record.odd_since or 0) + REGISTERS_WITHIN
    alive = member.healthy or (member.state is WorkerState.ACTIVE and just_silent)
    return alive and node is not None and node.drain in (None, Drain.OURS) and not node.reserved


def present_rooms(situation: Situation, shapes: Shapes, forecast: Forecast | None) -> list[Room]:
    return list(_Survey(situation, shapes, forecast).rooms())


class _Survey:
    def __init__(self, situation: Situation, shapes: Shapes, forecast: Forecast | None) -> None:
        self._situation, self._shapes, self._forecast = situation, shapes, forecast
        self._machines: dict[object, Machine] = {}

    def rooms(self) -> Iterator[Room]:
        situation = self._situation
        for node in situation.roster.others:
            if node.state is NodeState.UP and node.admitted and not (node.drain or node.reserved):
                yield self._on_node(node.name, node, situation.roster.jobs_on.get(node.name, []), None)
        for member in (member for member in situation.roster.members if _is_supply(member, situation)):
            record, offer = member.record, situation.offers.get(member.record.flavor)
            if record.phase not in ARRIVING and member.node:
                yield self._on_node(member.name, member.node, member.jobs, offer)
            elif offer:
                booted = record.since if record.phase is Phase.CONFIGURING else self._booted(record.requested_at)
                yield self._coming(member.name, offer, booted)
        for intent in situation.memory.intents:
            if offer := situation.offers.get(intent.flavor):
                yield from (self._coming("", offer, self._booted(intent.at)) for _ in range(intent.count))

    def _booted(self, requested_at: float) -> float:
        return max(self._situation.now, requested_at + self._situation.boot_seconds)

    def _coming(self, name: str, offer: Offer, booted: float) -> Room:
        ready_at = max(self._situation.now, booted + self._situation.join_seconds)
        return Room(name, Standing.COMING, offer.machine, offer.machine.size, ready_at, offer, node=name)

    def _on_node(self, name: str, node: Node, jobs: Sequence[Job], offer: Offer | None) -> Room:
        machine = self._machine(node)
        free = node.size.minus(node.used if machine.counts_memory else node.used._replace(mem_mib=0))
        serves = node.admitted and node.state is NodeState.UP
        standing = Standing.DRAINED if node.drain else Standing.READY if serves else Standing.COMING
        room = Room(name, standing, machine, free, self._situation.now, offer, node.name, jobs)
        room.limited = Counter(job.needs[0] for job in jobs if job.needs[0].max_per_node)
        if forecast := self._forecast:
            taken = ((job, self._shapes.of(job.needs[0]).taken_on(machine)) for job in jobs)
            room.endings = sorted((forecast.end_of(job), size) for job, size in taken if size)
        if offer and self._could_be_pinned(offer, free):
            room.closed_until = room.endings[-1][0] if room.endings else self._situation.now
        return room

    def _machine(self, node: Node) -> Machine:
        cluster = self._situation.cluster
        features = node.features if node.admitted else node.features | cluster.new_node_features
        traits = node.size, node.queues or None, features, node.gpu_type
        if traits not in self._machines:
            self._machines[traits] = Machine(*traits, cluster.counts_memory, cluster.counts_scratch)
        return self._machines[traits]

    def _could_be_pinned(self, offer: Offer, free: Resources) -> bool:
        """Whether a long job that a much cheaper worker could run might land on it."""
        closing = self._situation.policy.drain_oversized
        if closing == "never" or (closing == "special" and not offer.special):
            return False
        if self._forecast and self._forecast.longest < LONG_JOB:
            return False
        cheapest = next((other.weight for other in self._situation.offers.values() if other.allowed), offer.weight)
        return free.cpus > 0 and offer.weight > MUCH_DEARER * cheapest
