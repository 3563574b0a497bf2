"""The cloud behind the stand-in: flavors, one shared quota, and workers that take time to boot."""

import itertools
import threading
import time
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

CLUSTER_ID = "k3x9"


class Flavor(NamedTuple):
    name: str
    cpus: int
    ram_gib: int
    price: float | None
    scratch_gb: int = 0
    gpus: int = 0
    kind: str = "std"


FLAVORS = (
    Flavor("small", 4, 8, 1.0),
    Flavor("large", 16, 32, 4.5),
    Flavor("scratch", 4, 8, 1.5, scratch_gb=100),
    Flavor("highmem", 8, 256, 12.0, kind="hmf"),
    Flavor("gpu", 8, 32, 15.0, gpus=1, kind="GPU"),
)


class Quota(NamedTuple):
    workers: int = 12
    cpus: int = 120
    ram_gib: int = 600


@dataclass
class Worker:
    name: str
    flavor: Flavor
    status: str = "building"
    ip: str | None = None
    ordered_at: float = field(default_factory=time.time, compare=False)
    deleted_at: float | None = field(default=None, compare=False)


class Machines(Protocol):
    def create(self, worker: Worker) -> str:
        """Boot a machine, and give its address."""

    def destroy(self, worker: Worker) -> None: ...


class Imaginary:
    def __init__(self):
        self._numbers = itertools.count(11)

    def create(self, worker):
        return f"192.0.2.{next(self._numbers)}"

    def destroy(self, worker):
        pass


class Cloud:
    """Tests may read and set its attributes at any time."""

    def __init__(self, generation=2, *, machines: Machines | None = None, boot_seconds: float | None = None):
        self.generation = generation
        self.flavors = list(FLAVORS)
        self.quota = Quota()
        self.reaches_head_by_ssh = False
        """As BiBiGrid's own inventory does. Otherwise the inventory connects to the head node locally."""
        self.boot_seconds = boot_seconds
        """None: workers stay `building` until `finish_boots`."""
        self.failing_boots = 0
        """How many of the next boots end in `error`."""
        self.workers: dict[str, Worker] = {}
        self.launched: list[Worker] = []
        """Every worker that there ever was."""
        self.machines = machines or Imaginary()
        self._hypervisor = threading.Lock()
        self._boots: list[threading.Timer] = []

    def listed(self) -> list[Worker]:
        return list(self.workers.values())

    def available(self, flavor: Flavor) -> int:
        used = [worker.flavor for worker in self.listed()]
        return min(
            self.quota.workers - len(used),
            (self.quota.cpus - sum(each.cpus for each in used)) // flavor.cpus,
            (self.quota.ram_gib - sum(each.ram_gib for each in used)) // flavor.ram_gib,
        )

    def launch(self, flavor: Flavor, count: int) -> None:
        for _ in range(count):
            number = len(self.launched)
            suffix = f"1-{number}-{CLUSTER_ID}" if self.generation == 1 else f"{CLUSTER_ID}-{number}"
            worker = Worker(f"bibigrid-worker-{suffix}", flavor)
            self.workers[worker.name] = worker
            self.launched.append(worker)
            if self.boot_seconds is not None:
                self._boots.append(threading.Timer(self.boot_seconds, self._boot, [worker]))
                self._boots[-1].start()

    def finish_boots(self) -> None:
        for worker in self.listed():
            self._boot(worker)

    def _boot(self, worker: Worker) -> None:
        with self._hypervisor:
            if worker.status != "building":
                return
            if self.failing_boots:
                self.failing_boots -= 1
                worker.status = "error"
            else:
                worker.ip = self.machines.create(worker)
                worker.status = "active"

    def power_off(self, name: str, status: str = "stopped") -> None:
        with self._hypervisor:
            worker = self.workers[name]
            if worker.ip:
                self.machines.destroy(worker)
            worker.status = status

    def delete(self, name: str) -> None:
        self.power_off(name, "deleting")
        self.workers.pop(name).deleted_at = time.time()

    def bill(self) -> float:
        """What all workers have cost, each from its order until its delete."""
        lives = ((worker, (worker.deleted_at or time.time()) - worker.ordered_at) for worker in self.launched)
        return sum((worker.flavor.price or 0) * seconds / 3600 for worker, seconds in lives)

    def close(self) -> None:
        for boot in self._boots:
            boot.cancel()
            boot.join()
