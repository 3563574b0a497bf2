"""Opens the adapters that the settings name, as the controller's ports or for a single read."""

import random
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from adapters._shared.adapter import ProviderPorts
from adapters._shared.errors import as_usage_error
from adapters._shared.threads import in_thread
from adapters.settings.model import Settings
from adapters.storage.status_file import StatusFile
from adapters.telemetry.sinks import Sinks
from controller.model.cloud import CloudView
from controller.model.cluster import ClusterView, FinishedJob
from controller.ports import Journal, Pool, Ports


@asynccontextmanager
async def open_ports(settings: Settings, journal: Journal, sinks: Sinks) -> AsyncIterator[Ports]:
    async with settings.scheduler.open(settings.state_dir, settings.fleet) as cluster, _open_cloud(settings) as cloud:
        pool = Pool(
            **cloud._asdict(),
            configurator=settings.configurator.open(),
            poll_interval=settings.provider.poll_interval,
            steady_poll_interval=settings.provider.poll_interval_when_steady,
        )
        yield Ports(
            scheduler=cluster.scheduler,
            dispatcher=cluster.dispatcher,
            pools=[pool],
            status=StatusFile(settings.state_dir),
            journal=journal,
            log=sinks.log,
            publishers=sinks.publishers,
            output_problems=sinks.problems,
            clock=time.time,
            uptime=_uptime_clock(),
            random=random.random,
            in_thread=in_thread,
        )


def _uptime_clock() -> Callable[[], tuple[str, float]]:
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return lambda: (boot, time.clock_gettime(time.CLOCK_BOOTTIME))


async def read_cluster(settings: Settings) -> ClusterView:
    async with settings.scheduler.open(settings.state_dir, settings.fleet) as cluster:
        return await cluster.scheduler.observe()


async def read_finished_jobs(settings: Settings, seconds_back: float) -> Sequence[FinishedJob]:
    async with settings.scheduler.open(settings.state_dir, settings.fleet) as cluster:
        return await cluster.scheduler.history(time.time() - seconds_back)


async def read_cloud(settings: Settings) -> CloudView:
    async with _open_cloud(settings) as cloud:
        return await cloud.provider.observe()


@asynccontextmanager
async def _open_cloud(settings: Settings) -> AsyncIterator[ProviderPorts]:
    async with AsyncExitStack() as stack:
        with as_usage_error():
            cloud = await stack.enter_async_context(settings.provider.open(settings.state_dir, settings.playbook_dir))
        yield cloud
