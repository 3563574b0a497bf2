"""From settings to adapters. A new scheduler or cloud is one function and one entry in its table."""

import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, NamedTuple

from adapters.cli.errors import Mistake
from adapters.cli.no_provider import NoProvider
from adapters.cli.settings.model import Settings
from adapters.dq.settings import DqSettings
from adapters.ec2.settings import Ec2Settings
from adapters.portal.settings import PortalSettings
from adapters.slurm.settings import SlurmSettings
from adapters.storage.status_file import StatusFile
from adapters.swarm.settings import SwarmSettings
from controller.model.cloud import CloudView
from controller.model.cluster import ClusterView
from controller.model.errors import Misconfigured
from controller.ports import Configurator, Dispatcher, Journal, Log, Ports, Provider, Publisher, Scheduler, WarmPool


class Cluster(NamedTuple):
    scheduler: Scheduler
    dispatcher: Dispatcher | None = None


class Cloud(NamedTuple):
    provider: Provider
    warm_pool: WarmPool | None = None


async def _slurm(section: SlurmSettings, settings: Settings, _: AsyncExitStack) -> Cluster:
    from adapters.slurm.scheduler import Slurm

    return Cluster(Slurm(section, stopped_partitions=settings.fleet.stopped_partitions))


async def _swarm(section: SwarmSettings, _: Settings, stack: AsyncExitStack) -> Cluster:
    from adapters.swarm.scheduler import Swarm

    return Cluster(await stack.enter_async_context(Swarm(section)))


async def _dq(section: DqSettings, settings: Settings, _: AsyncExitStack) -> Cluster:
    from adapters.dq.scheduler import Dq

    dq = Dq(section, state_dir=settings.state_dir)
    return Cluster(dq, dispatcher=dq)


async def _portal(section: PortalSettings, settings: Settings, stack: AsyncExitStack) -> Cloud:
    from adapters.portal.provider import Portal

    return Cloud(await stack.enter_async_context(Portal(section, playbook_dir=settings.playbook_dir)))


async def _ec2(section: Ec2Settings, settings: Settings, stack: AsyncExitStack) -> Cloud:
    from adapters.ec2.provider import Ec2

    ec2 = Ec2(section, playbook_dir=settings.playbook_dir, state_dir=settings.state_dir)
    return Cloud(await stack.enter_async_context(ec2), ec2.warm_pool)


async def _no_provider(*_: object) -> Cloud:
    return Cloud(NoProvider())


SCHEDULERS: Mapping[str, Callable[[Any, Settings, AsyncExitStack], Awaitable[Cluster]]] = {
    "slurm": _slurm,
    "swarm": _swarm,
    "dq": _dq,
}
PROVIDERS: Mapping[str, Callable[[Any, Settings, AsyncExitStack], Awaitable[Cloud]]] = {
    "portal": _portal,
    "ec2": _ec2,
    "none": _no_provider,
}


def _configurator(settings: Settings) -> Configurator | None:
    if settings.configurator.kind == "none":
        return None
    from adapters.ansible.configurator import Ansible

    return Ansible(settings.configurator)


@asynccontextmanager
async def open_cluster(settings: Settings) -> AsyncIterator[Cluster]:
    async with AsyncExitStack() as stack:
        yield await SCHEDULERS[settings.scheduler.kind](settings.scheduler, settings, stack)


@asynccontextmanager
async def open_cloud(settings: Settings) -> AsyncIterator[Cloud]:
    async with AsyncExitStack() as stack:
        try:
            cloud = await PROVIDERS[settings.provider.kind](settings.provider, settings, stack)
        except Misconfigured as error:
            raise Mistake(error.detail, error.remedy) from None
        yield cloud


@asynccontextmanager
async def open_ports(
    settings: Settings, *, journal: Journal, log: Log, publishers: Sequence[Publisher] = ()
) -> AsyncIterator[Ports]:
    async with open_cluster(settings) as cluster, open_cloud(settings) as cloud:
        yield Ports(
            scheduler=cluster.scheduler,
            dispatcher=cluster.dispatcher,
            provider=cloud.provider,
            warm_pool=cloud.warm_pool,
            configurator=_configurator(settings),
            status=StatusFile(settings.state_dir),
            journal=journal,
            log=log,
            publishers=publishers,
            clock=time.time,
            random=random.random,
        )


async def read_cluster(settings: Settings) -> ClusterView:
    async with open_cluster(settings) as cluster:
        return await cluster.scheduler.observe()


async def read_cloud(settings: Settings) -> CloudView:
    async with open_cloud(settings) as cloud:
        return await cloud.provider.observe()
