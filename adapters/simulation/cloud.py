"""Implements the Provider, SpotMarket and Configurator ports with the simulated world."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import anyio

from adapters.simulation.quotas import changed_by, room_in
from adapters.simulation.workload import SimPool
from adapters.simulation.world import Machine, World
from controller.model.cloud import CloudView, Flavor, Inventory, Market, PlaybookRun, Quota, Worker, WorkerState
from controller.model.errors import NoCapacity
from controller.model.pools import DEFAULT_POOL


class SimCloud:
    repeats_launches = False

    def __init__(self, world: World, pool: str = DEFAULT_POOL) -> None:
        self._world, self._pool_name = world, pool
        self._view: CloudView | None = None
        self._listed: list[tuple[Machine, WorkerState, bool]] = []

    @property
    def _sim_pool(self) -> SimPool:
        return self._world.site.all_pools[self._pool_name]

    async def observe(self) -> CloudView:
        world = self._world
        world.catch_up()
        listed = [(each, each.state, each.reclaimed) for each in world.machines if each.pool == self._pool_name]
        if self._view is None or listed != self._listed:
            self._listed = listed
            workers = tuple(self._as_listed(machine) for machine, _, _ in listed)
            flavors = tuple(replace(flavor, available=available) for flavor, available in self._available().items())
            quota = self._quota_left() if self._sim_pool.states_quota else Quota.implied_by(flavors)
            self._view = CloudView(workers, flavors, quota=quota)
        return self._view

    def _as_listed(self, machine: Machine) -> Worker:
        epoch = self._world.site.epoch
        return Worker(
            machine.name,
            machine.flavor.name,
            machine.state,
            machine.state,
            price=machine.price if machine.spot else None,
            reclaimed=machine.reclaimed,
            spot=machine.spot,
            started_at=epoch + machine.created_at,
            ended_at=None if machine.interrupted_at is None else epoch + machine.interrupted_at,
        )

    def _quota_left(self) -> Quota:
        present = Counter(machine.flavor for machine in self._world.machines_of(self._pool_name))
        return changed_by(self._sim_pool.quota, {flavor: -count for flavor, count in present.items()})

    def _available(self) -> dict[Flavor, int | None]:
        present = Counter(machine.flavor.name for machine in self._world.machines_of(self._pool_name))
        left, available = self._quota_left(), {}
        for flavor in self._sim_pool.flavors:
            bounds = [] if flavor.available is None else [flavor.available - present[flavor.name]]
            available[flavor] = min([*bounds, *room_in(left, flavor)], default=None)
        return available

    async def launch(self, flavor: str, count: int, token: str) -> int:
        return self._launch(flavor, count, token, Market.ON_DEMAND)

    async def launch_spot(self, flavor: str, count: int, token: str) -> int:
        return self._launch(flavor, count, token, Market.SPOT)

    def _launch(self, flavor: str, count: int, token: str, market: Market) -> int:
        self._world.catch_up()
        for offered, available in self._available().items():
            is_sold = market is Market.ON_DEMAND or offered.spot_price is not None
            if offered.name == flavor and is_sold and (available is None or count <= available):
                for _ in range(count):
                    self._create(offered, market)
                return count
        raise NoCapacity(f"The cloud has no room for {count} x {flavor}.")

    def _create(self, flavor: Flavor, market: Market) -> None:
        world = self._world
        name = f"w{len(world.machines) + len(world.deleted) + 1}"
        world.add(machine := Machine(name, flavor, world.now, pool=self._pool_name, spot=market is Market.SPOT))
        pool = {"pool": machine.pool} if len(world.site.all_pools) > 1 else {}
        bought = {"market": market.value} if world.site.spot_life else {}
        world.record("worker_requested", worker=name, flavor=flavor.name, **bought, **pool)

        def boot() -> None:
            if machine.ended_at is None:
                machine.state = WorkerState.ACTIVE
                if not self._sim_pool.spec.configures:
                    world.join(machine)

        world.at(world.now + world.site.boot_s, boot)

    async def release(self, workers: Collection[str]) -> None:
        self._world.catch_up()
        for machine in [machine for machine in self._world.machines if machine.name in workers]:
            self._world.delete(machine)

    async def inventory(self, workers: Collection[str]) -> Inventory:
        known = {*(machine.name for machine in self._world.machines), *self._world.nodes}
        hosts = {name: name for name in workers if name in known}
        return Inventory(hosts, {"hosts": "\n".join(hosts)})


class SimPlaybook:
    """When a simulated run ends, its pool's machines that were up at its start join, and those deleted leave."""

    def __init__(self, world: World, pool: str = DEFAULT_POOL) -> None:
        self._world, self._pool = world, pool
        self.runs = 0

    async def run(self, inventory: Inventory) -> PlaybookRun:
        world = self._world
        world.catch_up()
        self.runs += 1
        up = (machine for machine in world.machines_of(self._pool) if machine.state is WorkerState.ACTIVE)
        joining = [machine for machine in up if machine.name not in world.nodes]
        joined = (node.machine for node in world.nodes.values() if node.machine.pool == self._pool)
        leaving = [machine.name for machine in joined if machine.deleted_at is not None]

        def take_effect() -> None:
            for name in leaving:
                world.nodes.pop(name, None)
                world.version += 1
            for machine in joining:
                if machine.ended_at is None:
                    world.join(machine)

        world.at(world.now + world.site.playbook_s, take_effect)
        await anyio.sleep(world.site.playbook_s)
        return PlaybookRun()
