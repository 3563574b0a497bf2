"""Implements the Provider and Configurator ports with the simulated world."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from itertools import count

import anyio

from adapters.simulation.world import Machine, World
from controller.model.cloud import CloudView, Flavor, Inventory, PlaybookRun, Quota, Worker, WorkerState
from controller.model.errors import NoCapacity


class SimCloud:
    repeats_launches = False

    def __init__(self, world: World) -> None:
        self._world = world
        self._numbers = count(1)
        self._view: CloudView | None = None
        self._listed: list[tuple[Machine, WorkerState]] = []

    async def observe(self) -> CloudView:
        world = self._world
        world.catch_up()
        listed = [(machine, machine.state) for machine in world.machines]
        if self._view is None or listed != self._listed:
            self._listed = listed
            workers = tuple(Worker(machine.name, machine.flavor.name, state, state) for machine, state in listed)
            flavors = tuple(replace(flavor, available=available) for flavor, available in self._available().items())
            # Like the portal, this cloud derives its quota from each flavor's availability.
            self._view = CloudView(workers, flavors, quota=Quota.implied_by(flavors))
        return self._view

    def _available(self) -> dict[Flavor, int | None]:
        site, machines = self._world.site, self._world.machines
        present = Counter(machine.flavor.name for machine in machines)
        cpus = sum(machine.flavor.size.cpus for machine in machines)
        available = {}
        for flavor in site.flavors:
            bounds = [] if flavor.available is None else [flavor.available - present[flavor.name]]
            bounds += [] if site.quota_cpus is None else [int((site.quota_cpus - cpus) // flavor.size.cpus)]
            available[flavor] = min(bounds, default=None)
        return available

    async def launch(self, flavor: str, count: int, token: str) -> int:
        self._world.catch_up()
        for offered, available in self._available().items():
            if offered.name == flavor and (available is None or count <= available):
                for _ in range(count):
                    self._create(offered)
                return count
        raise NoCapacity(f"The cloud has no room for {count} x {flavor}.")

    def _create(self, flavor: Flavor) -> None:
        world = self._world
        machine = Machine(f"w{next(self._numbers)}", flavor, world.now)
        world.machines.append(machine)
        world.record("worker_requested", worker=machine.name, flavor=flavor.name)
        world.at(world.now + world.site.boot_s, lambda: setattr(machine, "state", WorkerState.ACTIVE))

    async def release(self, workers: Collection[str]) -> None:
        self._world.catch_up()
        for machine in [machine for machine in self._world.machines if machine.name in workers]:
            self._world.delete(machine)

    async def inventory(self, workers: Collection[str]) -> Inventory:
        known = {*(machine.name for machine in self._world.machines), *self._world.nodes}
        hosts = {name: name for name in workers if name in known}
        return Inventory(hosts, {"hosts": "\n".join(hosts)})


class SimPlaybook:
    """When a simulated run ends, the machines that were up at its start join, and those deleted before it leave."""

    def __init__(self, world: World) -> None:
        self._world = world
        self.runs = 0

    async def run(self, inventory: Inventory) -> PlaybookRun:
        world = self._world
        world.catch_up()
        self.runs += 1
        joining = [m for m in world.machines if m.state is WorkerState.ACTIVE and m.name not in world.nodes]
        leaving = [name for name, node in world.nodes.items() if node.machine.deleted_at is not None]

        def take_effect() -> None:
            for name in leaving:
                world.nodes.pop(name, None)
                world.version += 1
            for machine in joining:
                if machine.deleted_at is None:
                    world.join(machine)

        world.at(world.now + world.site.playbook_s, take_effect)
        await anyio.sleep(world.site.playbook_s)
        return PlaybookRun()
