"""What a case is made of: a cluster, and the rounds of requests that are submitted to it."""

from dataclasses import dataclass

USERS = {"daemon": "bio", "bin": "bio", "sys": "chem"}
"""Each user's default account. Every Debian has these users, and unlike root they get no favours from Slurm."""


@dataclass(frozen=True)
class Machine:
    """A flavor as it truly is. The cloud's listing tells less."""

    flavor: str
    sockets: int
    cores: int
    threads: int
    gib: int
    real_memory: int
    estimated_memory: int
    gpus: int = 0
    gpu_type: str = ""
    gres: str = ""
    """All of its generic resources, as in slurm.conf."""
    reserved: str = ""
    """The keys of slurm.conf that keep memory or cores from jobs."""
    feature: str = ""

    @property
    def cpus(self) -> int:
        return self.sockets * self.cores * self.threads

    def __str__(self) -> str:
        layout = f"Sockets={self.sockets} CoresPerSocket={self.cores} ThreadsPerCore={self.threads}"
        words = [f"CPUs={self.cpus}", layout, f"RealMemory={self.real_memory}", self.reserved]
        words += [self.gres and f"Gres={self.gres}", f"(listed with {self.estimated_memory} MiB)"]
        return f"{self.flavor}: {' '.join(filter(None, words))}"


@dataclass(frozen=True)
class Reservation:
    name: str
    keys: str
    """The arguments of `scontrol create reservation`."""
    user: str = ""
    """Who submits jobs to it, if anyone does."""
    on_first_worker: bool = False


@dataclass(frozen=True)
class Cluster:
    machines: tuple[Machine, ...]
    conf: tuple[str, ...]
    """Lines of slurm.conf."""
    first: Machine
    """The worker that joins before any job is submitted."""
    first_stays: bool = False
    house: Machine | None = None
    """The site's own machine, which one job fills throughout."""
    accounting: tuple[str, ...] = ()
    """Commands for sacctmgr. Without any, the cluster has no accounting."""
    partition_updates: tuple[str, ...] = ()
    """Arguments of `scontrol update` that name an account or a QOS, which do not exist yet when slurmctld starts."""
    reservations: tuple[Reservation, ...] = ()

    def machine(self, flavor: str) -> Machine:
        return next(machine for machine in self.machines if machine.flavor == flavor)


@dataclass(frozen=True)
class Request:
    options: tuple[str, ...]
    user: str = "daemon"
    repeats: int = 1
    """How often sbatch is called."""
    tasks: int = 1
    """How many jobs each call makes. Above 1, `options` ask for an array."""
    width: int = 1
    """The most nodes of a largest flavor that one of its jobs could need."""

    @property
    def wants_gpus(self) -> bool:
        return any("gpu" in option or "shard" in option for option in self.options)

    def __str__(self) -> str:
        return f"{f'{self.repeats} x ' * (self.repeats > 1)}sbatch {' '.join(self.options)} (as {self.user})"


@dataclass(frozen=True)
class Round:
    """Requests that are submitted together, and get one plan. At most one of them is an array."""

    requests: tuple[Request, ...]
    jobs_stay: bool = False
    """Whether the jobs that start keep running through the later rounds."""
    workers_stay: bool = False
    """Whether the workers that are left without a job stay for the next round."""


@dataclass(frozen=True)
class Case:
    seed: int
    cluster: Cluster
    rounds: tuple[Round, ...]
