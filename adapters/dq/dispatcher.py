"""Starts queued jobs on free GPUs, in place of dq's own `dq-churn`."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import anyio

from adapters.dq.folder import DqJob, Folder, on_storage
from adapters.dq.hosts import Hosts, LoginFailed, Probe
from adapters.dq.settings import DqSettings
from adapters.dq.state import DispatchState, PendingStart
from adapters.dq.view import Occupancy, open_hosts
from controller.model.errors import OutcomeUnknown, Unavailable
from controller.model.units import MINUTE

PASS_DEADLINE = MINUTE
"""How long a pass may go on starting jobs. After that, its probes are stale and other actions are waiting."""
RETRY_AFTER = MINUTE
"""How long a job that failed to start is skipped, and does not count as demand."""
DEMOTED_FOR = 15 * MINUTE
"""How long a job that failed to start goes last. Without a limit, a queue that never empties would starve it."""


@dataclass
class DispatchPass:
    """One pass over the queue. It probes the hosts once, and then takes dq's lock for one start at a time."""

    settings: DqSettings
    folder: Folder
    hosts: Hosts
    started: list[tuple[str, str]] = field(default_factory=list)
    """The id and host of each job that was started."""
    failed: dict[str, str] = field(default_factory=dict)
    """The error of each job that was assigned a GPU but is not known to have started."""
    unfit: dict[str, str] = field(default_factory=dict)
    """The reason for each job that can never start."""
    skipped: list[str] = field(default_factory=list)
    """The jobs that were not tried, since they have just failed."""
    closed: bool = False
    """Whether a stop had closed the queue."""
    _refused_jobs: set[str] = field(default_factory=set)
    _refused_logins: set[tuple[str, str]] = field(default_factory=set)
    """The owner and host of each login that was refused."""

    async def run(self, *, skip: Collection[str]) -> None:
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
        """Whether logins failed for this job, which has a Kerberos ticket of its own, and for its owner here."""
        return job.id in self._refused_jobs and (job.owner, host) in self._refused_logins

    async def _try_start(self, job: DqJob, host: str, occupancy: Occupancy) -> bool:
        """Tries to start the job on the host. Returns True if it may have started, so no other host may be tried."""
        state, free = occupancy.state, occupancy.free_gpus(host)
        if not free or host not in open_hosts(self.settings, state):
            return False
        # Record the start first, so that the GPU stays taken even if we are killed while the job starts.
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

    async def _occupancy(self, probes: Mapping[str, Probe]) -> Occupancy:
        return await on_storage(lambda: Occupancy.read(self.folder, probes, time.time()))
