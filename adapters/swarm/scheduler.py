"""The Scheduler port for Docker Swarm. It has no queues and no accounting."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Self

import anyio

from adapters.swarm.engine import Engine, StaleVersion
from adapters.swarm.listing import Listing
from adapters.swarm.members import Member
from adapters.swarm.objects import NodeSpec
from adapters.swarm.settings import SwarmSettings
from controller.model.cluster import ClusterView, FinishedJob, Job
from controller.model.errors import Unavailable

_MAX_ROUNDS = 8


class Swarm:
    def __init__(self, settings: SwarmSettings) -> None:
        self._settings = settings
        self._engine = Engine(settings)
        # The brief pause within a change must not show in a view, where it would pass for a drain.
        self._changing = anyio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._engine.aclose()

    async def observe(self) -> ClusterView:
        async with self._changing:
            return (await self._read()).view()

    async def history(self, since: float) -> Sequence[FinishedJob]:
        return ()

    async def drain(self, nodes: Collection[str]) -> None:
        async with self._changing:
            await self._converge(nodes, Member.step_to_drain)

    async def resume(self, nodes: Collection[str]) -> None:
        async with self._changing:
            await self._converge(nodes, Member.step_to_resume)

    async def admit(self, nodes: Collection[str]) -> None:
        async with self._changing:
            paused = await self._converge(nodes, Member.step_to_admit)
            await self._converge(paused, Member.step_to_resume)

    async def forget(self, nodes: Collection[str], *, keep_names: bool = False) -> None:
        """Swarm accepts any name in a constraint, so there are none to keep."""
        listing = await self._read()
        for name in nodes:
            for member in listing.namesakes.get(name, ()):
                # An open node that answers is a new machine under the old name.
                if not member.jobs and (member.drain or member.node.state != "ready"):
                    await self._engine.remove(member.node)

    async def close_queues(self, queues: Collection[str]) -> None:
        pass

    async def open_queues(self, queues: Collection[str]) -> None:
        pass

    async def evict(self, jobs: Collection[Job]) -> None:
        """A manager can stop only all tasks of a node, so a node that also runs other jobs is passed over."""
        doomed = {job.id for job in jobs}

        def step(member: Member) -> NodeSpec | None:
            running = {task.short_id for task in member.jobs}
            return member.step_to_evict() if running and running <= doomed else None

        await self._converge({node for job in jobs for node in job.nodes}, step)

    async def _read(self) -> Listing:
        return Listing(*await self._engine.list_all(), self._settings)

    async def _converge(self, nodes: Collection[str], step: Callable[[Member], NodeSpec | None]) -> set[str]:
        """Take each step from a fresh read, until none is left. Gives the nodes that changed."""
        changed: set[str] = set()
        for _ in range(_MAX_ROUNDS):
            if not nodes:
                return changed
            listing = await self._read()
            members = [listing.namesakes[name][-1] for name in nodes if name in listing.namesakes]
            steps = [(member.node, spec) for member in members if (spec := step(member))]
            for node, spec in steps:
                with suppress(StaleVersion):
                    await self._engine.update(node, spec)
                    changed.add(node.name)
            nodes = [node.name for node, _ in steps]
        if nodes:
            raise Unavailable(f"Something else keeps changing the nodes {', '.join(nodes)}.")
        return changed
