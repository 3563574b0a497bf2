"""The demo's script: half an hour on a small cluster, with a stop in the middle."""

from collections.abc import Callable
from itertools import count

import anyio

from adapters.simulation.simulation import Simulation
from adapters.simulation.workload import Site, WorkloadJob
from controller.model.cloud import Flavor
from controller.model.resources import Resources
from controller.model.status import FleetStatus
from controller.model.units import GIB, MINUTE
from controller.policy import Rules, policy_in_mode
from controller.runtime.controller import Controller


def _flavor(name: str, cpus: int, gib: int, price: float, *, gpus: int = 0, high_memory: bool = False) -> Flavor:
    return Flavor(name, Resources(cpus, (gib - 1) * GIB, gpus), gib * GIB, price, high_memory=high_memory)


_FLAVORS = (
    _flavor("small", 4, 16, 4),
    _flavor("large", 16, 64, 15),
    _flavor("highmem", 16, 256, 36, high_memory=True),
    _flavor("gpu", 8, 32, 45, gpus=1),
)
SITE = Site(_FLAVORS, quota_cpus=128, boot_s=60, playbook_s=40)
RULES = Rules(policy_in_mode({"mode": "balanced"}))


class Demo:
    """Acts as the cluster's users and operator, and passes a sentence about each action to `tell`."""

    def __init__(self, simulation: Simulation, tell: Callable[[str], None]) -> None:
        self._simulation, self._world, self._tell = simulation, simulation.world, tell
        self._ids = count(1)

    async def play(self) -> None:
        controller = Controller(self._simulation.ports, RULES)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(controller.run)
            await self._burst()
            await self._stop()
            await self._start()
            controller.shut_down()

    async def _burst(self) -> None:
        await anyio.sleep(20)
        self._tell("14 jobs arrive: one needs 200 GiB, one a GPU, and 12 are small.")
        self._submit("assemble", Resources(16, 200 * GIB), 13 * MINUTE)
        self._submit("basecall", Resources(8, 16 * GIB, gpus=1), 3 * MINUTE)
        self._submit("align", Resources(1, 3 * GIB), *range(2 * MINUTE, 3 * MINUTE, 5))
        await anyio.sleep(4 * MINUTE)
        self._tell("12 more small jobs arrive. Their run time is known by now.")
        self._submit("align", Resources(1, 3 * GIB), *range(2 * MINUTE, 3 * MINUTE, 5))
        await anyio.sleep(8 * MINUTE)

    async def _stop(self) -> None:
        self._tell("The operator runs `fleetkeeper stop`. Running jobs may finish.")
        self._simulation.request(start=False)
        await self._until(self._is_stopped)
        await anyio.sleep(MINUTE)
        self._tell("3 jobs arrive. They wait, at no cost, while the fleet is stopped.")
        self._submit("plot", Resources(1, 2 * GIB), 80, 100, 120)
        await anyio.sleep(2 * MINUTE)

    async def _start(self) -> None:
        self._tell("The operator runs `fleetkeeper start`.")
        self._simulation.request(start=True)
        await self._until(lambda: not self._world.unfinished)
        self._tell("The last job has finished.")
        await self._until(lambda: not self._world.machines)
        await anyio.sleep(30)

    def _submit(self, name: str, size: Resources, *runtimes: int) -> None:
        self._world.catch_up()
        now = self._world.now
        self._world.submit(WorkloadJob(str(next(self._ids)), name, now, runtime, size) for runtime in runtimes)

    def _is_stopped(self) -> bool:
        state = self._simulation.status.read()
        return state is not None and state.status is FleetStatus.STOPPED

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():  # noqa: ASYNC110 - the world moves only when it is polled
            await anyio.sleep(5)
