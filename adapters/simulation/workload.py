"""The input of a simulation: the jobs, and the cloud that they run in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from adapters.simulation.virtual_time import EPOCH
from controller.model.cloud import Flavor, Quota
from controller.model.pools import DEFAULT_POOL, PoolSpec
from controller.model.resources import Resources


@dataclass(frozen=True, slots=True)
class WorkloadJob:
    id: str
    name: str
    submit_s: int
    runtime_s: int
    size: Resources
    """What the job needs on each of its nodes."""
    time_limit_s: int = 0
    """The job's time limit, or 0 if it has none."""
    after: tuple[str, ...] = ()
    lag_s: int = 0
    """The least delay between the end of the last job in `after` and this job's submission."""
    nodes: int = 1
    user: str = ""
    comment: str = ""
    requeueable: bool = True
    """A job that cannot be requeued never starts on a spot worker."""
    account: str = ""
    interactive: bool = False
    asks_on_demand: bool = False
    """Whether the job's constraint is `ON_DEMAND_FEATURE`."""
    real_wait_s: int | None = None
    """How long the job waited on the real cluster once it could have started, if its log tells."""


@dataclass(frozen=True, slots=True)
class SkippedRow:
    """An accounting row that could not be used, identified by its line number or else by its job id."""

    column: str
    cause: str
    line: int | None = None
    job: str | None = None

    @property
    def place(self) -> str:
        return f"job {self.job}" if self.line is None else f"line {self.line}"


@dataclass(frozen=True)
class Workload:
    jobs: Sequence[WorkloadJob]
    epoch: float = EPOCH
    """The Unix time of second 0. Only a workload from accounting has a real one."""
    skipped: Sequence[SkippedRow] = ()
    unfinished: int = 0
    """How many rows of a saved sacct are of jobs that never ran or had not ended."""
    assumptions: Sequence[str] = ()
    """Sentences for the user on what was assumed where the file was ambiguous."""


@dataclass(frozen=True)
class SimPool:
    flavors: Sequence[Flavor]
    """The flavors on offer. Here, `available` is the most workers that a flavor may have in total."""
    quota: Quota = field(default_factory=Quota)
    """The most that all workers together may take."""
    states_quota: bool = False
    """Whether the cloud tells what is left of its quota. Otherwise, like the portal, it tells each flavor's room."""
    spec: PoolSpec = field(default_factory=PoolSpec)
    denied: tuple[str, ...] = ()
    """The flavors that a policy denied when they were listed."""

    @property
    def sells_spot(self) -> bool:
        return any(flavor.spot_price is not None for flavor in self.flavors)

    def without_spot(self) -> "SimPool":
        return replace(self, flavors=[replace(flavor, spot_price=None) for flavor in self.flavors])


@dataclass(frozen=True)
class Site:
    flavors: Sequence[Flavor] = ()
    quota_cpus: float | None = None
    boot_s: int = 120
    playbook_s: int = 90
    epoch: float = EPOCH
    """The Unix time of second 0, which schedules and budgets go by."""
    pools: Mapping[str, SimPool] = field(default_factory=dict)
    """The pools by name, in place of `flavors` and `quota_cpus`, which alone are the pool `default`."""
    spot_life: float | None = None
    """The mean seconds until the cloud takes a spot worker back, which may be infinite. None: spot is not offered."""
    seed: int = 0
    """Decides how long each spot worker lives."""
    currency: str | None = None
    """The unit of the flavors' prices, if their source names one."""

    @cached_property
    def all_pools(self) -> Mapping[str, SimPool]:
        pools = self.pools or {DEFAULT_POOL: SimPool(self.flavors, Quota(cpus=self.quota_cpus))}
        return pools if self.spot_life else {name: pool.without_spot() for name, pool in pools.items()}

    @property
    def has_playbook(self) -> bool:
        return any(pool.spec.configures for pool in self.all_pools.values())

    @property
    def flavors_by_pool(self) -> dict[str, Sequence[Flavor]]:
        return {name: pool.flavors for name, pool in self.all_pools.items()}

    @property
    def all_flavors(self) -> list[Flavor]:
        return [flavor for pool in self.all_pools.values() for flavor in pool.flavors]
