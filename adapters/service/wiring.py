"""Opens the adapters that the settings name, as the controller's ports or for a single read."""

import random
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import NamedTuple

import anyio

from adapters._shared.errors import as_usage_error
from adapters._shared.threads import in_thread
from adapters.settings.model import Settings
from adapters.storage.status_file import StatusFile
from adapters.telemetry.sinks import Sinks
from controller.model.cloud import CloudView, Flavor
from controller.model.cluster import ClusterView, FinishedJob
from controller.model.errors import PortError
from controller.ports import Journal, Pool, Ports


class Clouds(NamedTuple):
    views: dict[str, CloudView]
    """Every pool's view, in the order of the settings. It is empty for a pool that cannot be read."""
    errors: dict[str, PortError]

    @property
    def flavors(self) -> dict[str, Sequence[Flavor]]:
        return {pool: view.flavors for pool, view in self.views.items()}

    @property
    def as_one(self) -> CloudView:
        """The workers and flavors of all pools, as the scheduler meets them."""
        workers = tuple(worker for view in self.views.values() for worker in view.workers)
        return CloudView(workers, tuple(flavor for view in self.views.values() for flavor in view.flavors))


@asynccontextmanager
async def open_ports(settings: Settings, journal: Journal, sinks: Sinks) -> AsyncIterator[Ports]:
    async with settings.scheduler.open(settings.state_dir, settings.fleet) as cluster, AsyncExitStack() as stack:
        pools = [await stack.enter_async_context(_open_pool(settings, name)) for name in settings.all_pools]
        yield Ports(
            **cluster._asdict(),
            pools=pools,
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


async def read_clouds(settings: Settings) -> Clouds:
    """Read all pools at once. It fails only if none can be read, so that one's outage does not hide the others."""
    clouds = Clouds(dict.fromkeys(settings.all_pools, CloudView()), {})

    async def read(pool: Pool) -> None:
        try:
            clouds.views[pool.name] = await pool.provider.observe()
        except PortError as error:
            clouds.errors[pool.name] = error

    async with AsyncExitStack() as stack:
        pools = [await stack.enter_async_context(_open_pool(settings, name)) for name in settings.all_pools]
        async with anyio.create_task_group() as tasks:
            for pool in pools:
                tasks.start_soon(read, pool)
    if len(clouds.errors) == len(pools):
        raise clouds.errors[pools[0].name]
    return clouds


@asynccontextmanager
async def _open_pool(settings: Settings, name: str) -> AsyncIterator[Pool]:
    pool = settings.all_pools[name]
    async with AsyncExitStack() as stack:
        with as_usage_error():
            ports = await stack.enter_async_context(pool.provider.open(settings.state_dir, pool.playbook_dir))
        yield Pool(
            name=name,
            **ports._asdict(),
            configurator=pool.configurator.open(),
            poll_interval=pool.provider.poll_interval,
            steady_poll_interval=pool.provider.poll_interval_when_steady,
            max_workers=pool.max_workers,
            max_cost_per_hour=pool.max_cost_per_hour,
        )
