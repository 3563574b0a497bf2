"""Two pools behind one scheduler: `own` is cheap and holds two workers, and `overflow` is dear and has no bounds."""

from dataclasses import replace
from itertools import count

from controller.model.cloud import CloudView, Quota, WorkerState
from controller.model.errors import NoCapacity
from controller.ports import Pool
from tests.support.builders import SMALL
from tests.support.embedded.fleet import Fleet
from tests.support.embedded.world import Cloud, Defect, Playbook


class PoolCloud(Cloud):
    """Lists only its own machines, which bear its name, and states its quota as totals."""

    def __init__(self, world, name, price, most=None):
        super().__init__(world)
        self.name, self.flavors, self.most = name, [replace(SMALL, price=price)], most
        self.most_cpus = self.worker_price = None
        self.boot_seconds = []
        """Of the next machines."""
        self.sold_out = set()
        """The flavors whose launch is accepted, and then finds no host."""
        self._without_host = set()
        self._numbers = count(1)

    @property
    def machines(self):
        return [machine for machine in self._world.machines if machine.name.startswith(self.name)]

    def _quota(self):
        alive = [machine for machine in self.machines if machine.interrupted_at is None]
        cpus = sum(machine.flavor.size.cpus for machine in alive)
        return Quota(self.most and self.most - len(alive), self.most_cpus and self.most_cpus - cpus)

    async def observe(self):
        self._world.catch_up()
        workers = (*map(self._as_listed, self.machines), *self.twins)
        return CloudView(workers, tuple(map(self._repriced, self.flavors)), quota=self._quota())

    def _as_listed(self, machine):
        refusal = "No valid host was found." * (machine in self._without_host and machine.state is WorkerState.FAILED)
        worker = self._as_told(super()._as_listed(machine))
        return replace(worker, status="", price=worker.price if worker.spot else self.worker_price, refusal=refusal)

    def _launch(self, flavor, count, token, market):
        self._check_capacity(flavor, market)
        (flavor,) = (each for each in self.flavors if each.name == flavor)
        if any(
            left is not None and left < taken
            for left, taken in zip(self._quota(), Quota.taken_by(flavor, count), strict=True)
        ):
            raise NoCapacity("The quota is used up.")
        count = min(count, self.most_per_launch or count)
        for _ in range(count):
            self.next_defects += [Defect.ERROR] * (flavor.name in self.sold_out)
            site = self._world.site
            self._world.site = replace(site, boot_s=self.boot_seconds.pop(0)) if self.boot_seconds else site
            machine, self._world.site = self.create(flavor, market), site
            machine.name = f"{self.name}{next(self._numbers)}"
            self._without_host |= {machine} if flavor.name in self.sold_out else set()
        return count

    async def release(self, workers):
        assert all(name.startswith(self.name) for name in workers)
        await super().release(workers)

    async def inventory(self, workers):
        return await super().inventory([name for name in workers if name.startswith(self.name)])


class PoolPlaybook(Playbook):
    """Adds and removes the nodes of its own pool, and leaves the others alone."""

    def __init__(self, world, name):
        super().__init__(world)
        self._name = name

    def _is_managed(self, node):
        return node.startswith(self._name)


class TwoPools(Fleet):
    def __init__(self, *, own_limits=None, **settings):
        super().__init__(running=False, **settings)
        self.own, self.overflow = PoolCloud(self.world, "own", 1, most=2), PoolCloud(self.world, "overflow", 5)
        self.playbooks = {name: PoolPlaybook(self.world, name) for name in ("own", "overflow")}
        self.in_settings = {"own": self.own, "overflow": self.overflow}
        """The pools that the next controller is started with."""
        self.limits = {"own": own_limits or {}}
        self.run_controller()

    def _pools(self):
        return [
            Pool(name=name, provider=port, inventory=port, spot_market=port, configurator=playbook, **limits)
            for name, cloud in self.in_settings.items()
            for port, playbook in [(self.calls.through(cloud.name, cloud), self.playbooks[cloud.name])]
            for limits in [self.limits.get(name, {})]
        ]

    def troubles(self):
        return {(problem.trouble, problem.subject) for problem in self.plan.problems}
