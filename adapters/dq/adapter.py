"""How the commands find, open and check dq."""

import re
import shutil
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from adapters._shared.adapter import Evidence, InitContext, Question, SchedulerAdapter, SchedulerPorts
from adapters._shared.findings import Finding
from adapters.dq.settings import DqSettings
from controller.model.cloud import CloudView
from controller.policy import FleetRules
from controller.state.offerings import Offering


class DqAdapter(DqSettings, SchedulerAdapter):
    @classmethod
    def detect(cls, context: InitContext) -> Evidence:
        return Evidence.STRONG if shutil.which("dq-submit") else Evidence.NONE

    @classmethod
    def questions(cls, context: InitContext) -> Iterator[Question]:
        command = shutil.which("dq-submit")
        yield Question("scheduler.folder", command and str(Path(command).resolve().parent), "The folder of dq")
        # dq itself takes the prefix from the local host's name.
        numbered = re.fullmatch(r"([A-Za-z][A-Za-z_-]*)[0-9]+", context.machine.host_name.partition(".")[0])
        yield Question("scheduler.host_prefix", numbered and numbered[1], "What comes before a GPU host's number")
        yield Question("scheduler.hosts", None, "The numbers of the fixed GPU hosts, such as 1-24", optional=True)
        yield Question("scheduler.new_hosts", None, "The numbers for a provider's workers", optional=True)

    @asynccontextmanager
    async def open(self, state_dir: Path, fleet: FleetRules) -> AsyncIterator[SchedulerPorts]:
        from adapters.dq.scheduler import Dq

        dq = Dq(self, state_dir=state_dir)
        yield SchedulerPorts(dq, dispatcher=dq)

    async def diagnose(self, state_dir: Path, cloud: CloudView, offerings: Sequence[Offering]) -> list[Finding]:
        from adapters.dq.checks import diagnose

        return await diagnose(self, state_dir=state_dir)

    def limit_workers(self, max_workers: int | None) -> int:
        # A worker without a number in `new_hosts` would be paid for, and could never join.
        most = len(self.added_hosts)
        if max_workers is not None and max_workers > most:
            raise ValueError(f"write at most {most}, or add numbers to scheduler.new_hosts: each worker needs one")
        return most if max_workers is None else max_workers
