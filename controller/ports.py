"""All that the controller asks of the outside.

Every call has a total deadline of its own, and fails only with a `controller.model.errors.PortError`. A read gives
a complete view or fails: it never passes a part for the whole. Reads run beside actions, never beside each other.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, Self, TypeVar

from controller.model.cloud import CloudView, Inventory, PlaybookRun, WarmPoolChange, WarmPoolGoal
from controller.model.cluster import ClusterView, FinishedJob, Job
from controller.model.events import Event
from controller.model.plan import Plan
from controller.model.pools import DEFAULT_POOL, PoolSpec
from controller.model.problems import Problem
from controller.model.requests import Answer, Request
from controller.model.snapshot import Reading, Snapshot
from controller.model.status import FleetState
from controller.policy import Policy, Rules
from controller.state.records import State

T = TypeVar("T")


class Scheduler(Protocol):
    """Every action may be repeated, and passes over a node, queue or job that is no longer there."""

    async def observe(self) -> ClusterView:
        """Read jobs, nodes and queues. A node shown as drained and not busy can get no job, so deleting it is safe."""

    async def history(self, since: float) -> Sequence[FinishedJob]:
        """Return the jobs that ran and ended after `since`, or none where there is no accounting."""

    async def completed(self, jobs: Collection[str]) -> Collection[str]:
        """Return those of the jobs, which have just left the view, that are known to have run to a successful end."""

    async def drain(self, nodes: Collection[str]) -> None:
        """Keep new jobs off the nodes, as `Drain.OURS`. It ends no job, and leaves another's drain as it is."""

    async def resume(self, nodes: Collection[str]) -> None:
        """Undo our drain, and nobody else's."""

    async def admit(self, nodes: Collection[str]) -> None:
        """Put nodes that have just joined to work. It reopens no closed queue."""

    async def forget(self, nodes: Collection[str], *, keep_names: bool = False) -> None:
        """Remove the nodes of deleted workers. One that is busy, or not `removable`, stays.

        Another's drain of a node that is not `removable` becomes ours, so that the next worker of that name can serve.

        With `keep_names`, jobs may still mention the names, though views no longer show them, until they are
        forgotten once more without it.
        """

    async def close_queues(self, queues: Collection[str]) -> None: ...

    async def open_queues(self, queues: Collection[str]) -> None: ...

    async def evict(self, jobs: Collection[Job]) -> None:
        """Requeue the running jobs that are `requeueable`, and cancel the others.

        Only the run that began at `started_at` is ended. A job that has started again since is left alone.
        """


class Dispatcher(Protocol):
    """Starts the jobs of a queue that has no scheduler of its own."""

    async def dispatch(self) -> Sequence[tuple[str, str]]:
        """Start what can start, on nodes that are not drained. Returns each job's id with its node."""


class JobHolds(Protocol):
    """Holds waiting jobs in the scheduler, which alone keeps the record of which holds are ours.

    Both calls may be repeated. They pass over a job that is gone, and neither stops nor changes one that runs.
    """

    async def hold(self, jobs: Collection[Job]) -> None:
        """Mark each job as ours, and then hold all of its waiting tasks. One that another holds stays unmarked."""

    async def release(self, jobs: Collection[Job]) -> None:
        """Undo our hold, and nobody else's, on the first `copies` waiting tasks of each job, and then their mark.

        Of a job that has only our mark, remove that from all tasks.
        """


class JobComments(Protocol):
    async def comment(self, jobs: Collection[Job]) -> None:
        """Give each job its `reason_comment`, or take ours off if that is empty. All other text and our mark stay."""


class NodeWeights(Protocol):
    async def set_weights(self, weights: Mapping[str, int]) -> None:
        """Set `Node.weight` by the node's name, passing over a node that is no longer there."""


class Provider(Protocol):
    """A cloud. The controller makes one launch or release at a time in it, and never cancels one."""

    @property
    def repeats_launches(self) -> bool:
        """Whether a launch that is repeated with its token orders nothing twice."""

    async def observe(self) -> CloudView: ...

    async def launch(self, flavor: str, count: int, token: str) -> int:
        """Order workers, and return how many of them the cloud accepted. They may be listed only later."""

    async def release(self, workers: Collection[str]) -> None:
        """Delete the workers, passing over those that are gone already. They may stay listed for a while."""


class SpotMarket(Protocol):
    """Sells the flavors that have a `spot_price`. The provider's own `launch` then buys them on demand."""

    async def launch_spot(self, flavor: str, count: int, token: str) -> int:
        """Like `Provider.launch`. It never falls back to on-demand."""


class InventoryRenderer(Protocol):
    """Describes a provider's workers to a playbook. A provider whose workers join by themselves needs none."""

    async def inventory(self, workers: Collection[str]) -> Inventory:
        """Return the playbook's files for these workers and no others.

        A worker that the latest listing lacks, or does not show as ready, keeps the record that the playbook's files
        have for it. A name with no record in either is left out.
        """


class WarmPool(Protocol):
    """Stopped machines that a provider starts before it creates new ones. They are not workers."""

    async def tend(self, goal: WarmPoolGoal) -> WarmPoolChange | None:
        """Stop the machines that have warmed up, or take a step toward the goal. Returns what it did, if anything.

        The controller calls this about once a minute. One call with `EMPTY` empties the warm pool.
        """


class Configurator(Protocol):
    async def run(self, inventory: Inventory) -> PlaybookRun:
        """Write the files and run the playbook. If cancelled, it ends the run with all its children.

        A run may remove the node of a host that its files no longer name, but must leave every other node alone.
        """


class FleetStatusStore(Protocol):
    def read(self) -> FleetState | None:
        """Return None if the status is missing or empty. A status that cannot be understood raises `Misconfigured`."""

    def replace(self, expected: FleetState | None, new: FleetState) -> bool:
        """Write `new` only if `read` would still give `expected`, so that a newer request is never overwritten."""


class Journal(Protocol):
    def load(self) -> State: ...

    def save(self, state: State) -> None:
        """Store the state durably before returning. Every pass calls this, so write only what changed."""

    def open_requests(self) -> Sequence[Request]:
        """Return the requests that have no answer, oldest first."""

    def answer(self, answer: Answer) -> None: ...


class Ledger(Protocol):
    """Keeps every charge, together with the spending that they add up to. Neither call fails."""

    def load(self, last_pass: float | None) -> State:
        """Return the `at`, `boot` and `spending` that go with the last charges stored.

        A new ledger has only totals: of what other records show was spent until the journal's `last_pass`.
        """

    def add(self, state: State) -> None:
        """Store `spending.charges` and the spending, both or neither, in the order of the calls and without waiting.

        The first call has no charges. It tells from which totals the controller carries on.
        """


@dataclass(frozen=True, slots=True)
class Heartbeat:
    """A sign that the reconciler is alive, and that its last publication still holds."""

    at: float
    cluster_read_at: float | None
    cloud_read_at: float | None
    """When any pool's cloud was last read, so that one pool's outage does not pass for a blind controller."""
    problems: tuple[Problem, ...] = ()
    """What is wrong with the pass under way, and so is in no publication."""
    pools_read_at: Mapping[str, float | None] = field(default_factory=dict)

    @classmethod
    def of(cls, at: float, cluster: Reading[ClusterView], clouds: Mapping[str, Reading[CloudView]]) -> Self:
        reads = {pool: cloud.read_at for pool, cloud in clouds.items()}
        return cls(at, cluster.read_at, max(reads.values(), key=lambda read_at: read_at or 0), pools_read_at=reads)


@dataclass(frozen=True, slots=True)
class Publication:
    """The outcome of one pass, for whoever watches the controller."""

    at: float
    snapshot: Snapshot
    state: State
    plan: Plan
    pass_seconds: float = 0
    rules: Rules = field(default_factory=lambda: Rules(Policy()))
    """The settings that were in force."""

    @property
    def currency(self) -> str:
        return self.rules.currency

    @property
    def heartbeat(self) -> Heartbeat:
        return Heartbeat.of(self.at, self.snapshot.cluster, self.snapshot.clouds)


class Publisher(Protocol):
    def publish(self, publication: Publication) -> None: ...

    def beat(self, heartbeat: Heartbeat) -> None: ...


class Log(Protocol):
    def __call__(self, event: Event, /, **fields: object) -> None:
        """Log an event. Each field is a JSON value, except `exc_info`, which is an exception."""


class Reloaded(NamedTuple):
    rules: Rules
    pool_limits: Mapping[str, tuple[int | None, float | None]]
    """Each pool's `max_workers` and `max_cost_per_hour`."""
    summary: str
    """What changed and what needs a restart, for the operator."""


class Reloader(Protocol):
    def reload(self, clouds: Mapping[str, CloudView]) -> Reloaded:
        """Read the settings again, and return those to put in force. `Misconfigured` means that nothing changes."""


class InThread(Protocol):
    async def __call__(self, work: Callable[[], T], /) -> T:
        """Run a function that has no effects, while the event loop goes on. A cancellation returns at once."""


class PollTimer(Protocol):
    """Times the polls of one observer, and leaves out those that it knows would show no change."""

    def start(self, interval: float, poll: Callable[[], None]) -> None:
        """Call `poll` once, after a whole number of intervals."""

    def cancel(self) -> None: ...

    @property
    def skipped(self) -> float:
        """The seconds from the last `start` to the last poll that was left out, up to which the view still held."""


@dataclass(frozen=True, kw_only=True)
class Pool:
    """One provider, with the ports and the settings that belong to it."""

    name: str = DEFAULT_POOL
    provider: Provider
    inventory: InventoryRenderer | None = None
    configurator: Configurator | None = None
    """Runs the playbook on what `inventory` renders. None: workers join by themselves."""
    warm_pool: WarmPool | None = None
    spot_market: SpotMarket | None = None
    poll_interval: float = 10
    steady_poll_interval: float = 0
    """The interval while the fleet is steady, if it is longer than `poll_interval`."""
    max_workers: int | None = None
    max_cost_per_hour: float | None = None

    def __post_init__(self) -> None:
        if self.configurator and not self.inventory:
            raise ValueError(f"The pool {self.name} has a playbook, but no inventory for it.")

    @property
    def spec(self) -> PoolSpec:
        abilities = self.configurator is not None, self.provider.repeats_launches, self.warm_pool is not None
        return PoolSpec(*abilities, self.max_workers, self.max_cost_per_hour)


@dataclass(frozen=True, kw_only=True)
class Ports:
    scheduler: Scheduler
    pools: Sequence[Pool]
    status: FleetStatusStore
    journal: Journal
    log: Log
    clock: Callable[[], float]
    """Returns the seconds since the epoch, which may jump."""
    uptime: Callable[[], tuple[str, float]]
    """Returns an id of this boot of the machine, and the seconds since, which never jump and include a suspension."""
    random: Callable[[], float]
    dispatcher: Dispatcher | None = None
    job_holds: JobHolds | None = None
    job_comments: JobComments | None = None
    node_weights: NodeWeights | None = None
    ledger: Ledger | None = None
    settings: Reloader | None = None
    publishers: Sequence[Publisher] = ()
    output_problems: Callable[[], Iterable[Problem]] = tuple
    """Returns what is wrong with the log, the samples or the notifications. It is polled, and must not block."""
    in_thread: InThread | None = None
    """Runs the long stages of a pass. None: they run on the event loop, as virtual time needs."""
    poll_timer: Callable[[], PollTimer] | None = None
    """Returns a new timer. Only a simulation can know that nothing has changed. None: every poll is made."""
