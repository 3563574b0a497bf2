"""Implements the ports Provider and SpotMarket with EC2. A worker's name is its instance id, which is never reused."""

import time
from collections.abc import Collection
from contextlib import AbstractAsyncContextManager
from pathlib import Path

import anyio

from adapters.ec2.api import Api
from adapters.ec2.background import refresh
from adapters.ec2.errors import PRICING
from adapters.ec2.flavors import priced, read_flavors
from adapters.ec2.instances import Instance, Instances, Role, Tag
from adapters.ec2.inventory import render
from adapters.ec2.launch_progress import LaunchProgress, LaunchStore
from adapters.ec2.launching import Clock, Launcher, on_demand_targets, spot_targets
from adapters.ec2.notices import Notices
from adapters.ec2.prices import PriceFile, Prices
from adapters.ec2.settings import Ec2Settings
from adapters.ec2.warm_pool import Ec2WarmPool
from controller.model.cloud import CloudView, Flavor, Inventory
from controller.model.errors import Misconfigured, OutcomeUnknown, PortError


class Ec2(AbstractAsyncContextManager["Ec2"]):
    repeats_launches = True

    def __init__(
        self, settings: Ec2Settings, *, playbook_dir: Path | None, state_dir: Path, clock: Clock = time.time
    ) -> None:
        """`state_dir` stores the launches' progress, for safe repeats after a crash, and the known prices."""
        self._settings = settings
        self._playbook_dir = playbook_dir
        self._clock = clock
        self._api, self._pricing = Api(settings), Api(settings, PRICING)
        self._price_file = PriceFile(state_dir, settings)
        self._prices = Prices(settings, self._api, self._pricing, self._price_file.load(), clock)
        self._notices = Notices(settings, self._api, clock)
        self._instances = Instances(self._api, settings.cluster_id)
        self._store = LaunchStore(state_dir)
        self._launcher = Launcher(settings, self._api, self._instances, self._store, clock)
        self._lock = anyio.Lock()
        self._flavors: tuple[Flavor, ...] = ()
        self._listing: list[Instance] = []
        warm_pool = Ec2WarmPool(settings, self._instances, self._launcher, self._store, clock, self._lock)
        self.warm_pool = warm_pool if settings.warm_pool.size else None
        self.spot_market = self if settings.market == "auto" else None

    async def __aexit__(self, *_: object) -> None:
        for read in (*self._prices.reads, self._notices.read):
            read.cancel()
        self._api.close()
        self._pricing.close()

    async def observe(self) -> CloudView:
        self._flavors = self._flavors or await read_flavors(self._api, self._settings)
        await refresh(self._prices.reads)
        self._listing = await self._notices.added_to(await self._instances.listing())
        # With the warm pool switched off, its remaining instances are listed as workers, and so get deleted.
        in_service = (each for each in self._listing if not (self.warm_pool and each.role == Role.WARM))
        workers = (each.as_worker(self._clock(), self._prices.of_instance(each)) for each in in_service)
        flavors = (priced(each, self._settings, self._prices, self._listing) for each in self._flavors)
        problems = (*(read.problem for read in self._prices.reads if read.problem), *self._notices.problems)
        return CloudView(tuple(filter(None, workers)), tuple(flavors), problems=problems)

    async def launch(self, flavor: str, count: int, token: str) -> int:
        spot_first = self._settings.buys_spot and not self.spot_market
        return await self._launch(flavor, count, token, spot=spot_first, on_demand=self._settings.buys_on_demand)

    async def launch_spot(self, flavor: str, count: int, token: str) -> int:
        return await self._launch(flavor, count, token, spot=True, on_demand=False)

    async def _launch(self, flavor: str, count: int, token: str, *, spot: bool, on_demand: bool) -> int:
        if flavor not in self._settings.instance_types:
            raise Misconfigured(f"{flavor} is not one of provider.instance_types.", "Add it with its price.")
        async with self._lock:
            # Saved here and not when they are read, because commands that only look must write nothing.
            self._price_file.save(self._prices.known)
            targets = spot_targets(self._settings, flavor, self._listing, self._prices) if spot else ()
            targets += on_demand_targets(self._settings, flavor, self._listing) if on_demand else ()
            warm = self.warm_pool.stopped_ids(self._listing, flavor)[:count] if self.warm_pool and on_demand else ()
            new = LaunchProgress(flavor, Role.WORKER, count, targets, tuple(warm))
            return await self._launcher.run(token, self._store.get(token) or new)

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
