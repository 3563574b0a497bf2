"""How the commands find, open and check Slurm."""

import os
import shutil
import subprocess
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from adapters._shared.adapter import Evidence, InitContext, Question, SchedulerAdapter, SchedulerPorts
from adapters._shared.findings import Finding
from adapters._shared.variables import variable_of
from adapters.slurm.settings import SlurmSettings
from controller.model.cloud import CloudView
from controller.model.cluster import ON_DEMAND_FEATURE
from controller.model.usage import UsageRecords
from controller.policy import FleetRules
from controller.state.offerings import Offering

_SUDO_SECONDS = 10


class SlurmAdapter(SlurmSettings, SchedulerAdapter):
    @classmethod
    def detect(cls, context: InitContext) -> Evidence:
        found = shutil.which("scontrol") or os.environ.get(variable_of("scheduler.command_prefix"))
        return Evidence.STRONG if found else Evidence.NONE

    @classmethod
    def questions(cls, context: InitContext) -> Iterator[Question]:
        with_sudo = not context.machine.is_root and _may_sudo()
        yield Question("scheduler.change_prefix", ["sudo", "-n"] if with_sudo else None)
        yield Question("scheduler.adopted_drain_reasons", None if context.denbi_config is None else ["REPLACE"])

    @asynccontextmanager
    async def open(self, state_dir: Path, fleet: FleetRules) -> AsyncIterator[SchedulerPorts]:
        from adapters.slurm.job_comments import SlurmJobComments
        from adapters.slurm.job_holds import SlurmJobHolds
        from adapters.slurm.scheduler import Slurm

        slurm = Slurm(self, stopped_partitions=fleet.stopped_partitions)
        comments = SlurmJobComments(self) if self.reason_in_comment else None
        yield SchedulerPorts(slurm, job_holds=SlurmJobHolds(self), node_weights=slurm, job_comments=comments)

    async def diagnose(self, state_dir: Path, cloud: CloudView, offerings: Sequence[Offering]) -> list[Finding]:
        from adapters.slurm.checks import diagnose

        # A cluster that buys spot has a check of its own for that feature.
        checked_apart = {ON_DEMAND_FEATURE} if any(offering.flavor.may_be_spot for offering in offerings) else set()
        return await diagnose(
            self,
            flavors=[replace(o.flavor, size=o.spec.size, gpu_type=o.spec.gpu_type or "") for o in offerings],
            workers=cloud.workers,
            features={feature for offering in offerings for feature in offering.spec.features} - checked_apart,
        )

    async def read_usage(self, since: float, until: float) -> UsageRecords:
        from adapters.slurm.usage import read_usage

        return await read_usage(self, since, until)

    async def user_name(self, uid: int) -> str:
        from adapters.slurm.client import SlurmClient

        # A container knows neither the head node's users nor its directory service.
        return await (SlurmClient(self).user_name(uid) if self.command_prefix else super().user_name(uid))

    def replaced_files(self) -> Sequence[Path]:
        return Path(os.environ.get("SLURM_CONF", "/etc/slurm/slurm.conf")), Path("/run/munge/munge.socket.2")


def _may_sudo() -> bool:
    """Whether sudo allows `scontrol` without a password. `sudo -l` does not run the command."""
    try:
        listed = subprocess.run(["sudo", "-n", "-l", "scontrol"], capture_output=True, timeout=_SUDO_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return listed.returncode == 0
