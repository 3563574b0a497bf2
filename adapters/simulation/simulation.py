"""The ports that connect the real controller to the simulated world."""

import random
from collections.abc import Iterable, Sequence

from adapters.simulation.cloud import SimCloud, SimPlaybook
from adapters.simulation.scheduler import SimScheduler
from adapters.simulation.stores import SimJournal, SimStatus
from adapters.simulation.virtual_time import elapsed
from adapters.simulation.workload import SimPool, Site, WorkloadJob
from adapters.simulation.world import World
from controller.model.events import Event
from controller.model.status import requested
from controller.ports import Log, Pool, Ports, Publisher


def raise_crashes(event: Event, /, **fields: object) -> None:
    """A `Log` that discards events but re-raises logged exceptions, so that a bug cannot pass for a result."""
    if isinstance(error := fields.get("exc_info"), Exception):
        raise error


class Simulation:
    def __init__(
        self, site: Site, jobs: Iterable[WorkloadJob], *, log: Log = raise_crashes, publishers: Sequence[Publisher] = ()
    ) -> None:
        self.world = World(site, jobs)
        self.status = SimStatus()
        self.playbooks = {
            name: SimPlaybook(self.world, name) for name, pool in site.all_pools.items() if pool.spec.configures
        }
        scheduler = SimScheduler(self.world)
        self.ports = Ports(
            scheduler=scheduler,
            job_holds=scheduler,
            pools=[self._pool(name, pool) for name, pool in site.all_pools.items()],
            status=self.status,
            journal=SimJournal(),
            log=log,
            clock=lambda: site.epoch + elapsed(),
            uptime=lambda: ("simulation", elapsed()),
            random=random.Random(0).random,
            publishers=publishers,
        )

    def _pool(self, name: str, pool: SimPool) -> Pool:
        cloud = SimCloud(self.world, name)
        return Pool(
            name=name,
            provider=cloud,
            inventory=cloud,
            configurator=self.playbooks.get(name),
            spot_market=cloud if pool.sells_spot else None,
            max_workers=pool.spec.max_workers,
            max_cost_per_hour=pool.spec.max_cost_per_hour,
        )

    def request(self, *, start: bool) -> None:
        self.status.state = requested(self.status.state, start=start)
