"""The Scheduler port for Docker Swarm, which has no queues and no accounting."""

from collections.abc import Callable, Collection, Sequence

import anyio

from adapters.swarm.engine import Engine
from adapters.swarm.objects import SwarmNodeSpec
from adapters.swarm.settings import SwarmSettings
from adapters.swarm.worker_node import WorkerNode
from controller.model.cluster import ClusterView, FinishedJob, Job
from controller.model.errors import Unavailable

_MAX_ROUNDS = 8


class Swarm:
    def __init__(self, settings: SwarmSettings) -> None:
        self._engine = Engine(settings)
        # The brief pause within a change must not show in a view, where it would pass for a drain.
        self._changing = anyio.Lock()

    async def aclose(self) -> None:
        await self._engine.aclose()

    async def observe(self) -> ClusterView:
        async with self._changing:
            return (await self._engine.snapshot()).view()

    async def history(self, since: float) -> Sequence[FinishedJob]:
        return ()

    async def completed(self, jobs: Collection[str]) -> Collection[str]:
        """Returns the tasks that exited with status 0. Swarm lists the last few of each replica."""
        return {task.short_id for task in await self._engine.tasks() if task.state == "complete"}.intersection(jobs)

    async def drain(self, nodes: Collection[str]) -> None:
        async with self._changing:
            await self._converge(nodes, WorkerNode.step_to_drain)

    async def resume(self, nodes: Collection[str]) -> None:
        async with self._changing:
            await self._converge(nodes, WorkerNode.step_to_resume)

    async def admit(self, nodes: Collection[str]) -> None:
        async with self._changing:
            paused = await self._converge(nodes, WorkerNode.step_to_admit)
            await self._converge(paused, WorkerNode.step_to_resume)

    async def forget(self, nodes: Collection[str], *, keep_names: bool = False) -> None:
        """Removes idle nodes that are drained or down. `keep_names` is ignored: a constraint may name any host."""
        snapshot = await self._engine.snapshot()
        for name in nodes:
            for worker in snapshot.workers_by_name.get(name, ()):
                # An undrained node that is ready is a new machine under the old name.
                if not worker.jobs and (worker.drain or worker.node.state != "ready"):
                    await self._engine.remove(worker.node)

    async def close_queues(self, queues: Collection[str]) -> None:
        pass

    async def open_queues(self, queues: Collection[str]) -> None:
        pass

    async def evict(self, jobs: Collection[Job]) -> None:
        """Evicts by draining whole nodes, which is all that a manager can do. A node with other jobs is skipped."""
        job_ids = {job.id for job in jobs}

        def step(worker: WorkerNode) -> SwarmNodeSpec | None:
            running = {task.short_id for task in worker.jobs}
            return worker.step_to_evict() if running and running <= job_ids else None

        await self._converge({node for job in jobs for node in job.nodes}, step)

    async def _converge(self, nodes: Collection[str], step: Callable[[WorkerNode], SwarmNodeSpec | None]) -> set[str]:
        """Applies `step` to the nodes, each time from a fresh read, until none is left. Returns the changed nodes."""
        changed: set[str] = set()
        for _ in range(_MAX_ROUNDS):
            if not nodes:
                return changed
            snapshot = await self._engine.snapshot()
            workers = [snapshot.workers_by_name[name][-1] for name in nodes if name in snapshot.workers_by_name]
            steps = [(worker.node, spec) for worker in workers if (spec := step(worker))]
            for node, spec in steps:
                if await self._engine.update(node, spec):
                    changed.add(node.name)
            nodes = [node.name for node, _ in steps]
        if nodes:
            raise Unavailable(f"Something else keeps changing the nodes {', '.join(nodes)}.")
        return changed
