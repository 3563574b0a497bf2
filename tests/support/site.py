"""A site on which every part is real but the scheduler, whose nodes are the stand-in portal's workers."""

import time
from contextlib import closing, contextmanager, nullcontext

import anyio.from_thread
import pytest

from adapters._shared.adapter import SchedulerPorts
from adapters.cli import requests
from adapters.service import wiring
from adapters.settings.loading import load_settings
from adapters.slurm.adapter import SlurmAdapter
from adapters.storage.journal import SqliteJournal
from adapters.storage.lock import hold_folder
from adapters.storage.publisher import FilePublisher, read_published_status
from adapters.telemetry.sinks import Sinks
from controller.model.cluster import ClusterView, Drain, Node, Queue
from controller.model.resources import Resources
from controller.runtime import observers
from controller.runtime.controller import Controller
from tests.support.publications import Logged, job


class Scheduler:
    """It starts no job by itself."""

    def __init__(self, cloud):
        self.cloud = cloud
        self.jobs, self.drained, self.evicted, self.open = [], set(), [], True

    async def observe(self):
        nodes = tuple(self._node(worker) for worker in self.cloud.listed() if worker.status == "active")
        return ClusterView(tuple(self.jobs), nodes, (Queue("main", self.open),))

    def _node(self, worker):
        used = Resources()
        for each in self.jobs:
            used = used.plus(each.needs[0].size, each.nodes.count(worker.name))
        size = Resources(worker.flavor.cpus, worker.flavor.ram_gib * 900, worker.flavor.gpus)
        drain = Drain.OURS if worker.name in self.drained else None
        return Node(worker.name, size, used, any(used), drain=drain, queues=frozenset({"main"}))

    async def history(self, since):
        return ()

    async def completed(self, jobs):
        return jobs

    async def drain(self, nodes):
        self.drained |= set(nodes)

    async def resume(self, nodes):
        self.drained -= set(nodes)

    async def admit(self, nodes):
        pass

    async def forget(self, nodes, *, keep_names=False):
        self.drained -= set(nodes)

    async def close_queues(self, queues):
        self.open = False

    async def open_queues(self, queues):
        self.open = True

    async def evict(self, jobs):
        self.evicted += [each.id for each in jobs]
        self.jobs = [each for each in self.jobs if each.id not in self.evicted]


class Site:
    def __init__(self, portal, folder, settings_file):
        self.portal, self.cloud, self.scheduler = portal, portal.cloud, Scheduler(portal.cloud)
        self.state, self.password_file = folder / "state", folder / "cluster_pw.json"
        self._settings_file = settings_file
        self.set_policy()

    def set_policy(self, **policy):
        provider = self.portal.settings(self.password_file) | {"poll_interval": 0.03}
        self._settings_file(provider=provider, scheduler={"poll_interval": 0.03}, policy={"mode": "speed"} | policy)

    def submit(self, id, **fields):
        self.scheduler.jobs.append(job(id, **fields))

    def worker(self, *, running=None):
        self.cloud.launch(self.cloud.flavors[0], 1)
        self.cloud.finish_boots()
        name = self.cloud.launched[-1].name
        if running:
            self.submit(running, on=name)
        return name

    @contextmanager
    def controller(self):
        """In a thread, where it gets no signals; test_run.py has the service as a process."""
        settings, logged, started = load_settings(None), Logged(), []

        async def run():
            with hold_folder(self.state, "fleetkeeper run"), closing(FilePublisher(self.state)) as publisher:
                journal = SqliteJournal(self.state, logged)
                async with wiring.open_ports(settings, journal, Sinks([logged], [publisher])) as ports:
                    started.append(Controller(ports, settings.rules))
                    await started[0].run()

        with anyio.from_thread.start_blocking_portal() as thread:
            running = thread.start_task_soon(run)
            try:
                self.until(lambda: started and (published := read_published_status(self.state)) and published.fresh)
                yield
            finally:
                thread.call(started[0].shut_down)
                running.result(20)
        assert [entry for entry in logged if entry["event"] == "task_crashed"] == []

    @staticmethod
    def until(condition):
        deadline = time.monotonic() + 20
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.01)


@pytest.fixture
def site(portal, tmp_path, settings_file, monkeypatch):
    site = Site(portal, tmp_path, settings_file)

    monkeypatch.setattr(SlurmAdapter, "open", lambda *_: nullcontext(SchedulerPorts(site.scheduler)))
    return site


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(requests, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(observers, "OPERATOR_INTERVAL", 0.02)
