"""The journal's table `state`."""

from typing import Literal

from typing_extensions import TypedDict

from adapters.storage.schema.history import HistoryJson
from adapters.storage.schema.spending import SpendingJson
from adapters.storage.schema.values import NoteJson, PauseJson, ProblemJson, ResourcesJson
from controller.model.phase import Phase
from controller.model.status import FleetStatus

# The number of a packing, a rank, and for each group of jobs its last job, a part and a number of tasks.
_Purpose = tuple[int, int, list[tuple[str, int, int]]]


class _Backoff(TypedDict, total=False):
    failures: int
    until: float
    problem: ProblemJson | None


class _Joining(TypedDict, total=False):
    deadline: float
    stage: Literal["waiting", "configured", "joined", "admitted"]
    inherited_node: bool
    in_playbook: bool
    playbook_failures: int
    playbook_error: str
    probation_ends: float | None
    judged: bool
    purpose: _Purpose
    blocked_since: float | None


class _Health(TypedDict, total=False):
    condition: Literal["healthy", "unhealthy", "lost", "dead"]
    unhealthy_since: float | None
    lost_since: float | None
    lost_a_job: bool
    fault: str
    failed_at: float | None


class _Removal(TypedDict, total=False):
    idle_since: float | None
    override: Literal["drain", "remove", "force_remove"] | None
    keep_until: float | None
    delete_failures: int
    delete_again_at: float | None
    surely_gone: bool
    forgotten_at: float | None
    too_old: bool


class _WorkerRecord(TypedDict, total=False):
    name: str
    offering: tuple[str, str]
    """The pool and the flavor."""
    phase: Phase
    requested_at: float
    since: float
    joining: _Joining
    health: _Health
    removal: _Removal
    node: str
    price: float | None
    adopted: bool
    request: str
    spot: bool
    reclaimed: bool


class _PendingLaunch(TypedDict, total=False):
    token: str
    flavor: str
    awaited: int
    ordered: int
    at: float
    join_deadline: float
    accepted: bool
    unknown_since: float | None
    request: str
    purposes: list[_Purpose]
    spot: bool


class _Flavor(TypedDict, total=False):
    name: str
    size: ResourcesJson
    ram_mib: int
    price: float | None
    available: int | None
    high_memory: bool
    gpu_type: str
    market: Literal["on_demand", "spot"]
    spot_price: float | None
    lacks_spot_price: bool


class _NodeTemplate(TypedDict, total=False):
    size: ResourcesJson
    queues: list[str]
    features: list[str]
    gpu_type: str
    seen_at: float
    other_queues: list[str]
    excludes_reserved: bool
    topology: tuple[int, int, int, bool] | None
    """The sockets, the cores of each, the threads of each core, and whether jobs get whole sockets."""
    for_system: ResourcesJson


class _PlaybookState(TypedDict, total=False):
    hosts: list[str]
    revision: str
    unfinished: bool


class _FlavorFailures(TypedDict, total=False):
    boot: int
    early: int
    last_error: str


class _SpotHistory(TypedDict, total=False):
    hours: float
    interruptions: float
    at: float


class _PoolState(TypedDict, total=False):
    watching: bool
    workers: dict[str, _WorkerRecord]
    pending_launches: list[_PendingLaunch]
    started_at: float
    boot_failures: list[str]
    early_failures: list[str]
    protected: bool
    flavor_failures: dict[str, _FlavorFailures]
    flavor_backoff: dict[str, _Backoff]
    largest_launch: dict[str, int]
    flavors: dict[str, _Flavor]
    node_templates: dict[str, _NodeTemplate]
    boot_seconds: float | None
    join_seconds: float | None
    playbook: _PlaybookState
    warm_pool_tended_at: float
    warm_pool_emptied: bool
    lost_launch_at: float | None
    stale_since: float | None
    spot_history: dict[str, _SpotHistory]


class _FleetState(TypedDict, total=False):
    status: FleetStatus
    immediate: bool
    note: NoteJson


class _RecentLaunch(TypedDict, total=False):
    at: float
    count: int
    token: str


class _Stall(TypedDict, total=False):
    strikes: int
    at: float
    until: float
    excluded: list[tuple[str, str]]
    trials_left: int
    flavor: str
    reason: str
    settings: str
    jobs: list[str]


class _RequestProgress(TypedDict, total=False):
    to_launch: int
    awaited_runs: list[str]
    in_run: bool
    error: str


class StateJson(TypedDict, total=False):
    """Each key is one row of the table `state`."""

    at: float | None
    boot: tuple[str, float] | None
    """The id and the time of the machine's boot."""
    fleet: _FleetState
    stop_began: float | None
    paused: bool
    pause: PauseJson
    pools: dict[str, _PoolState]
    closed_queues: list[str]
    admin_closed_queues: list[str]
    queue_empty_since: float | None
    recent_launches: list[_RecentLaunch]
    kept_names: dict[str, float]
    retries: dict[str, _Backoff]
    """By an action's `kind`, such as `drain`, or by its pool and kind, such as `default/launch`. A colon and
    a subject may follow, as in `default/delete:w1`."""
    just_done: dict[str, float]
    commented_at: float | None
    stalls: dict[str, _Stall]
    has_room_since: dict[str, float]
    overlooked_since: float | None
    evicted: dict[str, float]
    spending: SpendingJson
    requests: dict[str, _RequestProgress]
    history: HistoryJson
    problem_seconds: dict[str, float]
    """By a problem's trouble and subject, such as `unavailable/scheduler`."""
    alerts: list[str]
    budget_warnings: dict[str, int]
    """By a budget's period and the time of its renewal, such as `day/1798243200`."""
