"""The scheduler and the playbook of a storm. They report each call to the checker, and shield nothing from it."""

from dataclasses import replace

import anyio

from adapters.simulation.scheduler import SimScheduler
from controller.model.cloud import HostFailure, PlaybookRun, WorkerState
from controller.model.cluster import Drain, Hold
from controller.model.errors import Unavailable
from tests.scenarios.faults.outages import SLOW_READS, Outages
from tests.scenarios.faults.world import NOT_OURS
from tests.support.builders import MALFORMED_JOB


class FaultyScheduler(SimScheduler):
    def __init__(self, world, weather, checker, crash):
        super().__init__(world)
        self._weather, self._checker, self._crash = weather, checker, crash
        self._outages = Outages("scheduler", world, weather, checker)

    async def observe(self):
        world, weather, served = self._world, self._weather, self._checker.served
        await self._outages.read()
        nodes, true_nodes = (await super().observe()).nodes, served.nodes_now()
        await weather.latency(chance=SLOW_READS)
        view, truth = await super().observe(), served.cluster_now(true_nodes)
        await weather.latency(chance=SLOW_READS)
        jobs = () if weather.strikes("empty queue", 0.01) else view.jobs
        self._checker.cluster_read(truth._replace(is_whole=jobs == view.jobs))
        if world.traits.static_nodes:
            nodes = tuple(replace(node, removable=False) for node in nodes)
        if weather.lasts("planning crashes"):
            jobs = (*jobs, MALFORMED_JOB)
        return replace(view, nodes=nodes, jobs=jobs, queues=view.queues if world.traits.has_queues else ())

    def _job(self, job):
        shown = super()._job(job)
        return shown._replace(hold=Hold.HELD) if job in self._world.held_by_users else shown

    def _node(self, name, node):
        shown = super()._node(name, node)
        return replace(shown, weight=self._world.weight_of(node)) if self._world.traits.is_slurm else shown

    async def history(self, since):
        if not self._world.traits.is_slurm:
            return ()
        await self._outages.call()
        return [run for run in self._world.accounting if run.ended_at > since]

    async def hold(self, jobs):
        world = self._world
        self._checker.hold_called([world.jobs[job.id] for job in jobs])
        await self._outages.call()
        due = [job for job in self._waiting(jobs) if not (job.held or job in world.held_by_users)]
        for job in due:
            job.marked = True
        world.changed()
        await self._half_way()
        await super().hold(jobs)
        for job in due:
            self._checker.limits.held(job)
        await self._outages.call()

    async def release(self, jobs):
        self._checker.job_release_called([self._world.jobs[job.id] for job in jobs])
        await self._outages.call()
        due = self._waiting(jobs)
        for job in due:
            job.held = False
        self._world.changed()
        await self._half_way()
        for job in due:
            job.marked = False
        self._world.changed()

    async def _half_way(self):
        """Between the mark and the hold, whichever is changed first."""
        if self._weather.strikes("crash between mark and hold", 0.05):
            self._crash()
        await self._outages.call()
        if self._weather.strikes("failure between mark and hold", 0.05):
            self._checker.served.call_failed()
            raise Unavailable("The command timed out.")

    async def set_weights(self, weights):
        self._checker.nodes_changed(weights, "given a weight")
        await self._outages.call()
        self._world.weights |= {node: weights[name] for name, node in self._existing(weights)}
        self._world.changed()

    async def drain(self, nodes):
        self._checker.nodes_changed(nodes, "drained")
        await self._outages.call()
        await super().drain(nodes)
        await self._outages.call()

    async def resume(self, nodes):
        self._checker.nodes_changed(nodes, "resumed")
        await self._outages.call()
        await super().resume(nodes)
        await self._outages.call()

    async def forget(self, nodes, *, keep_names=False):
        self._checker.forget_called(nodes)
        await self._outages.call()
        if not self._world.traits.static_nodes:
            await super().forget(nodes)
            return
        for _, node in self._existing(nodes):
            if node.drain and not node.jobs:
                node.drain = Drain.OURS
                self._world.changed()

    async def close_queues(self, queues):
        await self._outages.call()
        await super().close_queues(queues)
        await self._outages.call()

    async def open_queues(self, queues):
        await self._outages.call()
        await super().open_queues(queues)

    async def evict(self, jobs):
        world, asked_for = self._world, self._checker.evict_called()
        await self._outages.call()
        runs = {job: (job.runs, job.nodes) for job in world.running.values()}
        await super().evict(jobs)
        for job, (run, nodes) in runs.items():
            if job.runs != run or not job.nodes:
                self._checker.evicted(job, [node.machine for node in nodes], asked_for)

    async def dispatch(self):
        await self._outages.call()
        self._world.dispatching = True
        self._world.schedule()
        self._world.dispatching = False
        return ()


class FaultyPlaybook:
    """It makes the scheduler's nodes of its pool those of the inventory, and restarts the scheduler."""

    def __init__(self, pool, world, weather, checker):
        self._pool, self._world, self._weather, self._checker = pool, world, weather, checker

    async def run(self, inventory):
        world, weather = self._world, self._weather
        self._checker.acted("the playbook runs")
        targets = [machine for machine in world.machines if machine.name in inventory.hosts]
        await anyio.sleep(weather.randint(40, 120))
        world.catch_up()
        if weather.lasts("scheduler outage") and weather.strikes("scheduler cannot restart", 0.5):
            self._checker.run_failed(self._pool, targets)
            raise Unavailable("The head node does not answer.")
        if weather.lasts(self._pool.own("broken playbook")) or weather.strikes("failed run", 0.05):
            self._checker.run_failed(self._pool, targets)
            return PlaybookRun(error="It failed on the head node.")
        for name, node in list(world.nodes.items()):
            if name not in inventory.hosts and node.machine.home is self._pool:
                self._checker.taken_away(node.machine, "left out of the playbook")
                world.remove_node(name)
        failed = [machine for machine in targets if not self._configure(machine)]
        world.restart_scheduler()
        return PlaybookRun({machine.name: HostFailure("Gather facts", "unreachable") for machine in failed})

    def _configure(self, machine):
        reachable = machine.state is WorkerState.ACTIVE and not machine.dead
        if not reachable or (machine.name not in NOT_OURS and self._weather.strikes("failing host", 0.05)):
            machine.failed_runs += 1
            return False
        if not self._world.node_of(machine):
            self._world.register(machine)
        return True
