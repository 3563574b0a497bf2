"""One pass over the queue, in place of `dq-churn`."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import anyio

from adapters.dq.census import Census, open_hosts
from adapters.dq.folder import Entry, Folder, on_storage
from adapters.dq.hosts import Hosts, LoginFailed, Probe, Silence
from adapters.dq.ledger import Claim, Ledger
from adapters.dq.settings import DqSettings
from controller.model.errors import OutcomeUnknown, Unavailable
from controller.model.units import MINUTE

PASS_DEADLINE = MINUTE
"""After this long a pass begins no further start: its probes are old, and other actions wait."""
RETRY_AFTER = MINUTE
"""How long a job that failed to start is left alone, and buys no host."""
GOES_LAST_FOR = 15 * MINUTE
"""Then it has its place again, or a queue that never empties would starve it."""


@dataclass
class Pass:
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
    resting: list[str] = field(default_factory=list)
    """The jobs that were left alone, since they have just failed."""
    closed: bool = False
    """Whether it found the queue closed by a stop."""
    _refused_jobs: set[str] = field(default_factory=set)
    _refused_logins: set[tuple[str, str]] = field(default_factory=set)
    """Each owner with a host."""

    async def run(self, *, skip: Collection[str] = ()) -> None:
        queued = await on_storage(self.folder.queued)
        self.unfit = {job.id: job.fault for job in queued if job.fault}
        self.resting = [job.id for job in queued if job.id in skip]
        ledger = await on_storage(lambda: Ledger.load(self.folder.queue))
        self.closed = ledger.closed
        failed_at = {job: at for job, at in ledger.tried.items() if time.time() - at < GOES_LAST_FOR}
        waiting = sorted((job for job in queued if job.id not in skip), key=lambda job: failed_at.get(job.id, 0))
        wanted = {host for job in waiting for host in job.allowed}
        probes = await self.hosts.probe(wanted & open_hosts(self.settings, ledger))
        census = await self._census(probes)
        ends_at = anyio.current_time() + PASS_DEADLINE
        deferred: set[str] = set()
        while waiting:
            job = waiting.pop(0)
            for host in job.allowed:
                if not census.free_gpus(host) or self._is_hopeless(job, host):
                    continue
                if anyio.current_time() > ends_at:
                    return
                async with self.folder.locked():
                    census = await self._census(probes)
                    if job.id not in census.queued or await self._offer(job, host, census):
                        break
            if job.id in self._refused_jobs and job.id in self.failed:
                deferred.add(job.owner)
                waiting.sort(key=lambda job: job.owner in deferred)

    def _is_hopeless(self, job: Entry, host: str) -> bool:
        """Each job has a ticket of its own, so it gets one login whatever befell its owner's other jobs."""
        return job.id in self._refused_jobs and (job.owner, host) in self._refused_logins

    async def _offer(self, job: Entry, host: str, census: Census) -> bool:
        """Whether the job is dealt with, so that no other host may be tried."""
        ledger, free = census.ledger, census.free_gpus(host)
        if not free or host not in open_hosts(self.settings, ledger):
            return False
        # The claim comes first, so that it holds even if we are killed while the job starts.
        ledger.claims[job.id] = Claim(host=host, gpu=free[0], at=time.time())
        ledger.tried[job.id] = time.time()
        await on_storage(lambda: ledger.save(self.folder.queue))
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
            del ledger.claims[job.id]
            await on_storage(lambda: ledger.save(self.folder.queue))
            return False
        self.failed.pop(job.id, None)
        self.started.append((job.id, host))
        return True

    async def _census(self, probes: Mapping[str, Probe | Silence]) -> Census:
        return await on_storage(lambda: Census.take(self.folder, probes, time.time()))
