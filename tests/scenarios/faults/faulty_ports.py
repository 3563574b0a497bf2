"""The embedded world's ports, failing in the ways that real ones do."""

from dataclasses import replace
from itertools import count

import anyio

from adapters.simulation.cloud import SimCloud
from adapters.simulation.scheduler import SimScheduler
from adapters.simulation.world import Machine, SimNode
from controller.model.cloud import HostFailure, PlaybookRun, WorkerState
from controller.model.errors import OutcomeUnknown, Unavailable
from tests.scenarios.faults.checked_world import NOT_OURS

SLOW_READS = 0.15


class Outages:
    def __init__(self, name, world, weather):
        self._name, self._world, self._weather = name, world, weather
        self._until = 0
        self.last_read_failed = False

    async def call(self, *, chance=1):
        await self._weather.latency(chance=chance)
        self._world.catch_up()
        if self._weather.strikes(f"{self._name} outage", 0.002):
            self._until = self._world.now + self._weather.choice([1, 30, 200, 900])
        if self._world.now < self._until:
            raise Unavailable(f"The {self._name} is down.")

    async def read(self):
        try:
            await self.call(chance=SLOW_READS)
        except Unavailable:
            self.last_read_failed = True
            raise


class FaultyScheduler(SimScheduler):
    def __init__(self, world, weather):
        super().__init__(world)
        self._weather = weather
        self.outages = Outages("scheduler", world, weather)

    async def observe(self):
        await self.outages.read()
        nodes = (await super().observe()).nodes
        await self._weather.latency(chance=SLOW_READS)
        view = replace(await super().observe(), nodes=nodes)
        await self._weather.latency(chance=SLOW_READS)
        self.outages.last_read_failed = False
        if self._weather.strikes("empty queue", 0.01):
            view = replace(view, jobs=())
        return view if self._world.traits.has_queues else replace(view, queues=())

    async def drain(self, nodes):
        await self.outages.call()
        for name in nodes:
            self._world.check_ours(name, "drained")
        await super().drain(nodes)
        await self.outages.call()

    async def resume(self, nodes):
        await self.outages.call()
        await super().resume(nodes)
        await self.outages.call()

    async def forget(self, nodes, *, keep_names=False):
        await self.outages.call()
        for name in nodes:
            self._world.check_ours(name, "forgotten")
        await super().forget(nodes)

    async def close_queues(self, queues):
        await self.outages.call()
        await super().close_queues(queues)
        await self.outages.call()

    async def open_queues(self, queues):
        await self.outages.call()
        await super().open_queues(queues)

    async def evict(self, jobs):
        await self.outages.call()
        running = self._world.running
        same_run = [job for job in jobs if job.id in running and self._job(running[job.id]) == job]
        for job in same_run:
            self._world.check_eviction(running[job.id])
        await super().evict(same_run)

    async def dispatch(self):
        await self.outages.call()
        self._world.dispatching = True
        self._world.schedule()
        self._world.dispatching = False
        return ()


class FaultyCloud(SimCloud):
    def __init__(self, world, weather, scheduler):
        super().__init__(world)
        self.repeats_launches = world.traits.repeats_launches
        self.outages = Outages("cloud", world, weather)
        self.offline_until = 0
        self._weather, self._scheduler = weather, scheduler
        self._reuses_names = weather.strikes("reused names", 0.4)
        self._listed_from = {}
        self._tokens = {}
        self._previous = None

    async def observe(self):
        await self.outages.read()
        world, view = self._world, await super().observe()
        machines = list(world.machines)
        hidden = {"static", *(m.name for m in world.machines if self._listed_from.get(m, 0) > world.now)}
        workers = [worker for worker in view.workers if worker.name not in hidden]
        if world.now < self.offline_until:
            world.doomed |= set(world.machines)
            workers = [replace(worker, state=WorkerState.UNKNOWN, status="client_offline") for worker in workers]
        if self._weather.strikes("incomplete listing", 0.005):
            workers = [w for w in workers if w.name in world.nodes and world.nodes[w.name].drain]
        view = replace(view, workers=tuple(workers))
        previous, self._previous = self._previous, (world.now, view)
        await self._weather.latency(chance=SLOW_READS)
        self.outages.last_read_failed = False
        if previous and previous[0] > world.now - 30 and self._weather.strikes("stale listing", 0.03):
            view = previous[1]
        shown = {worker.name for worker in view.workers}
        world.listed |= {machine for machine in machines if machine.name in shown}
        return view

    async def launch(self, flavor, count, token):
        await self.outages.call()
        if self._weather.strikes("lost request", 0.05):
            raise OutcomeUnknown("The call timed out.")
        if not (self.repeats_launches and token in self._tokens):
            self._world.check_launch(flavor, count)
            count = self._weather.randint(1, count) if self._weather.strikes("partial launch", 0.1) else count
            self._tokens[token] = await super().launch(flavor, count, token)
        await self._weather.latency()
        if self._weather.strikes("lost reply", 0.1):
            raise OutcomeUnknown("The call timed out.")
        return self._tokens[token]

    def _create(self, flavor):
        world, weather = self._world, self._weather
        in_use = {machine.name for machine in world.machines}
        numbers = count(1) if self._reuses_names else self._numbers
        machine = Machine(next(name for n in numbers if (name := f"w{n}") not in in_use), flavor, world.now)
        world.machines.append(machine)
        world.record("worker_requested", worker=machine.name, flavor=flavor.name)
        if weather.strikes("late listing", 0.2):
            self._listed_from[machine] = world.now + weather.randint(1, 60)
        if weather.strikes("stuck worker", 0.03):
            world.die(machine)
        elif weather.strikes("error worker", 0.05):
            world.die(machine)
            world.at(world.now + 30, lambda: setattr(machine, "state", WorkerState.FAILED))
        else:
            world.at(world.now + weather.randint(70, 200), lambda: self._booted(machine))

    def _booted(self, machine):
        world = self._world
        if machine.state is WorkerState.BOOTING and machine not in world.dead | world.released:
            machine.state = WorkerState.ACTIVE
            if not world.traits.configures:
                register(world, machine)

    async def release(self, workers):
        world, weather = self._world, self._weather
        if self.outages.last_read_failed or self._scheduler.outages.last_read_failed:
            world.object(f"{workers} are deleted although the last read failed")
        machines = [machine for machine in world.machines if machine.name in workers]
        for machine in machines:
            world.check_release(machine)
        world.released |= set(machines)
        await self.outages.call()
        if weather.strikes("lost request", 0.05):
            raise OutcomeUnknown("The call timed out.")
        for machine in machines if not weather.strikes("ignored delete", 0.02) else ():
            lingers = weather.randint(1, 200) if weather.strikes("lingering delete", 0.2) else 0
            machine.state = weather.choice([machine.state, WorkerState.LEAVING])
            world.at(world.now + lingers, lambda machine=machine: self._destroy(machine))
        await weather.latency()
        if weather.strikes("lost reply", 0.1):
            raise OutcomeUnknown("The call timed out.")

    def _destroy(self, machine):
        if machine in self._world.machines:
            self._world.check_loss(machine, "deleted")
            self._world.dead.add(machine)
            self._world.delete(machine)


def register(world, machine):
    """As in Slurm, a node that is still there under that name passes on its drain, and loses its jobs."""
    stale = world.nodes.get(machine.name)
    for job in list(stale.jobs if stale else ()):
        world.evict(job)
    world.nodes[machine.name] = SimNode(machine, machine.flavor.size, stale and stale.drain)
    world.record("worker_joined", worker=machine.name)


class FaultyPlaybook:
    """It makes the scheduler's nodes those of the inventory, and restarts the scheduler."""

    def __init__(self, world, weather):
        self._world, self._weather = world, weather
        self._running = False

    async def run(self, inventory):
        world, weather = self._world, self._weather
        world.catch_up()
        targets = [machine for machine in world.machines if machine.name in inventory.hosts]
        await anyio.sleep(weather.randint(40, 120))
        world.catch_up()
        if weather.strikes("failed run", 0.05):
            return PlaybookRun(error="It failed on the head node.")
        for name, node in list(world.nodes.items()):
            if name not in inventory.hosts and name != "static":
                world.check_ours(name, "left out of the playbook")
                world.check_loss(node.machine, "left out of the playbook")
                for job in list(node.jobs):
                    world.evict(job)
                del world.nodes[name]
        failures = {}
        for machine in targets:
            reachable = machine.state is WorkerState.ACTIVE and machine not in world.dead
            if not reachable or (machine.name not in NOT_OURS and weather.strikes("failing host", 0.05)):
                failures[machine.name] = HostFailure("Gather facts", "unreachable")
                world.doomed.add(machine)
            elif not world.node_of(machine):
                register(world, machine)
        world.queue_open = True
        world.version += 1
        world.schedule()
        return PlaybookRun(failures)
