"""What the controller cannot observe again, for the fleet and for each pool. The journal stores all of it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from controller.model.cloud import Flavor
from controller.model.cores import Topology
from controller.model.pools import OfferingId
from controller.model.problems import Problem
from controller.model.purpose import NO_PURPOSE, Purpose
from controller.model.resources import NOTHING, Resources
from controller.model.snapshot import Boot
from controller.model.status import FleetState
from controller.state.changes import updated
from controller.state.history import History
from controller.state.pause import NO_PAUSE, Pause
from controller.state.spending_record import Spending
from controller.state.timers import Timer, Timestamp
from controller.state.worker_record import WorkerRecord


@dataclass(frozen=True, slots=True)
class PendingLaunch:
    """A launch, from just before the call until its workers are listed or given up on."""

    token: str
    flavor: str
    awaited: int
    """How many of the `ordered` workers the cloud has yet to list."""
    ordered: int
    at: Timestamp
    join_deadline: Timer
    accepted: bool = False
    """Whether the cloud is known to have taken the order, from its reply or from a listed worker."""
    unknown_since: Timer | None = None
    """When the call ended without telling whether it took effect."""
    request: str = ""
    purposes: tuple[Purpose, ...] = ()
    """What the awaited workers are bought for. Each takes the first that is left when it is listed."""
    spot: bool = False

    def purpose(self, nth: int) -> Purpose:
        return self.purposes[nth] if nth < len(self.purposes) else NO_PURPOSE


@dataclass(frozen=True, slots=True)
class RecentLaunch:
    at: Timestamp
    count: int
    token: str = ""


@dataclass(frozen=True, slots=True)
class Backoff:
    failures: int
    until: Timestamp
    problem: Problem | None = None


@dataclass(frozen=True, slots=True)
class PlaybookState:
    hosts: frozenset[str] = frozenset()
    """The hosts of the last run that began, less the names that have since passed to a new worker."""
    revision: str = ""
    """The inventory's revision in the last run that succeeded."""
    unfinished: bool = False
    """Whether the last run was interrupted or failed, and so may have left the scheduler down."""


@dataclass(frozen=True, slots=True)
class NodeTemplate:
    """What the scheduler showed for a node of some flavor, and so is expected of the next one."""

    size: Resources
    queues: frozenset[str] = frozenset()
    features: frozenset[str] = frozenset()
    gpu_type: str = ""
    seen_at: Timestamp = Timestamp(0)  # noqa: RUF009
    other_queues: frozenset[str] = frozenset()
    """The queues that the node was not in. Of a queue that is created later, nothing is known."""
    excludes_reserved: bool = False
    """False as release 1.0 stored it, with the memory and cores that Slurm keeps from jobs still in `size`."""
    topology: Topology | None = None
    """None where the scheduler tells none, or as stored by a release that read neither it nor generic resources."""
    for_system: Resources = NOTHING


@dataclass(frozen=True, slots=True)
class FlavorFailures:
    """One flavor's share of `PoolState.boot_failures` and `early_failures`, which only its own workers can end."""

    boot: int = 0
    early: int = 0
    last_error: str = ""

    @property
    def in_a_row(self) -> int:
        return self.boot + self.early


@dataclass(frozen=True, slots=True)
class SpotHistory:
    """The lives of one flavor's spot workers that have ended. Both sums fade as time passes from `at`."""

    hours: float
    interruptions: float
    at: Timestamp


@dataclass(frozen=True, slots=True)
class PoolState:
    watching: bool = False
    """Whether the last pass saw both the scheduler and this pool's cloud, and was free to act."""
    workers: Mapping[str, WorkerRecord] = field(default_factory=dict)
    pending_launches: tuple[PendingLaunch, ...] = ()
    started_at: Timestamp = Timestamp(0)  # noqa: RUF009
    """The time of the last `start`. A worker that was ordered before it counts as no boot failure."""
    boot_failures: tuple[str, ...] = ()
    """The errors of the latest boot failures in a row, oldest first."""
    early_failures: tuple[str, ...] = ()
    """Likewise, of the workers that were able to take a job, but failed on probation."""
    protected: bool = False
    """Whether boot failures have stopped launches until the next start. For a lone pool, the fleet status says so."""
    flavor_failures: Mapping[str, FlavorFailures] = field(default_factory=dict)
    flavor_backoff: Mapping[str, Backoff] = field(default_factory=dict)
    largest_launch: Mapping[str, int] = field(default_factory=dict)
    """The most workers to ask for at once, for each flavor of which the cloud has refused a larger launch."""
    flavors: Mapping[str, Flavor] = field(default_factory=dict)
    """The flavors as last listed, and those still in use: a cloud may hide a flavor that is sold out."""
    node_templates: Mapping[str, NodeTemplate] = field(default_factory=dict)
    boot_seconds: float | None = None
    join_seconds: float | None = None
    """The average time from a booted worker to one that takes jobs, which is mostly the playbook's."""
    playbook: PlaybookState = field(default_factory=PlaybookState)
    warm_pool_tended_at: Timestamp = Timestamp(0)  # noqa: RUF009
    warm_pool_emptied: bool = False
    lost_launch_at: Timestamp | None = None
    """When a launch of unknown outcome was last found to have ordered nothing."""
    stale_since: Timestamp | None = None
    """Since when the pool's cloud has had no fresh view."""
    spot_history: Mapping[str, SpotHistory] = field(default_factory=dict)

    @property
    def failures_in_a_row(self) -> tuple[str, ...]:
        return self.early_failures + self.boot_failures


@dataclass(frozen=True, slots=True)
class Stall:
    """The pause of a kind of job that did not start on an empty worker. It buys only trial workers."""

    strikes: int
    """How many pauses there have been in a row."""
    at: Timestamp
    until: Timestamp
    excluded: frozenset[OfferingId] = frozenset()
    """The offerings that the kind does not buy during the pause."""
    trials_left: int = 0
    """How many more workers of other offerings it may try during the pause."""
    flavor: str = ""
    """The flavor of the last worker that it did not start on."""
    reason: str = ""
    """The scheduler's words at that time. Without an empty worker, it may give other ones."""
    settings: str = ""
    """A digest of the settings under which the pause began."""
    jobs: tuple[str, ...] = ()
    """The first of its jobs that wait. A job that runs shows what it got, by which its kind may not be told."""


@dataclass(frozen=True, slots=True)
class RequestProgress:
    """How far an operator's request has come since it was taken up."""

    to_launch: int = 0
    awaited_runs: frozenset[str] = frozenset()
    """The pools whose playbook is yet to run for the request."""
    in_run: bool = False
    """Whether the run that is under way is one of those."""
    error: str = ""


@dataclass(frozen=True, slots=True)
class State:
    at: float | None = None
    """The time of the last pass."""
    boot: Boot | None = None
    fleet: FleetState = field(default_factory=FleetState)
    stop_began: Timer | None = None
    paused: bool = False
    pause: Pause = NO_PAUSE
    pools: Mapping[str, PoolState] = field(default_factory=dict)
    closed_queues: frozenset[str] = frozenset()
    """The queues that we closed, and so may reopen."""
    admin_closed_queues: frozenset[str] = frozenset()
    """The queues that were closed already when our playbook run, or the stop, began."""
    queue_empty_since: Timer | None = None
    recent_launches: tuple[RecentLaunch, ...] = ()
    """The launches that count toward `max_launches_per_minute`."""
    kept_names: Mapping[str, Timestamp] = field(default_factory=dict)
    """For each node that failed under a job, until when the scheduler keeps its name valid."""
    retries: Mapping[str, Backoff] = field(default_factory=dict)
    """The back-off of each action whose last call failed, by `retries.retry_keys`."""
    just_done: Mapping[str, Timestamp] = field(default_factory=dict)
    """When each of the latest scheduler actions ended. One that changed nothing must not be repeated at once."""
    commented_at: Timestamp | None = None
    """When jobs were last given their reasons as comments."""
    stalls: Mapping[str, Stall] = field(default_factory=dict)
    """By `stalls.kind_of`, or by a job's id as release 1.0 stored them."""
    has_room_since: Mapping[str, Timer] = field(default_factory=dict)
    """For each waiting job that the plans give room on a ready node, since when they have."""
    overlooked_since: Timer | None = None
    """Since when every plan has found jobs `overlooked`."""
    evicted: Mapping[str, float] = field(default_factory=dict)
    """For each job that we ended and that the scheduler still shows, when that run of it had started."""
    spending: Spending = field(default_factory=Spending)
    requests: Mapping[str, RequestProgress] = field(default_factory=dict)
    history: History = field(default_factory=History)
    problem_seconds: Mapping[str, float] = field(default_factory=dict)
    """How long each problem has lasted, by its key."""
    alerts: frozenset[str] = frozenset()
    """The keys of the problems for which a person was called, and no all-clear has been given."""
    budget_warnings: Mapping[str, int] = field(default_factory=dict)
    """The percentage of each budget that was last warned of, by `Budget.key`."""

    @property
    def workers(self) -> dict[str, WorkerRecord]:
        """The workers of all pools. No two have the same name."""
        return {name: record for pool in self.pools.values() for name, record in pool.workers.items()}

    @property
    def pending_launches(self) -> list[PendingLaunch]:
        return [launch for pool in self.pools.values() for launch in pool.pending_launches]

    def with_pool(self, name: str, pool: PoolState) -> Self:
        return updated(self, pools={**self.pools, name: pool})

    def with_workers(self, names: Collection[str], change: Callable[[WorkerRecord], WorkerRecord]) -> Self:
        """Returns the state with `change` applied to the named workers, in whichever pool they are."""
        chosen = set(names)
        pools = {
            name: replace(pool, workers={n: change(r) if n in chosen else r for n, r in pool.workers.items()})
            for name, pool in self.pools.items()
        }
        return replace(self, pools=pools)
