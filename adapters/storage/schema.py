"""The keys and types of the JSON in the journal (format 2) and in `published.json` (format 1).

Values pass through this schema both ways, so a field that is renamed in Python fails loudly instead of losing what was
stored. To keep its key, give the new name an alias here. A key that is missing takes its field's default, and an
unknown one is passed over. Any other change needs a new format and a step in `migrations`.
"""

from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import AfterValidator, Field, TypeAdapter
from typing_extensions import TypedDict

from adapters.storage.pool_status import PoolCondition
from adapters.storage.published_status import PublishedStatus
from controller.model.phase import Phase
from controller.model.problems import Trouble
from controller.model.reasons import JobReason, NodeReason
from controller.model.requests import Answer, Request, RequestKind
from controller.model.status import FleetStatus
from controller.state.records import State

T = TypeVar("T")

_BY_FIELD_NAME: dict[str, Any] = {"extra": "forbid", "by_alias": False, "by_name": True}

# CPUs, memory in MiB, GPUs, scratch disk in MiB, and only if there are any, the generic amounts with their names.
_Resources = Annotated[
    tuple[float, int, int, int] | tuple[float, int, int, int, list[tuple[str, float]]],
    AfterValidator(lambda size: size if size[4:] != ([],) else size[:4]),
]
# The number of a packing, a rank, and for each group of jobs its last job, a part and a number of tasks.
_Purpose = tuple[int, int, list[tuple[str, int, int]]]


class _Problem(TypedDict, total=False):
    trouble: Trouble
    subject: str
    detail: str
    remedy: str
    lasting: bool
    blocks_jobs: bool
    pool: str


class _Backoff(TypedDict, total=False):
    failures: int
    until: float
    problem: _Problem | None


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


class _Flavor(TypedDict, total=False):
    name: str
    size: _Resources
    ram_mib: int
    price: float | None
    available: int | None
    high_memory: bool
    gpu_type: str
    market: Literal["on_demand", "spot"]


class _NodeTemplate(TypedDict, total=False):
    size: _Resources
    queues: list[str]
    features: list[str]
    gpu_type: str
    seen_at: float
    other_queues: list[str]
    excludes_reserved: bool
    topology: tuple[int, int, int, bool] | None
    """The sockets, the cores of each, the threads of each core, and whether jobs get whole sockets."""
    for_system: _Resources


class _PlaybookState(TypedDict, total=False):
    hosts: list[str]
    revision: str
    unfinished: bool


class _FlavorFailures(TypedDict, total=False):
    boot: int
    early: int
    last_error: str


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


class _FleetState(TypedDict, total=False):
    status: FleetStatus
    immediate: bool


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


class _Spending(TypedDict, total=False):
    day: str
    today: float
    this_month: float
    per_hour: float
    warm_credit: float
    jumped_by: float
    jumped_at: float | None
    unlisted_since: float | None


class _RequestProgress(TypedDict, total=False):
    to_launch: int
    awaited_runs: list[str]
    in_run: bool
    error: str


class _RunTimes(TypedDict, total=False):
    count: int
    mean: float
    last_seen: float


class _History(TypedDict, total=False):
    by_name: dict[str, _RunTimes]
    by_size: dict[str, _RunTimes]
    accounted_until: float | None
    by_kind: dict[str, _RunTimes]
    """By the user, the size and the name, each on a line of its own. In the next two, one of these lines is empty."""
    by_users_name: dict[str, _RunTimes]
    by_users_size: dict[str, _RunTimes]


class _State(TypedDict, total=False):
    """Each key is one row of the table `state`."""

    at: float | None
    boot: tuple[str, float] | None
    """The id and the time of the machine's boot."""
    fleet: _FleetState
    stop_began: float | None
    paused: bool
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
    stalls: dict[str, _Stall]
    has_room_since: dict[str, float]
    overlooked_since: float | None
    evicted: dict[str, float]
    spending: _Spending
    requests: dict[str, _RequestProgress]
    history: _History
    problem_seconds: dict[str, float]
    """By a problem's trouble and subject, such as `unavailable/scheduler`."""
    alerts: list[str]


class _Request(TypedDict, total=False):
    id: str
    kind: Annotated[RequestKind, Field(alias="ask")]
    workers: list[str]
    flavor: str
    count: int
    force: bool
    duration: float | None


class _Answer(TypedDict, total=False):
    request: str
    ok: bool
    message: str


class _JobVerdict(TypedDict, total=False):
    jobs: list[str]
    reason: JobReason
    detail: str
    tasks: int


class _NodeVerdict(TypedDict, total=False):
    name: str
    reason: NodeReason
    detail: str
    phase: Phase | None
    node: str
    flavor: str
    price: float | None
    size: _Resources
    free: _Resources
    running: list[str]
    planned_jobs: int
    until: float | None
    pool: str


class _PoolStatus(TypedDict, total=False):
    name: str
    condition: PoolCondition
    fresh: bool


class _PublishedStatus(TypedDict, total=False):
    at: float
    fleet_status: FleetStatus
    paused: bool
    fresh: Annotated[bool, Field(alias="sighted")]
    jobs: list[_JobVerdict]
    nodes: list[_NodeVerdict]
    problems: list[_Problem]
    under_way: list[str]
    cost_per_hour: float | None
    budget_left: float | None
    spent_today: float
    spent_this_month: float
    pools: list[_PoolStatus]


class Codec(Generic[T]):
    """Turns values of one class into the JSON data of their schema, and back."""

    def __init__(self, values: type[T], schema: Any) -> None:
        self._values, self._schema = TypeAdapter(values), TypeAdapter(schema)

    def dump(self, value: T, only: set[str] | None = None) -> dict[str, Any]:
        plain = self._values.dump_python(value, mode="json", include=only)
        checked = self._schema.validate_python(plain, **_BY_FIELD_NAME)
        return dict(self._schema.dump_python(checked, mode="json", by_alias=True))

    def to_json(self, value: T) -> str:
        """The faster way to `dump` a value that holds no infinite number."""
        checked = self._schema.validate_json(self._values.dump_json(value), **_BY_FIELD_NAME)
        return self._schema.dump_json(checked, by_alias=True).decode()

    def load(self, stored: object) -> T:
        """Raises `ValueError` for data that does not fit the schema."""
        return self._values.validate_python(self._schema.validate_python(stored))


STATE = Codec(State, _State)
REQUEST = Codec(Request, _Request)
ANSWER = Codec(Answer, _Answer)
PUBLISHED_STATUS = Codec(PublishedStatus, _PublishedStatus)
