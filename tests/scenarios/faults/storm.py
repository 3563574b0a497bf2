"""One seeded run: a workload under faults, crashes and meddling, and then calm until all is done."""

import inspect
from dataclasses import dataclass, field

import anyio

from adapters.simulation.stores import SimJournal, SimStatus
from adapters.simulation.virtual_time import EPOCH, elapsed, run_in_virtual_time
from adapters.simulation.workload import Site, WorkloadJob
from adapters.simulation.world import Machine
from controller.model.cloud import WorkerState
from controller.model.cluster import Drain
from controller.model.errors import CannotWrite
from controller.model.phase import Phase
from controller.model.resources import Resources
from controller.model.status import STOP_STATUSES, FleetStatus, requested
from controller.model.units import HOUR, MINUTE
from controller.ports import Pool, Ports
from controller.runtime.controller import Controller
from tests.scenarios.faults.checked_world import NOT_OURS, CheckedWorld
from tests.scenarios.faults.faulty_ports import FaultyCloud, FaultyPlaybook, FaultyScheduler
from tests.scenarios.faults.weather import TRAITS, Weather
from tests.support.builders import flavor, rules

FLAVORS = (flavor("plain", 4, 8), flavor("gpu", 4, 16, gpus=1))
SIZES = (Resources(4, 1024), Resources(4, 1024), Resources(2, 1024), Resources(4, 1024, 1))
SETTLES_WITHIN = 4 * HOUR


@dataclass
class Report:
    broken_promises: list
    faults: set
    events: list
    log: list = field(repr=False)


def storm(seed, seconds, **options):
    async def run():
        return await Storm(seed, seconds, **options).run()

    return run_in_virtual_time(run())


class Connection:
    """A port as one life of the controller has it. A crash cuts it, since shielded code outlives a cancellation."""

    def __init__(self, port, life):
        self._port, self._life = port, life

    def __getattr__(self, name):
        method = getattr(self._port, name)
        if not callable(method):
            return method

        def call(*arguments, **keywords):
            self._life.survive(name)
            return method(*arguments, **keywords)

        async def await_call(*arguments, **keywords):
            result = await call(*arguments, **keywords)
            self._life.survive(name)
            return result

        setattr(self, name, await_call if inspect.iscoroutinefunction(method) else call)
        return getattr(self, name)


class Life:
    def __init__(self, weather):
        self.scope, self.ended = anyio.CancelScope(), anyio.Event()
        self._weather = weather

    def survive(self, call):
        often = call in ("observe", "read", "open_requests", "save")
        if call != "load" and self._weather.strikes("crash", 0.0002 if often else 0.01):
            self.ended.set()
            self.scope.cancel()
        if self.ended.is_set():
            raise CannotWrite("The controller is dead.")


class CheckedStatus(SimStatus):
    def __init__(self, world):
        super().__init__()
        self._world = world

    def read(self):
        if self.state and self.state.immediate:
            self._world.stop_now_seen_at = elapsed()
        return self.state

    def replace(self, expected, new):
        if new.status is FleetStatus.STOPPED:
            self._world.check_stopped()
        return super().replace(expected, new)


class CheckedJournal(SimJournal):
    def __init__(self, world):
        super().__init__()
        self._world = world

    def save(self, state):
        if state.fleet.status in STOP_STATUSES:
            claimed = {name for name, record in state.workers.items() if record.phase is Phase.DELETING}
            self._world.claimed_by_a_stop |= {machine for machine in self._world.machines if machine.name in claimed}
        super().save(state)


class Storm:
    def __init__(self, seed, seconds, *, publishers=(), keeps_log=True):
        self.weather = weather = Weather(seed, seconds)
        traits = list(TRAITS.values())[seed % len(TRAITS)]
        mode = weather.choice(["speed", "balanced", "economy"])
        self.rules = rules(mode, ignore_workers=["ignored"], max_workers=weather.choice([None, 6]))
        self._steady_poll_interval = MINUTE * (seed // len(TRAITS) % 2)
        site = Site(FLAVORS, quota_cpus=weather.choice([None, 60]))
        self.world = world = CheckedWorld(site, self._workload(seconds), traits, self.rules.policy.boot_timeout)
        self.scheduler = FaultyScheduler(world, weather)
        self.cloud = FaultyCloud(world, weather, self.scheduler)
        self.playbook = FaultyPlaybook(world, weather)
        self.status, self.journal = CheckedStatus(world), CheckedJournal(world)
        self.log, self._keeps_log, self._publishers = [], keeps_log, publishers
        self._clock_error = 0
        for name in sorted(NOT_OURS):
            world.machines.append(Machine(name, flavor("too small", 1, 1), 0, WorkerState.ACTIVE))
            world.join(world.machines[-1])

    def _workload(self, seconds):
        weather, jobs = self.weather, []
        for _ in range(max(2, seconds // (20 * MINUTE))):
            at, size, nodes = weather.randrange(seconds), weather.choice(SIZES), weather.choice([1, 1, 1, 2])
            for _ in range(weather.randint(1, 5)):
                runtime = weather.choice([5, 60, 300, 1500])
                at += weather.choice([0, 0, 40, 260])
                jobs.append(WorkloadJob(str(len(jobs) + 1), f"kind-{runtime}s", at, runtime, size, nodes=nodes))
        return jobs

    async def run(self):
        world = self.world
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._keep_controller_running, tasks)
            while not self.weather.calm:
                await anyio.sleep(self.weather.uniform(1, MINUTE))
                world.catch_up()
                self._meddle()
            give_up = world.now + SETTLES_WITHIN
            while (left := self._left_over()) and world.now < give_up:
                self._put_right()
                await anyio.sleep(MINUTE)
            if left:
                world.object(f"the fleet does not settle: {left}")
            tasks.cancel_scope.cancel()
        return Report(world.broken_promises, self.weather.struck, world.events, self.log)

    async def _keep_controller_running(self, tasks):
        while True:
            life = Life(self.weather)
            tasks.start_soon(self._live, life)
            await life.ended.wait()
            await anyio.sleep(self.weather.choice([1, 10, 600]))

    async def _live(self, life):
        def log(event, /, **fields):
            if "exc_info" in fields and not life.ended.is_set():
                raise fields["exc_info"]
            if self._keeps_log and not life.ended.is_set():
                self.log.append((self.world.now, str(event), fields))

        traits, cloud = self.world.traits, Connection(self.cloud, life)
        pool = Pool(
            provider=cloud,
            inventory=cloud,
            configurator=Connection(self.playbook, life) if traits.configures else None,
            steady_poll_interval=self._steady_poll_interval,
        )
        ports = Ports(
            scheduler=Connection(self.scheduler, life),
            pools=[pool],
            dispatcher=Connection(self.scheduler, life) if traits.dispatches else None,
            status=Connection(self.status, life),
            journal=Connection(self.journal, life),
            log=log,
            clock=lambda: EPOCH + elapsed() + self._clock_error,
            random=self.weather.random,
            publishers=self._publishers,
        )
        with life.scope:
            await Controller(ports, self.rules).run()

    def _meddle(self):
        world, weather, status = self.world, self.weather, self.status
        if weather.strikes("stop", 0.008):
            status.state = requested(status.state, start=False, immediate=weather.strikes("stop now", 0.3))
        if weather.strikes("start", 0.1):
            status.state = requested(status.state, start=True)
        if weather.strikes("clock jump", 0.004):
            self._clock_error += weather.choice([-HOUR, -100, 2 * HOUR])
        if weather.strikes("client offline", 0.004):
            self.cloud.offline_until = world.now + weather.choice([60, 1500])
        if weather.strikes("scheduler restart", 0.01):
            world.queue_open, world.version = True, world.version + 1
        if ours := [m for m in world.machines if m.name not in NOT_OURS and m not in world.released]:
            self._meddle_with(weather.choice(ours))

    def _meddle_with(self, machine):
        world, weather, node = self.world, self.weather, self.world.node_of(machine)
        if weather.strikes("machine off", 0.01):
            machine.state = WorkerState.OFF
            world.die(machine)
        elif weather.strikes("deleted by someone else", 0.01):
            world.machines.remove(machine)
            world.die(machine)
        elif node and weather.strikes("machine hangs", 0.01):
            world.die(machine)
            world.at(world.now + 300, lambda: [world.evict(job) for job in list(node.jobs)])
        elif node and not node.drain and weather.strikes("drained by someone else", 0.02):
            node.drain, world.version = weather.choice([Drain.ADMIN, Drain.SCHEDULER]), world.version + 1

    def _put_right(self):
        """What an operator does once the faults have ended."""
        self.status.state = requested(self.status.state, start=True)
        for node in self.world.nodes.values():
            if node.drain is Drain.ADMIN and node.machine not in self.world.released:
                node.drain, self.world.version = None, self.world.version + 1
        self._remove_nodes_of_machines_never_listed()

    def _remove_nodes_of_machines_never_listed(self):
        """They came and went during an outage. Nothing ties them to the controller, so it must leave them alone."""
        world = self.world
        for name, node in list(world.nodes.items()):
            if node.machine not in world.machines and node.machine not in world.listed:
                for job in list(node.jobs):
                    world.evict(job)
                del world.nodes[name]
                world.version += 1

    def _left_over(self):
        world = self.world
        jobs = [job.spec.id for job in world.jobs.values() if job.ended_at is None]
        return [*jobs, *sorted(({machine.name for machine in world.machines} | world.nodes.keys()) - NOT_OURS)]
