"""The Scheduler port for Docker Swarm, which has no queues and no accounting."""

from collections.abc import Callable, Collection, Sequence

import anyio

from adapters._shared.bulk import Refused, for_each, in_turn
from adapters.swarm.engine import Engine
from adapters.swarm.objects import SwarmNode, SwarmNodeSpec
from adapters.swarm.settings import SwarmSettings
from adapters.swarm.worker_node import WorkerNode
from controller.model.cluster import ClusterView, FinishedJob, Job
from controller.model.units import some_of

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
            paused: set[str] = set()
            await in_turn(
                lambda: self._converge(nodes, WorkerNode.step_to_admit, changed=paused.add),
                lambda: self._converge(paused, WorkerNode.step_to_resume),
            )

    async def forget(self, nodes: Collection[str], *, keep_names: bool = False) -> None:
        """Removes idle nodes that are drained or down. `keep_names` is ignored: a constraint may name any host."""
        snapshot = await self._engine.snapshot()
        workers = (worker for name in nodes for worker in snapshot.workers_by_name.get(name, ()))
        # An undrained node that is ready is a new machine under the old name.
        left_over = [each.node for each in workers if not each.jobs and (each.drain or each.node.state != "ready")]
        await for_each(left_over, self._engine.remove)

    async def close_queues(self, queues: Collection[str]) -> None:
        pass

    async def open_queues(self, queues: Collection[str]) -> None:
        pass

    async def evict(self, jobs: Collection[Job]) -> None:
        """Evicts by draining whole nodes, which is all that a manager can do. A node with other jobs is skipped.

        A task runs only once, and its rerun has another id. Its `started_at` is not compared, since that also moves
        with each step of one run's start.
        """
        job_ids = {job.id for job in jobs}

        def step(worker: WorkerNode) -> SwarmNodeSpec | None:
            running = {task.short_id for task in worker.jobs}
            return worker.step_to_evict() if running and running <= job_ids else None

        async with self._changing:
            await self._converge({node for job in jobs for node in job.nodes}, step)

    async def _converge(
        self,
        nodes: Collection[str],
        step: Callable[[WorkerNode], SwarmNodeSpec | None],
        changed: Callable[[str], None] = lambda _: None,
    ) -> None:
        """Applies `step` to the nodes, each time from a fresh read, until none is left.

        A node whose update is refused drops out, and the error waits until the others have taken all their steps.
        """
        refusals: dict[str, Refused] = {}

        async def update(node: SwarmNode, spec: SwarmNodeSpec) -> None:
            try:
                if await self._engine.update(node, spec):
                    changed(node.name)
            except Refused as error:
                refusals[node.name] = error

        for _ in range(_MAX_ROUNDS):
            if not nodes:
                break
            snapshot = await self._engine.snapshot()
            workers = [snapshot.workers_by_name[name][-1] for name in nodes if name in snapshot.workers_by_name]
            steps = [(worker.node, spec) for worker in workers if (spec := step(worker))]
            for node, spec in steps:
                await update(node, spec)
            nodes = [node.name for node, _ in steps if node.name not in refusals]
        if refusals:
            raise next(iter(refusals.values()))
        if nodes:
            raise Refused(f"Something else keeps changing the nodes {some_of(list(nodes))}.")
