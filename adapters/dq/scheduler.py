"""The Scheduler and Dispatcher ports for dq."""

import time
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

import anyio

from adapters._shared.bulk import Refused, for_each
from adapters.dq.dispatcher import RETRY_AFTER, DispatchPass
from adapters.dq.folder import DqJob, Folder, on_storage
from adapters.dq.hosts import HOSTS_AT_ONCE, Hosts
from adapters.dq.settings import DqSettings
from adapters.dq.state import DispatchState
from adapters.dq.view import QUEUE, Occupancy, view_of
from controller.model.cluster import ClusterView, FinishedJob, Job
from controller.model.errors import Unavailable


class Dq:
    def __init__(self, settings: DqSettings, *, state_dir: Path) -> None:
        self._settings = settings
        self._folder = Folder(settings)
        self._hosts = Hosts(settings, state_dir / "dq-host-keys")
        self._failures: dict[str, tuple[float, str]] = {}

    async def observe(self) -> ClusterView:
        state = await on_storage(lambda: DispatchState.load(self._folder.queue))
        unpinned = set(self._settings.added_hosts) - state.admitted
        probes = await self._hosts.probe(self._settings.all_hosts, unpinned=unpinned)
        queued = await on_storage(self._folder.queued)
        occupancy = await on_storage(lambda: Occupancy.read(self._folder, probes, time.time()))
        return view_of(occupancy, queued, self._recent_failures(), self._settings)

    async def history(self, since: float) -> Sequence[FinishedJob]:
        return await on_storage(lambda: self._folder.finished(since))

    async def completed(self, jobs: Collection[str]) -> Collection[str]:
        """Returns the jobs whose script has returned. dq stores no exit status, so one that failed is among them."""
        return await on_storage(lambda: [job for job in jobs if self._folder.has_returned(job)])

    async def dispatch(self) -> Sequence[tuple[str, str]]:
        """Makes the controller's pass. It skips only its own recent failures, since it must try a job to learn why."""
        done = DispatchPass(self._settings, self._folder, self._hosts)
        await done.run(skip=self._recent_failures())
        self._failures |= {job: (anyio.current_time() + RETRY_AFTER, why) for job, why in done.failed.items()}
        return done.started

    async def dispatch_for_command(self) -> DispatchPass:
        """Makes the `dispatch` command's pass. A user waits for it, so it skips jobs that just failed for anyone."""
        state = await on_storage(lambda: DispatchState.load(self._folder.queue))
        recent = {job for job, at in state.last_tried_at.items() if abs(time.time() - at) < RETRY_AFTER}
        done = DispatchPass(self._settings, self._folder, self._hosts)
        await done.run(skip=recent.difference(state.pending_starts))
        return done

    async def drain(self, nodes: Collection[str]) -> None:
        async with self._changing_state() as state:
            state.drained |= set(nodes) & set(self._settings.all_hosts)

    async def resume(self, nodes: Collection[str]) -> None:
        async with self._changing_state() as state:
            state.drained -= set(nodes)

    async def admit(self, nodes: Collection[str]) -> None:
        known = (await on_storage(lambda: DispatchState.load(self._folder.queue))).admitted
        answered: set[str] = set()

        async def learn_key(host: str) -> None:
            if not (await self._hosts.learn_key(host)).error:
                answered.add(host)

        await for_each(set(nodes).intersection(self._settings.added_hosts) - known, learn_key, at_once=HOSTS_AT_ONCE)
        if answered:
            async with self._changing_state() as state:
                state.admitted |= answered

    async def forget(self, nodes: Collection[str], *, keep_names: bool = False) -> None:
        """Forgets added hosts that run no job. `keep_names` is ignored, since a job's range may name any host."""
        async with self._changing_state() as state:
            occupancy = await on_storage(lambda: Occupancy.read(self._folder, {}, time.time()))
            for host in set(nodes).intersection(self._settings.added_hosts):
                if not occupancy.jobs_on(host):
                    state.admitted.discard(host)
                    state.drained.discard(host)
                    await self._hosts.forget_key(host)

    async def close_queues(self, queues: Collection[str]) -> None:
        if QUEUE in queues:
            async with self._changing_state() as state:
                state.closed = True

    async def open_queues(self, queues: Collection[str]) -> None:
        if QUEUE in queues:
            async with self._changing_state() as state:
                state.closed = False

    async def evict(self, jobs: Collection[Job]) -> None:
        judged, hosts = {(job.id, job.started_at) for job in jobs}, set(self._settings.all_hosts)
        by_host: dict[str, list[DqJob]] = defaultdict(list)
        for job in await on_storage(self._folder.active):
            if (job.id, job.state_since) in judged and job.host in hosts and not job.finished:
                by_host[job.host].append(job)
        await for_each(by_host.values(), lambda on_host: for_each(on_host, self._end), at_once=HOSTS_AT_ONCE)

    async def _end(self, job: DqJob) -> None:
        """Kills the job, which its host then moves to `complete/`. We move it only if it has died with its host."""
        try:
            await self._hosts.kill(job)
        except Unavailable as error:
            # A probe also fails on a host that is slow or cut off, where the job lives on and keeps its lock.
            is_silent = (await self._hosts.probe([job.host]))[job.host].error
            if not is_silent or await on_storage(lambda: self._folder.is_alive(job.id)):
                remedy = "End it there. If the host is dead, move the job's link from jobs/active/ to jobs/complete/."
                raise Refused(f"Cannot end the job {job.id} on {job.host}: {error.detail}", remedy) from None
            await on_storage(lambda: self._folder.complete(job.id))

    def _recent_failures(self) -> dict[str, str]:
        self._failures = {job: each for job, each in self._failures.items() if each[0] > anyio.current_time()}
        return {job: why for job, (_, why) in self._failures.items()}

    @asynccontextmanager
    async def _changing_state(self) -> AsyncIterator[DispatchState]:
        async with self._folder.locked():
            state = await on_storage(lambda: DispatchState.load(self._folder.queue))
            yield state
            await on_storage(lambda: state.save(self._folder.queue))
