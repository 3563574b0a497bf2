"""The state of a simulation: machines, the queue and a first-come, first-served scheduler, in whole seconds.

The world does not advance by itself. Call `catch_up` before reading or changing it.
"""

import heapq
import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum, auto
from itertools import count

from adapters.simulation.virtual_time import elapsed
from adapters.simulation.workload import Site, WorkloadJob
from controller.model.cloud import Flavor, WorkerState
from controller.model.cluster import ON_DEMAND_FEATURE, Drain
from controller.model.pools import DEFAULT_POOL
from controller.model.resources import Resources


class Step(IntEnum):
    """The order in which the actions due in the same second run. Jobs are scheduled after all of them."""

    FINISH = auto()
    SUBMIT = auto()
    OTHER = auto()


@dataclass(eq=False)
class Machine:
    name: str
    flavor: Flavor
    created_at: int
    state: WorkerState = WorkerState.BOOTING
    deleted_at: int | None = None
    pool: str = DEFAULT_POOL
    spot: bool = False
    reclaimed: bool = False
    """Whether the cloud has taken the machine back, or has given notice that it will."""
    interrupted_at: int | None = None
    """When the cloud took the machine back. It stays listed until it is deleted, but takes no quota or money."""

    @property
    def ended_at(self) -> int | None:
        return self.deleted_at if self.interrupted_at is None else self.interrupted_at

    @property
    def price(self) -> float | None:
        return self.flavor.spot_price if self.spot else self.flavor.price

    @property
    def features(self) -> frozenset[str]:
        return frozenset(() if self.spot or self.flavor.spot_price is None else [ON_DEMAND_FEATURE])


@dataclass(eq=False)
class SimNode:
    machine: Machine
    free: Resources
    drain: Drain | None = None
    responds: bool = True
    jobs: list["SimJob"] = field(default_factory=list)


@dataclass(eq=False)
class SimJob:
    spec: WorkloadJob
    visible_at: int | None = None
    started_at: int | None = None
    ended_at: int | None = None
    nodes: list[SimNode] = field(default_factory=list)
    runs: int = 0
    completed: bool = False
    predecessors_left: int = 0
    held: bool = False
    marked: bool = False
    """Whether the job has the mark by which the controller knows a hold as its own."""
    lost_seconds: int = 0
    """How long it ran on workers that the cloud then took back."""


class World:
    def __init__(self, site: Site, jobs: Iterable[WorkloadJob] = ()) -> None:
        self.site = site
        self.now = 0
        self.machines: list[Machine] = []
        """The machines that are not deleted, in order of creation."""
        self.deleted: list[Machine] = []
        self.nodes: dict[str, SimNode] = {}
        self.jobs: dict[str, SimJob] = {}
        self.waiting: list[SimJob] = []
        self.running: dict[str, SimJob] = {}
        self.unfinished = 0
        self.queue_open = True
        self.events: list[dict[str, object]] = []
        self.version = 0
        """A counter that goes up with every change to the scheduler's view, so that the view can be cached."""
        self.steps_taken = 0
        self.last_run_ended_at = 0
        self._random = random.Random(site.seed)
        self._scheduled: list[tuple[int, Step, int, Callable[[], None]]] = []
        self._order = count()
        self._successors: dict[str, list[SimJob]] = defaultdict(list)
        self.submit(jobs)

    def at(self, second: int, action: Callable[[], None], step: Step = Step.OTHER) -> None:
        heapq.heappush(self._scheduled, (max(second, self.now), step, next(self._order), action))

    @property
    def next_step_at(self) -> float:
        """The second before which the world does not change by itself."""
        return self._scheduled[0][0] if self._scheduled else math.inf

    def catch_up(self) -> None:
        until, scheduled = int(elapsed()), self._scheduled
        while scheduled and scheduled[0][0] <= until:
            self.now = scheduled[0][0]
            while scheduled and scheduled[0][0] == self.now:
                heapq.heappop(scheduled)[3]()
            self.schedule()
            self.steps_taken += 1
        self.now = until

    def record(self, event: str, **fields: object) -> None:
        self.events.append({"t": self.now, "event": event, **fields})
        self.version += 1

    def record_of(self, machine: Machine, event: str) -> None:
        """An interruption is a worker's last event, whatever the controller does to clean up after it."""
        if machine.interrupted_at is None:
            self.record(event, worker=machine.name)
        else:
            self.version += 1

    def submit(self, specs: Iterable[WorkloadJob]) -> None:
        for spec in specs:
            predecessors = set(spec.after)
            job = self.jobs[spec.id] = SimJob(spec, predecessors_left=len(predecessors))
            self.unfinished += 1
            for predecessor in predecessors:
                self._successors[predecessor].append(job)
            if not predecessors:
                self._appear_at(job, spec.submit_s)

    def schedule(self) -> None:
        """Start each waiting job on the first nodes that have room. Nothing is reserved for a job that must wait."""
        if not (self.waiting and self.queue_open):
            return
        open_nodes = self.open_nodes()
        self.waiting.sort(key=lambda job: (job.visible_at, len(job.spec.id), job.spec.id))
        no_room = set()
        for job in self.waiting:
            spec = job.spec
            needs = spec.size, spec.nodes, spec.requeueable, spec.asks_on_demand
            if needs not in no_room and not job.held and self.may_start(job):
                fitting = [node for node in _suited_to(spec, open_nodes) if node.free.holds(spec.size)][: spec.nodes]
                if len(fitting) == spec.nodes:
                    self._start(job, fitting)
                else:
                    no_room.add(needs)
        self.waiting = [job for job in self.waiting if not job.nodes]

    def open_nodes(self) -> list[SimNode]:
        """The nodes that take jobs, in the order in which they are filled."""
        nodes = (self.nodes.get(machine.name) for machine in self.machines)
        return [node for node in nodes if node and node.responds and not node.drain]

    def may_start(self, job: SimJob) -> bool:
        return True

    def machines_of(self, pool: str) -> list[Machine]:
        """The machines that count against the pool's quota."""
        return [machine for machine in self.machines if machine.pool == pool and machine.interrupted_at is None]

    def add(self, machine: Machine) -> None:
        self.machines.append(machine)
        if machine.spot and (mean := self.site.spot_life or math.inf) < math.inf:
            self.at(self.now + max(1, round(self._random.expovariate(1 / mean))), lambda: self.take_back(machine))

    def join(self, machine: Machine) -> None:
        self.nodes[machine.name] = SimNode(machine, machine.flavor.size)
        self.record("worker_joined", worker=machine.name)

    def delete(self, machine: Machine) -> None:
        self.machines.remove(machine)
        self.deleted.append(machine)
        machine.deleted_at = self.now
        if node := self.node_of(machine):
            node.responds = False
        self.record_of(machine, "worker_deleted")

    def take_back(self, machine: Machine) -> None:
        """Interrupt the machine, unless it has ended already. Its jobs are requeued at once."""
        if machine.ended_at is not None:
            return
        self.record_of(machine, "worker_interrupted")
        machine.state, machine.reclaimed, machine.interrupted_at = WorkerState.OFF, True, self.now
        if node := self.node_of(machine):
            node.responds = False
            for job in list(node.jobs):
                job.lost_seconds += self.now - (job.started_at or 0)
                self._requeue(job)

    def node_of(self, machine: Machine) -> SimNode | None:
        node = self.nodes.get(machine.name)
        return node if node and node.machine is machine else None

    def evict(self, job: SimJob) -> None:
        self.record("job_evicted", job=_event_id(job.spec.id))
        self._requeue(job)

    def _requeue(self, job: SimJob) -> None:
        """Requeue a running job if it is requeueable, and otherwise cancel it."""
        self._vacate(job)
        if job.spec.requeueable:
            self.waiting.append(job)
        else:
            self._end(job)

    def _appear_at(self, job: SimJob, second: int) -> None:
        def appear() -> None:
            job.visible_at = self.now
            self.waiting.append(job)
            self.version += 1

        self.at(second, appear, Step.SUBMIT)

    def _start(self, job: SimJob, nodes: list[SimNode]) -> None:
        def finish() -> None:
            if job.runs == run and job.nodes and self.may_finish(job):
                self.record("job_finished", job=_event_id(job.spec.id), worker=nodes[0].machine.name)
                job.completed = True
                self._vacate(job)
                self._end(job)

        job.started_at, job.nodes, job.runs = self.now, nodes, job.runs + 1
        run = job.runs
        self.running[job.spec.id] = job
        for node in nodes:
            node.free = node.free.minus(job.spec.size)
            node.jobs.append(job)
        self.record("job_started", job=_event_id(job.spec.id), worker=nodes[0].machine.name)
        self.at(self.now + job.spec.runtime_s, finish, Step.FINISH)

    def may_finish(self, job: SimJob) -> bool:
        """Whether all the job's machines are alive. A job on a dead one stays running until it is evicted."""
        return all(node.machine.state is WorkerState.ACTIVE and node.machine.deleted_at is None for node in job.nodes)

    def _vacate(self, job: SimJob) -> None:
        for node in job.nodes:
            node.free = node.free.plus(job.spec.size)
            node.jobs.remove(job)
        job.nodes, self.last_run_ended_at = [], self.now
        del self.running[job.spec.id]

    def _end(self, job: SimJob) -> None:
        job.ended_at = self.now
        self.unfinished -= 1
        for successor in self._successors.pop(job.spec.id, ()):
            successor.predecessors_left -= 1
            if not successor.predecessors_left:
                self._appear_at(successor, max(successor.spec.submit_s, self.now + successor.spec.lag_s))


def _suited_to(job: WorkloadJob, nodes: list[SimNode]) -> list[SimNode]:
    if job.asks_on_demand:
        return [node for node in nodes if ON_DEMAND_FEATURE in node.machine.features]
    return nodes if job.requeueable else [node for node in nodes if not node.machine.spot]


def _event_id(job: str) -> int | str:
    return int(job) if job.isascii() and job.isdigit() else job
