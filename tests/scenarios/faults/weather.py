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


TRAITS = {
    "slurm and portal": Traits(),
    "ec2": Traits(repeats_launches=True, configures=False),
    "swarm": Traits(has_queues=False, configures=False),
    "dq": Traits(dispatches=True),
}


class Weather(random.Random):
    def __init__(self, seed, calm_from):
        super().__init__(seed)
        self._calm_from = calm_from
        # Some seeds are mild, so that long stretches of ordinary scaling are covered too.
        self._severity = self.choice([0.3, 1, 1, 2])
        self.struck = set()

    @property
    def calm(self):
        return elapsed() >= self._calm_from

    def strikes(self, fault, chance):
        hit = not self.calm and self.random() < chance * self._severity
        if hit:
            self.struck.add(fault)
        return hit

    async def latency(self, *, chance=1):
        """Polls are most of a run's work, so only some of them take time."""
        if self.strikes("slow call", 0.01):
            await asyncio.sleep(self.uniform(5, 25))
        elif self.random() < chance:
            await asyncio.sleep(self.uniform(0.01, 0.4))
