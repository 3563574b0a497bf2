"""One pass over the queue, in place of `dq-churn`."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import anyio

from adapters.dq.folder import DqJob, Folder, on_storage
from adapters.dq.hosts import Hosts, LoginFailed, Probe, ProbeFailure
from adapters.dq.settings import DqSettings
from adapters.dq.state import DispatchState, PendingStart
from adapters.dq.view import Occupancy, open_hosts
from controller.model.errors import OutcomeUnknown, Unavailable
from controller.model.units import MINUTE

PASS_DEADLINE = MINUTE
"""After this long a pass begins no further start: its probes are old, and other actions wait."""
RETRY_AFTER = MINUTE
"""How long a job that failed to start is left alone, and buys no host."""
DEMOTED_FOR = 15 * MINUTE
"""Then it has its place again, or a queue that never empties would starve it."""


@dataclass
class DispatchPass:
    """The hosts are probed once, outside the lock. The lock is then held for one start at a time."""

    settings: DqSettings
    folder: Folder
    hosts: Hosts
    started: list[tuple[str, str]] = field(default_factory=list)
    """Each job with its host."""
    failed: dict[str, str] = field(default_factory=dict)
    """Why a job that was given a GPU is not known to have started."""
    unfit: dict[str, str] = field(default_factory=dict)
    """Why a job can never start."""
    skipped: list[str] = field(default_factory=list)
    """The jobs that were left alone, since they have just failed."""
    closed: bool = False
    """Whether it found the queue closed by a stop."""
    _refused_jobs: set[str] = field(default_factory=set)
    _refused_logins: set[tuple[str, str]] = field(default_factory=set)
    """Each owner with a host."""

    async def run(self, *, skip: Collection[str] = ()) -> None:
        queued = await on_storage(self.folder.queued)
        self.unfit = {job.id: job.fault for job in queued if job.fault}
        self.skipped = [job.id for job in queued if job.id in skip]
        state = await on_storage(lambda: DispatchState.load(self.folder.queue))
        self.closed = state.closed
        failed_at = {job: at for job, at in state.last_tried_at.items() if time.time() - at < DEMOTED_FOR}
        waiting = sorted((job for job in queued if job.id not in skip), key=lambda job: failed_at.get(job.id, 0))
        wanted = {host for job in waiting for host in job.allowed}
        probes = await self.hosts.probe(wanted & open_hosts(self.settings, state))
        occupancy = await self._occupancy(probes)
        ends_at = anyio.current_time() + PASS_DEADLINE
        deferred: set[str] = set()
        while waiting:
            job = waiting.pop(0)
            for host in job.allowed:
                if not occupancy.free_gpus(host) or self._login_would_fail(job, host):
                    continue
                if anyio.current_time() > ends_at:
                    return
                async with self.folder.locked():
                    occupancy = await self._occupancy(probes)
                    if job.id not in occupancy.queued or await self._try_start(job, host, occupancy):
                        break
            if job.id in self._refused_jobs and job.id in self.failed:
                deferred.add(job.owner)
                waiting.sort(key=lambda job: job.owner in deferred)

    def _login_would_fail(self, job: DqJob, host: str) -> bool:
        """Each job has a ticket of its own, so it gets one login whatever befell its owner's other jobs."""
        return job.id in self._refused_jobs and (job.owner, host) in self._refused_logins

    async def _try_start(self, job: DqJob, host: str, occupancy: Occupancy) -> bool:
        """Whether the job is dealt with, so that no other host may be tried."""
        state, free = occupancy.state, occupancy.free_gpus(host)
        if not free or host not in open_hosts(self.settings, state):
            return False
        # The claim comes first, so that it holds even if we are killed while the job starts.
        state.pending_starts[job.id] = PendingStart(host=host, gpu=free[0], at=time.time())
        state.last_tried_at[job.id] = time.time()
        await on_storage(lambda: state.save(self.folder.queue))
        try:
            await self.hosts.start(job, host, free[0])
        except OutcomeUnknown as error:
            self.failed[job.id] = f"It may or may not have started on {host}: {error}"
            return True
        except Unavailable as error:
            self.failed[job.id] = f"It did not start on {host}: {error}"
            if isinstance(error, LoginFailed):
                self._refused_jobs.add(job.id)
                self._refused_logins.add((job.owner, host))
            if job.id not in await on_storage(self.folder.queued_ids):
                return True
            del state.pending_starts[job.id]
            await on_storage(lambda: state.save(self.folder.queue))
            return False
        self.failed.pop(job.id, None)
        self.started.append((job.id, host))
        return True

    async def _occupancy(self, probes: Mapping[str, Probe | ProbeFailure]) -> Occupancy:
        return await on_storage(lambda: Occupancy.read(self.folder, probes, time.time()))
