"""`published.json`."""

from typing import Annotated, Literal

from pydantic import Field
from typing_extensions import TypedDict

from adapters.storage.pool_status import PoolCondition
from adapters.storage.schema.values import NoteJson, PauseJson, ProblemJson, ResourcesJson
from controller.model.phase import Phase
from controller.model.reasons import JobReason, NodeReason
from controller.model.status import FleetStatus


class _JobVerdict(TypedDict, total=False):
    jobs: list[str]
    reason: JobReason
    detail: str
    tasks: int
    setting: str


class _NodeVerdict(TypedDict, total=False):
    name: str
    reason: NodeReason
    detail: str
    phase: Phase | None
    node: str
    flavor: str
    price: float | None
    size: ResourcesJson
    free: ResourcesJson
    running: list[str]
    planned_jobs: int
    until: float | None
    pool: str
    spot: bool


class _PoolStatus(TypedDict, total=False):
    name: str
    condition: PoolCondition
    fresh: bool


class _Budget(TypedDict, total=False):
    period: Literal["day", "month"]
    amount: float
    spent: float
    renews_at: float
    runs_out_at: float | None
    drains: bool


class _LimitedJobs(TypedDict, total=False):
    user: str
    account: str
    tasks: int
    detail: str


class PublishedStatusJson(TypedDict, total=False):
    at: float
    fleet_status: FleetStatus
    paused: bool
    fresh: Annotated[bool, Field(alias="sighted")]
    jobs: list[_JobVerdict]
    nodes: list[_NodeVerdict]
    problems: list[ProblemJson]
    under_way: list[str]
    cost_per_hour: float | None
    budget_left: float | None
    spent_today: float
    spent_this_month: float
    pools: list[_PoolStatus]
    unit: str | None
    budgets: list[_Budget]
    limited: list[_LimitedJobs]
    stop_note: NoteJson
    pause: PauseJson
