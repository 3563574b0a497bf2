"""Implements the Provider port with EC2. A worker's name is its instance id, which is never reused."""

import time
from collections.abc import Collection
from contextlib import AbstractAsyncContextManager
from pathlib import Path

import anyio

from adapters.ec2.api import Api
from adapters.ec2.flavors import read_flavors
from adapters.ec2.instances import Instance, Instances, Role, Tag
from adapters.ec2.inventory import render
from adapters.ec2.launch_progress import LaunchProgress, LaunchStore
from adapters.ec2.launching import Clock, Launcher, targets_for
from adapters.ec2.settings import Ec2Settings
from adapters.ec2.warm_pool import Ec2WarmPool
from controller.model.cloud import CloudView, Flavor, Inventory
from controller.model.errors import Misconfigured, OutcomeUnknown, PortError


class Ec2(AbstractAsyncContextManager["Ec2"]):
    repeats_launches = True

    def __init__(
        self, settings: Ec2Settings, *, playbook_dir: Path | None, state_dir: Path, clock: Clock = time.time
    ) -> None:
        """`state_dir` stores the launches' progress, for safe repeats after a crash."""
        self._settings = settings
        self._playbook_dir = playbook_dir
        self._clock = clock
        self._api = Api(settings)
        self._instances = Instances(self._api, settings.cluster_id)
        self._store = LaunchStore(state_dir)
        self._launcher = Launcher(settings, self._api, self._instances, self._store, clock)
        self._lock = anyio.Lock()
        self._flavors: tuple[Flavor, ...] = ()
        self._listing: list[Instance] = []
        warm_pool = Ec2WarmPool(settings, self._instances, self._launcher, self._store, clock, self._lock)
        self.warm_pool = warm_pool if settings.warm_pool.size else None

    async def __aexit__(self, *_: object) -> None:
        self._api.close()

    async def observe(self) -> CloudView:
        self._flavors = self._flavors or await read_flavors(self._api, self._settings)
        self._listing = await self._instances.listing()
        # With the warm pool switched off, its remaining instances are listed as workers, and so get deleted.
        in_service = (each for each in self._listing if not (self.warm_pool and each.role == Role.WARM))
        workers = (each.as_worker(self._clock()) for each in in_service)
        return CloudView(tuple(filter(None, workers)), self._flavors)

    async def launch(self, flavor: str, count: int, token: str) -> int:
        if flavor not in self._settings.instance_types:
            raise Misconfigured(f"{flavor} is not one of provider.instance_types.", "Add it with its price.")
        async with self._lock:
            return await self._launcher.run(token, self._store.get(token) or self._new_launch(flavor, count))

    def _new_launch(self, flavor: str, count: int) -> LaunchProgress:
        warm = self.warm_pool.stopped_ids(self._listing, flavor)[:count] if self.warm_pool else ()
        targets = targets_for(self._settings, flavor, self._listing)
        return LaunchProgress(flavor, Role.WORKER, count, targets, tuple(warm))

    async def release(self, workers: Collection[str]) -> None:
        # Only listed instances are touched: those carry our cluster tag, and EC2 still knows their ids.
        names = set(workers)
        ours = [each for each in await self._instances.listing() if each.id in names]
        try:
            await self._instances.terminate([each.id for each in ours if not each.ended])
            await self._instances.tag([each.id for each in ours if each.ended_by_ec2], {Tag.ROLE: Role.RELEASED})
        except PortError as error:
            if len(ours) == 1:
                raise
            raise OutcomeUnknown(error.detail, error.remedy) from None

    async def inventory(self, workers: Collection[str]) -> Inventory:
        return render(workers, self._listing, self._flavors, self._playbook_dir)
