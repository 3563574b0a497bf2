"""The luck of one seed, and the traits of the adapters that it imitates."""

import asyncio
import random
from dataclasses import dataclass

from adapters.simulation.virtual_time import elapsed


@dataclass(frozen=True)
class Traits:
    repeats_launches: bool = False
    configures: bool = True
    dispatches: bool = False
    has_queues: bool = True
    static_nodes: bool = False
    """Whether nodes are in the scheduler's configuration, so that only a playbook removes them."""
    spot: bool = False

    @property
    def is_slurm(self):
        """Only Slurm has holds, weights and an accounting."""
        return self.has_queues and not self.dispatches


TRAITS = {
    "slurm and portal": Traits(),
    "ec2": Traits(repeats_launches=True, configures=False, spot=True),
    "swarm": Traits(has_queues=False, configures=False),
    "dq": Traits(dispatches=True),
    "nodes in slurm.conf": Traits(static_nodes=True),
}


class Weather(random.Random):
    def __init__(self, seed, calm_from):
        super().__init__(seed)
        self._calm_from = calm_from
        # Some seeds are mild, so that long stretches of ordinary scaling are covered too.
        self._severity = self.choice([0.3, 1, 1, 2])
        self._until = {}
        self.struck = set()

    @property
    def calm(self):
        return elapsed() >= self._calm_from

    def strikes(self, fault, chance):
        hit = not self.calm and self.random() < chance * self._severity
        if hit:
            self.struck.add(fault.rpartition("/")[2])
        return hit

    def may_begin(self, fault, chance, *durations):
        """Draws whether a fault begins now, which then lasts for one of the durations."""
        if not self.lasts(fault) and self.strikes(fault, chance):
            self._until[fault] = elapsed() + self.choice(durations)

    def lasts(self, fault):
        return elapsed() < self._until.get(fault, 0)

    async def latency(self, *, chance=1):
        """Polls are most of a run's work, so only some of them take time."""
        if self.strikes("slow call", 0.01):
            await asyncio.sleep(self.uniform(5, 25))
        elif self.random() < chance:
            await asyncio.sleep(self.uniform(0.01, 0.4))
