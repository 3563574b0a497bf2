"""The Scheduler and Dispatcher ports for dq."""

import time
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import anyio

from adapters.dq.census import QUEUE, Census, view_of
from adapters.dq.dispatcher import RETRY_AFTER, Pass
from adapters.dq.folder import Folder, on_storage
from adapters.dq.hosts import Hosts, Silence
from adapters.dq.ledger import Ledger
from adapters.dq.settings import DqSettings
from controller.model.cluster import ClusterView, FinishedJob, Job
from controller.model.errors import Unavailable


class Dq:
    def __init__(self, settings: DqSettings, *, state_dir: Path) -> None:
        self._settings = settings
        self._folder = Folder(settings)
        self._hosts = Hosts(settings, state_dir / "dq-host-keys")
        self._failures: dict[str, tuple[float, str]] = {}

    async def observe(self) -> ClusterView:
        ledger = await on_storage(lambda: Ledger.load(self._folder.queue))
        strangers = set(self._settings.added_hosts) - ledger.admitted
        probes = await self._hosts.probe(self._settings.all_hosts, strangers=strangers)
        queued = await on_storage(self._folder.queued)
        census = await on_storage(lambda: Census.take(self._folder, probes, time.time()))
        return view_of(census, queued, self._recent_failures(), self._settings)

    async def history(self, since: float) -> Sequence[FinishedJob]:
        return await on_storage(lambda: self._folder.finished(since))

    async def dispatch(self) -> Sequence[tuple[str, str]]:
        """It skips only its own failures, since it must try a job to learn why that fails."""
        this = Pass(self._settings, self._folder, self._hosts)
        await this.run(skip=self._recent_failures())
        self._failures |= {job: (anyio.current_time() + RETRY_AFTER, why) for job, why in this.failed.items()}
        return this.started

    async def make_pass(self) -> Pass:
        """For the command, which a user waits for: it skips whatever has just failed for anyone."""
        ledger = await on_storage(lambda: Ledger.load(self._folder.queue))
        recent = {job for job, at in ledger.tried.items() if abs(time.time() - at) < RETRY_AFTER}
        this = Pass(self._settings, self._folder, self._hosts)
        await this.run(skip=recent.difference(ledger.claims))
        return this

    async def drain(self, nodes: Collection[str]) -> None:
        async with self._ledger() as ledger:
            ledger.drained |= set(nodes) & set(self._settings.all_hosts)

    async def resume(self, nodes: Collection[str]) -> None:
        async with self._ledger() as ledger:
            ledger.drained -= set(nodes)

    async def admit(self, nodes: Collection[str]) -> None:
        known = (await on_storage(lambda: Ledger.load(self._folder.queue))).admitted
        for host in self._settings.added_hosts:
            if host in nodes and host not in known and not isinstance(await self._hosts.learn_key(host), Silence):
                async with self._ledger() as ledger:
                    ledger.admitted.add(host)

    async def forget(self, nodes: Collection[str], *, keep_names: bool = False) -> None:
        """A range may name any host, so there are no names to keep."""
        async with self._ledger() as ledger:
            census = await on_storage(lambda: Census.take(self._folder, {}, time.time()))
            for host in self._settings.added_hosts:
                if host in nodes and not census.jobs_on(host):
                    ledger.admitted.discard(host)
                    ledger.drained.discard(host)
                    await self._hosts.forget_key(host)

    async def close_queues(self, queues: Collection[str]) -> None:
        if QUEUE in queues:
            async with self._ledger() as ledger:
                ledger.closed = True

    async def open_queues(self, queues: Collection[str]) -> None:
        if QUEUE in queues:
            async with self._ledger() as ledger:
                ledger.closed = False

    async def evict(self, jobs: Collection[Job]) -> None:
        """A job's own host moves it to `complete/` when it ends. For a host that is silent, we do."""
        doomed = {job.id for job in jobs}
        running = [
            job
            for job in await on_storage(self._folder.active)
            if job.id in doomed and job.host in self._settings.all_hosts and not job.finished
        ]
        probes = await self._hosts.probe({job.host for job in running})
        errors = []
        for job in running:
            try:
                if isinstance(probes[job.host], Silence):
                    await on_storage(partial(self._folder.complete, job.id))
                else:
                    await self._hosts.kill(job)
            except Unavailable as error:
                errors.append(error)
        if errors:
            raise errors[0]

    def _recent_failures(self) -> dict[str, str]:
        self._failures = {job: each for job, each in self._failures.items() if each[0] > anyio.current_time()}
        return {job: why for job, (_, why) in self._failures.items()}

    @asynccontextmanager
    async def _ledger(self) -> AsyncIterator[Ledger]:
        async with self._folder.locked():
            ledger = await on_storage(lambda: Ledger.load(self._folder.queue))
            yield ledger
            await on_storage(lambda: ledger.save(self._folder.queue))
