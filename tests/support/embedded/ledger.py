"""A ledger in memory, and what the embedded world says that it should hold."""

import math
from collections import Counter
from dataclasses import replace

from adapters.simulation.world import World
from controller.model.cluster import FinishedJob
from controller.model.units import HOUR
from controller.state.bill import NO_JOB, Bill, Split
from controller.state.records import State


class MemoryLedger:
    def __init__(self):
        self.charges, self.state = [], State()
        self.is_written = True
        """While this is false, what is added stays in the controller's memory, and a crash loses it."""
        self._unwritten = []

    def load(self, last_pass):
        self._unwritten = []
        return self.state

    def add(self, state):
        self._unwritten += state.spending.charges
        if self.is_written and state.spending.charged_until == state.at:
            self.charges, self._unwritten = self.charges + self._unwritten, []
            self.state = State(state.at, state.boot, spending=replace(state.spending, rates=(), charges=()))

    def bill(self, since=-math.inf, until=math.inf):
        return Bill.of(self.charges, since, until)

    def costs_by(self, split):
        return {name: amount.cost for name, amount in self.bill().by(Split(split).name_of).items()}


class AccountedWorld(World):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.ended_runs = []
        """As a scheduler's accounting would show them."""

    def _vacate(self, job):
        spec, nodes = job.spec, tuple(node.machine.name for node in job.nodes)
        times = (self.site.epoch + at for at in (job.visible_at, job.started_at, self.now))
        run = FinishedJob(spec.id, spec.name, spec.size, *times, spec.user, completed=job.completed)
        self.ended_runs.append(run._replace(account=spec.account, ran_on=nodes))
        super()._vacate(job)


def true_costs(world, key=lambda run: run.user):
    """Counts second by second, for a world whose machines have names of their own."""
    costs, epoch = Counter(), world.site.epoch
    runs = [(run, run.started_at - epoch, run.ended_at - epoch, run.ran_on) for run in world.ended_runs]
    for job in world.running.values():
        runs.append((job.spec, job.started_at, world.now, [node.machine.name for node in job.nodes]))
    for machine in (*world.deleted, *world.machines):
        size, its_runs = machine.flavor.size, [each[:3] for each in runs if machine.name in each[3]]
        for second in range(machine.created_at, world.now if machine.ended_at is None else machine.ended_at):
            parts = [
                (key(run), max(run.size.cpus / size.cpus, run.size.mem_mib / size.mem_mib))
                for run, start, end in its_runs
                if start <= second < end
            ] or [(NO_JOB, 1)]
            whole = sum(part for _, part in parts)
            for name, part in parts:
                costs[name] += machine.price / HOUR * part / whole
    return dict(costs)
