"""Draws a cluster's flavors, and the placeholders that cover them."""

from dataclasses import dataclass
from random import Random

from tests.agreement.case import Machine

WIDEST_JOB = 4
WORKER_FEATURE = "cloud"

# Name, CPUs, GiB, GPUs and their type.
_ALWAYS = (("mini", 4, 8, 0, ""), ("small", 8, 16, 0, ""), ("medium", 14, 32, 0, ""), ("large", 28, 64, 0, ""))
_SOMETIMES = (("xlarge", 40, 128, 0, ""), ("highmem", 16, 256, 0, ""))
_T4 = (("t4-1", 8, 32, 1, "t4"), ("t4-2", 16, 64, 2, "t4"))
_A100 = (("a100-1", 12, 48, 1, "a100"), ("a100-4", 28, 64, 4, "a100"))


@dataclass(frozen=True)
class Hardware:
    """What all workers of a cluster have in common."""

    sockets: int | None
    """None: each core is a socket, as OpenStack has it."""
    threads: int
    reserved: str
    shards_per_gpu: int
    own_gres: str
    """Such as `fpga:2`."""
    shapes: tuple[tuple[str, int, int, int, str], ...]
    plain_placeholders: bool
    """Whether the placeholders give only a number of CPUs, and no layout."""

    @classmethod
    def draw(cls, rng: Random) -> "Hardware":
        gpus = rng.choice([(), (), (), _T4, _A100, _T4 + _A100, _T4[:1] + _A100[1:]])
        reserved = [f"MemSpecLimit={rng.choice([512, 1024, 2048, 4000])}"] * (rng.random() < 0.35)
        reserved += ["CoreSpecCount=1"] * (rng.random() < 0.15)
        return cls(
            sockets=rng.choice([None, None, 1, 2]),
            threads=rng.choice([1, 1, 1, 2, 2]),
            reserved=" ".join(reserved),
            shards_per_gpu=rng.choice([0, 0, 4, 8]) if gpus else 0,
            own_gres=rng.choice(["fpga:1", "nvme:2", "bandwidth:10"]) if rng.random() < 0.2 else "",
            shapes=(*_ALWAYS, *(shape for shape in _SOMETIMES if rng.random() < 0.6), *gpus),
            plain_placeholders=rng.random() < 0.3,
        )

    @property
    def gpu_types(self) -> list[str]:
        return sorted({shape[4] for shape in self.shapes} - {""})

    def machines(self, rng: Random) -> tuple[Machine, ...]:
        return tuple(self._machine(rng, *shape) for shape in self.shapes)

    def conf(self) -> list[str]:
        names = ["gpu", *["shard"] * bool(self.shards_per_gpu), *filter(None, [self.own_gres.partition(":")[0]])]
        lines = [f"GresTypes={','.join(names)}"]
        layout = "Sockets={} CoresPerSocket={} ThreadsPerCore={}".format(*self._layout(64))
        for index, kind in enumerate(self.gpu_types or [""]):
            addresses = f"192.0.2.[{251 - index * WIDEST_JOB}-{254 - index * WIDEST_JOB}]"
            gres = self._gres(4 if kind else 0, kind)
            words = [f"NodeName=dummy{kind and f'-{kind}-'}[1-{WIDEST_JOB}] NodeAddr={addresses} CPUs=64"]
            words += ["" if self.plain_placeholders else layout, "RealMemory=512000", gres and f"Gres={gres}"]
            lines.append(" ".join(filter(None, [*words, f"Feature={WORKER_FEATURE} State=DOWN Reason=placeholder"])))
        return lines

    def _machine(self, rng: Random, name: str, cpus: int, gib: int, gpus: int, kind: str) -> Machine:
        # The kernel keeps some memory, and a provider's estimate errs low.
        real = int(gib * 1024 * 0.98) - rng.randrange(100, 200)
        estimate = int(real * rng.uniform(0.98, 0.998))
        gres = self._gres(gpus, kind)
        return Machine(name, *self._layout(cpus), gib, real, estimate, gpus, kind, gres, self.reserved, WORKER_FEATURE)

    def _layout(self, cpus: int) -> tuple[int, int, int]:
        """It rounds up, so 14 CPUs become 16 on two sockets with two threads in each core."""
        cores = cpus // self.threads
        sockets = self.sockets or cores
        return sockets, -(-cores // sockets), self.threads

    def _gres(self, gpus: int, kind: str) -> str:
        shards = gpus * self.shards_per_gpu
        return ",".join(filter(None, [gpus and f"gpu:{kind}:{gpus}", shards and f"shard:{shards}", self.own_gres]))
