"""How the commands find, open and check Docker Swarm."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

from adapters._shared.adapter import Evidence, InitContext, Question, SchedulerAdapter, SchedulerPorts
from adapters._shared.findings import Finding
from adapters.swarm.settings import SwarmSettings
from controller.model.cloud import CloudView
from controller.policy import FleetRules
from controller.state.offerings import Offering


class SwarmAdapter(SwarmSettings, SchedulerAdapter):
    @classmethod
    def detect(cls, context: InitContext) -> Evidence:
        # The head nodes of other schedulers often run Docker too.
        return Evidence.WEAK if context.machine.docker_socket else Evidence.NONE

    @classmethod
    def questions(cls, context: InitContext) -> Iterator[Question]:
        socket = context.machine.docker_socket
        yield Question("scheduler.socket", socket and str(socket), "A manager's Docker socket")

    @asynccontextmanager
    async def open(self, state_dir: Path, fleet: FleetRules) -> AsyncIterator[SchedulerPorts]:
        from adapters.swarm.scheduler import Swarm

        async with aclosing(Swarm(self)) as swarm:
            yield SchedulerPorts(swarm)

    async def diagnose(self, state_dir: Path, cloud: CloudView, offerings: Sequence[Offering]) -> list[Finding]:
        from adapters.swarm.checks import diagnose

        return await diagnose(self)
