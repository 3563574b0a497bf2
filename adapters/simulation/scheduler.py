"""Implements the Scheduler and JobHolds ports with the simulated world."""

from collections.abc import Collection, Iterator, Sequence

from adapters.simulation.world import SimJob, SimNode, World
from controller.model.cluster import (
    ON_DEMAND_FEATURE,
    ClusterView,
    Drain,
    FinishedJob,
    Hold,
    Job,
    Node,
    NodeState,
    OurHold,
    Queue,
)
from controller.model.resources import Features, Needs

QUEUE = "batch"
_ON_DEMAND = (Features(all_of=frozenset([ON_DEMAND_FEATURE])),)


class SimScheduler:
    def __init__(self, world: World) -> None:
        self._world = world
        self._view, self._version = ClusterView(), -1
        self._shown: dict[SimJob, tuple[object, Job]] = {}

    async def observe(self) -> ClusterView:
        world = self._world
        world.catch_up()
        if self._version != world.version:
            self._version = world.version
            present = (*world.running.values(), *world.waiting)
            jobs = tuple(map(self._job, present))
            self._shown = {job: self._shown[job] for job in present}
            nodes = tuple(self._node(name, node) for name, node in world.nodes.items())
            self._view = ClusterView(jobs, nodes, (Queue(QUEUE, world.queue_open),))
        return self._view

    def _job(self, job: SimJob) -> Job:
        """A job that has not changed stays the same object, which spares both building and comparing it."""
        facts = job.spec, job.visible_at, job.runs, job.held, job.marked, self._world.queue_open, *job.nodes
        shown = self._shown.get(job)
        if shown is None or shown[0] != facts:
            shown = self._shown[job] = facts, self._new_job(job)
        return shown[1]

    def _new_job(self, job: SimJob) -> Job:
        spec, epoch = job.spec, self._world.site.epoch
        return Job(
            spec.id,
            (Needs(spec.size, spec.nodes, constraint=_ON_DEMAND if spec.asks_on_demand else ()),),
            spec.name,
            spec.user,
            spec.comment,
            submitted_at=epoch + (job.visible_at or 0),
            time_limit=spec.time_limit_s or None,
            hold=None if job.nodes else self._hold_on(job),
            nodes=tuple(node.machine.name for node in job.nodes),
            started_at=epoch + (job.started_at or 0) if job.nodes else 0,
            requeueable=spec.requeueable,
            account=spec.account,
            our_hold=(OurHold.IN_FORCE if job.held else OurHold.MARK_ONLY) if job.marked and not job.nodes else None,
            interactive=spec.interactive,
            restarts=job.runs - bool(job.nodes),
        )

    def _hold_on(self, job: SimJob) -> Hold | None:
        if job.held and not job.marked:
            return Hold.HELD
        return None if self._world.queue_open else Hold.QUEUE_CLOSED

    def _node(self, name: str, node: SimNode) -> Node:
        size = node.machine.flavor.size
        state = NodeState.UP if node.responds else NodeState.UNRESPONSIVE
        used = size.minus(node.free)._replace(tmp_mib=0)
        return Node(name, size, used, bool(node.jobs), state, node.drain, features=node.machine.features)

    async def history(self, since: float) -> Sequence[FinishedJob]:
        return ()

    async def completed(self, jobs: Collection[str]) -> Collection[str]:
        return [id for id in jobs if id in self._world.jobs and self._world.jobs[id].completed]

    async def drain(self, nodes: Collection[str]) -> None:
        for _, node in self._existing(nodes):
            if node.drain is None:
                node.drain = Drain.OURS
                self._world.record_of(node.machine, "worker_drained")

    async def resume(self, nodes: Collection[str]) -> None:
        for _, node in self._existing(nodes):
            if node.drain is Drain.OURS:
                node.drain = None
                self._world.record_of(node.machine, "worker_resumed")
                self._world.schedule()

    async def admit(self, nodes: Collection[str]) -> None:
        """Do nothing: the simulated scheduler uses a node from the second in which it joins."""

    async def forget(self, nodes: Collection[str], *, keep_names: bool = False) -> None:
        for name, node in self._existing(nodes):
            if not node.jobs:
                del self._world.nodes[name]
                self._world.version += 1

    async def close_queues(self, queues: Collection[str]) -> None:
        self._set_queue(queues, is_open=False)

    async def open_queues(self, queues: Collection[str]) -> None:
        self._set_queue(queues, is_open=True)

    async def evict(self, jobs: Collection[Job]) -> None:
        world = self._world
        world.catch_up()
        for job in jobs:
            if (running := world.running.get(job.id)) and self._job(running).started_at == job.started_at:
                world.evict(running)
        world.schedule()

    async def hold(self, jobs: Collection[Job]) -> None:
        for job in self._waiting(jobs):
            if self._job(job).hold is not Hold.HELD:
                job.marked = job.held = True
                self._world.version += 1

    async def release(self, jobs: Collection[Job]) -> None:
        for job in self._waiting(jobs):
            if job.marked:
                job.marked = job.held = False
                self._world.version += 1
        self._world.schedule()

    def _waiting(self, jobs: Collection[Job]) -> list[SimJob]:
        self._world.catch_up()
        ids = {job.id for job in jobs}
        return [job for job in self._world.waiting if job.spec.id in ids]

    def _existing(self, names: Collection[str]) -> Iterator[tuple[str, SimNode]]:
        self._world.catch_up()
        return ((name, self._world.nodes[name]) for name in names if name in self._world.nodes)

    def _set_queue(self, queues: Collection[str], *, is_open: bool) -> None:
        world = self._world
        world.catch_up()
        if QUEUE in queues:
            world.queue_open = is_open
            world.version += 1
            world.schedule()
