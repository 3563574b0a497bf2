"""The embedded world and its ports, with the ways in which real ones go wrong."""

from collections import deque
from dataclasses import replace
from enum import Enum, auto
from itertools import count

import anyio

from adapters.simulation.cloud import SimCloud
from adapters.simulation.scheduler import SimScheduler
from adapters.simulation.world import Machine
from controller.model.cloud import HostFailure, Market, PlaybookRun, Quota, WorkerState
from controller.model.cluster import Drain
from controller.model.errors import NoCapacity, Unavailable
from tests.support.embedded.ledger import AccountedWorld


class Defect(Enum):
    ERROR = auto()
    NEVER_BOOTS = auto()
    UNREACHABLE = auto()
    """The playbook fails on it."""
    NEVER_REGISTERS = auto()
    SILENT = auto()
    """The playbook gives it a node, which never responds."""
    DRAINED = auto()
    """A health check drains its node as soon as it is there."""
    OFFLINE = auto()
    POWERS_OFF = auto()


NOTICE = 120
REPLACED_AT_BOOT = (Defect.ERROR, Defect.NEVER_BOOTS, Defect.UNREACHABLE, Defect.NEVER_REGISTERS, Defect.SILENT)
_STATE_AFTER_BOOT = {
    Defect.ERROR: WorkerState.FAILED,
    Defect.OFFLINE: WorkerState.UNKNOWN,
    Defect.POWERS_OFF: WorkerState.OFF,
}


class FaultyWorld(AccountedWorld):
    def __init__(self, site):
        super().__init__(site)
        self.holds = {}
        """By job."""
        self.masked = set()
        """Jobs that never start, although the scheduler shows nothing against them."""
        self.unmasked_by = set()
        """The flavors whose presence lets those jobs start after all."""
        self.reasons = {}
        """The scheduler's words for a waiting job."""
        self.defects = {}
        """By machine."""
        self.lost_jobs = []
        self.awaits_dispatch = False
        self.weights = {}
        """By node, so that one that joins again has the default."""

    def changed(self):
        self.version += 1
        self.schedule()

    def weight_of(self, node):
        return self.weights.get(node, 1)

    def reset_weights(self):
        """As a restart of the scheduler does."""
        self.weights.clear()
        self.changed()

    def open_nodes(self):
        return sorted(super().open_nodes(), key=self.weight_of)

    def may_start(self, job):
        present = (node.machine.flavor.name for node in self.nodes.values())
        is_masked = job.spec.id in self.masked and self.unmasked_by.isdisjoint(present)
        return not (job.spec.id in self.holds or is_masked or self.awaits_dispatch)

    def may_finish(self, job):
        return all(node.responds for node in job.nodes)

    def machine(self, name):
        (machine,) = (machine for machine in self.machines if machine.name == name)
        return machine

    def set_node(self, name, **fields):
        for field, value in fields.items():
            setattr(self.nodes[name], field, value)
        self.changed()

    def set_job(self, job, **fields):
        """`held=False` is a release by hand, which leaves the controller's mark."""
        for field, value in fields.items():
            setattr(job, field, value)
        self.changed()

    def set_queue(self, *, is_open):
        self.queue_open = is_open
        self.changed()

    def power_off(self, name):
        self.machine(name).state = WorkerState.OFF
        self.set_node(name, responds=False)

    def interrupt(self, name, *, notice=False):
        machine = self.machine(name)
        machine.reclaimed = True
        if notice:
            self.at(self.now + NOTICE, lambda: self.take_back(machine))
        else:
            self.take_back(machine)
        self.changed()

    def vanish(self, name):
        self.delete(self.machine(name))

    def abort(self, job):
        job.spec = replace(job.spec, requeueable=False)
        self.evict(job)

    def note_loss(self, name):
        if (node := self.nodes.get(name)) and node.responds:
            self.lost_jobs += [job.spec.id for job in node.jobs]


class Scheduler(SimScheduler):
    def __init__(self, world):
        super().__init__(world)
        self.static_nodes = False
        """Only a playbook removes a node."""
        self.hides_jobs = False
        self.extra_jobs = ()
        self.accounting = []
        self.kept_names = set()
        self.comments = {}
        """By the job's id. None stands for someone else's text."""
        self.comment_calls = []

    async def observe(self):
        view = await super().observe()
        if self.static_nodes:
            view = replace(view, nodes=tuple(replace(node, removable=False) for node in view.nodes))
        if self.extra_jobs:
            view = replace(view, jobs=(*view.jobs, *self.extra_jobs))
        return replace(view, jobs=()) if self.hides_jobs else view

    async def dispatch(self):
        self._world.awaits_dispatch = False
        self._world.changed()
        self._world.awaits_dispatch = True
        return ()

    def _job(self, job):
        shown = super()._job(job)
        if reason := not shown.nodes and self._world.reasons.get(shown.id):
            shown = shown._replace(note=reason, lacks_nodes=reason == "Resources")
        hold = self._world.holds.get(shown.id, shown.hold)
        return shown._replace(hold=hold, reason_comment=self.comments.get(shown.id, ""))

    async def comment(self, jobs):
        self.comment_calls.append((self._world.now, len(jobs)))
        self.comments |= {job.id: job.reason_comment for job in jobs}
        self._world.changed()

    def _node(self, name, node):
        return replace(super()._node(name, node), weight=self._world.weight_of(node))

    async def set_weights(self, weights):
        self._world.weights |= {node: weights[name] for name, node in self._existing(weights)}
        self._world.changed()

    async def history(self, since):
        return [job for job in self.accounting if job.ended_at >= since]

    async def forget(self, nodes, *, keep_names=False):
        self.kept_names = self.kept_names | set(nodes) if keep_names else self.kept_names - set(nodes)
        if not self.static_nodes:
            await super().forget(nodes)
            return
        for name, node in self._existing(nodes):
            if node.drain and not node.jobs:
                self._world.set_node(name, drain=Drain.OURS)


class Cloud(SimCloud):
    def __init__(self, world):
        super().__init__(world)
        self.next_defects = deque()
        """Of the next machines. None stands for a sound one."""
        self.flavor_defects = {}
        self.refused = set()
        self.refused_on_spot = set()
        self.spot_prices = {}
        """New prices by the flavor's name. As on EC2, they also apply to the workers that run already."""
        self.listed_as = {}
        """What the listing claims of a flavor, by its name."""
        self.twins = []
        self.revision = ""
        self.listing_lag = 0
        self.most_per_launch = None
        self.reuses_names = False
        self.undeletable = set()
        """Their delete is accepted, and nothing happens."""
        self.locked = set()
        """A delete that names one of them fails as a whole."""
        self.reclaimed = set()
        self.omits_once = set()
        self._accepted = {}

    async def observe(self):
        view, world = await super().observe(), self._world
        unlisted = {machine.name for machine in world.machines if world.now < machine.created_at + self.listing_lag}
        unlisted, self.omits_once = unlisted | self.omits_once, set()
        workers = map(self._as_told, view.workers)
        flavors = tuple(self._repriced(self.listed_as.get(flavor.name, flavor)) for flavor in view.flavors)
        return replace(
            view,
            workers=(*(worker for worker in workers if worker.name not in unlisted), *self.twins),
            flavors=flavors,
            quota=Quota.implied_by(flavors),
            revision=self.revision,
        )

    def _as_told(self, worker):
        price = self.spot_prices.get(worker.flavor, worker.price) if worker.spot else worker.price
        return replace(worker, price=price, reclaimed=worker.reclaimed or worker.name in self.reclaimed)

    def _repriced(self, flavor):
        return replace(flavor, spot_price=self.spot_prices.get(flavor.name, flavor.spot_price))

    def _check_capacity(self, flavor, market):
        if flavor in self.refused or (market is Market.SPOT and flavor in self.refused_on_spot):
            raise NoCapacity(f"No host has room for {flavor}.")

    def _launch(self, flavor, count, token, market):
        self._check_capacity(flavor, market)
        if not (self.repeats_launches and token in self._accepted):
            self._accepted[token] = super()._launch(flavor, min(count, self.most_per_launch or count), token, market)
        return self._accepted[token]

    def create(self, flavor, market=Market.ON_DEMAND):
        """As someone does in the cloud's web page."""
        world = self._world
        taken = {machine.name for machine in (*world.machines, *(() if self.reuses_names else world.deleted))}
        name = next(name for n in count(1) if (name := f"w{n}") not in taken)
        machine = Machine(name, flavor, world.now, spot=market is Market.SPOT)
        defect = self.next_defects.popleft() if self.next_defects else self.flavor_defects.get(flavor.name)
        world.defects[machine] = defect
        world.add(machine)

        def boot():
            if machine.interrupted_at is None:
                machine.state = _STATE_AFTER_BOOT.get(defect, WorkerState.ACTIVE)

        if defect is not Defect.NEVER_BOOTS:
            world.at(world.now + world.site.boot_s, boot)
        return machine

    _create = create

    async def release(self, workers):
        self._world.catch_up()
        if not self.locked.isdisjoint(workers):
            raise Unavailable("A worker is locked.")
        for name in workers:
            self._world.note_loss(name)
        await super().release(set(workers) - self.undeletable)


class Playbook:
    """A run that comes to its end leaves the scheduler with the nodes of its inventory, and no others."""

    def __init__(self, world):
        self._world = world
        self.seconds = world.site.playbook_s
        self.error = ""
        self.runs = []
        self.running = False
        self.finished = 0
        self.at_end = lambda: None

    async def run(self, inventory):
        world, hosts = self._world, set(inventory.hosts)
        self.runs.append(hosts)
        self.running = True
        try:
            await anyio.sleep(self.seconds)
        finally:
            self.running = False
        self.finished += 1
        if self.error:
            return PlaybookRun(error=self.error)
        world.catch_up()
        for name in filter(self._is_managed, world.nodes.keys() - hosts):
            world.note_loss(name)
            del world.nodes[name]
        machines = [machine for machine in world.machines if machine.name in hosts]
        unreachable = [machine.name for machine in machines if not self._configure(machine)]
        unreachable += sorted(hosts & {m.name for m in world.deleted} - {m.name for m in machines})
        self.at_end()
        world.changed()
        return PlaybookRun(dict.fromkeys(unreachable, HostFailure("Gathering Facts", "No route to host")))

    def _is_managed(self, node):
        return True

    def _configure(self, machine):
        world = self._world
        defect, earlier = world.defects.get(machine), world.nodes.get(machine.name)
        if defect is Defect.UNREACHABLE or machine.state is not WorkerState.ACTIVE:
            return False
        if defect is not Defect.NEVER_REGISTERS and not (earlier and earlier.machine is machine):
            world.join(machine)
            # The scheduler keeps a drain by the node's name.
            drain = Drain.ADMIN if defect is Defect.DRAINED else earlier and earlier.drain
            world.set_node(machine.name, responds=defect is not Defect.SILENT, drain=drain)
        return True
