"""What an operator can tune. The modes are presets of it."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from controller.model.resources import Resources
from controller.model.schedule import Period, Timezone
from controller.model.section import Section
from controller.model.units import DAY, HOUR, MINUTE, Duration, Interval

Share = Annotated[float, Field(ge=0, le=1)]


def _generic_name(name: str) -> str:
    if name.lower().partition(":")[0] in {"cpu", "gpu", "mem", *Resources._fields}:
        raise ValueError(f"{name} is no generic resource: the provider and the nodes tell a flavor's size")
    return name


class FlavorRules(Section):
    partitions: tuple[str, ...] | None = None
    """The partitions that its workers serve. Unset: what its nodes have shown, and until then all."""
    features: tuple[str, ...] = ()
    """The features that its workers bring."""
    gpu_type: str | None = None
    """The scheduler's name for its GPUs. A job that asks for a type gets only a flavor that is known to have it."""
    resources: Mapping[Annotated[str, AfterValidator(_generic_name)], NonNegativeInt] = Field(default_factory=dict)
    """Its generic resources, such as `{fpga: 1}`. Unset: what its nodes have shown, and until then other flavors'."""
    max_workers: NonNegativeInt | None = None
    """The most workers of this flavor."""
    price: NonNegativeFloat | None = None
    """The price of an hour, in place of the provider's."""


class MemoryFormula(Section):
    share: Annotated[float, Field(gt=0, le=1)] = 1
    """The share of a flavor's advertised memory that jobs can get."""
    minus_mib: NonNegativeInt = 0
    """What is taken off after that."""


class HistoryRules(Section):
    match_by: Literal["auto", "name", "comment", "size"] = "auto"
    """What identifies a kind of job. `auto` takes the comment where the name is only a generated id."""
    clean_names: bool = True
    """Ignore digits, and text in brackets, in names."""
    remove_pattern: re.Pattern[str] | None = None
    """A regular expression for further text to ignore in names."""
    similarity: Share = 0.9
    """How alike two names must be to share run times."""
    match_by_size: bool = True
    """Forecast a job with an unknown name from others of its size."""
    smoothing: Share = 0.2
    """The least weight of the newest run time. 0 keeps a plain mean."""
    recall: Interval = 7 * DAY
    """How far back a first start reads the scheduler's accounting."""


class SpendingLimits(Section):
    max_cost_per_hour: NonNegativeFloat | None = None
    """No more of their jobs start than this pays for in an hour."""
    budget_per_day: NonNegativeFloat | None = None
    """None of their jobs start once those have cost this much in a calendar day."""
    budget_per_month: NonNegativeFloat | None = None
    """None of their jobs start once those have cost this much in a calendar month."""

    @property
    def limits_anything(self) -> bool:
        return (self.max_cost_per_hour, self.budget_per_day, self.budget_per_month) != (None, None, None)


def _owner(name: str) -> str:
    if name in SpendingLimits.model_fields:
        raise ValueError('indent it under a name, or under "*" for everyone')
    if not name or "," in name:
        raise ValueError("write one name or pattern for each entry")
    return name


# An entry with nothing under it exempts its name from the patterns below it.
LimitsByName = Mapping[
    Annotated[str, AfterValidator(_owner)],
    Annotated[SpendingLimits, BeforeValidator(lambda limits: {} if limits is None else limits)],
]


class Policy(Section):
    mode: str = "balanced"
    """The preset under the other keys; `fleetkeeper modes` lists them."""

    forecast: bool = False
    """Buy only for jobs that present and booting workers are not expected to start in time."""
    patience: Duration = 0
    """With forecasts, how much longer than a new worker's boot a job may be planned to wait."""
    max_wait: Duration = 15 * MINUTE
    """A job that has waited this long gets room, whatever the forecast says."""
    idle_timeout: Duration = MINUTE
    """How long an idle worker stays. Setting it turns the mode's warm workers off, unless `warm_share` is set too."""
    warm_share: Share = 0
    """The share of recent spending that may keep idle workers beyond `idle_timeout`."""
    warm_timeout: Duration = 10 * MINUTE
    """The longest that `warm_share` keeps an idle worker."""
    drain_oversized: Literal["never", "special", "all"] = "never"
    """Drain expensive workers while they work, and resume them for jobs that pay. `special`: GPU and high-memory."""
    prefer_cheap_nodes: bool = False
    """Set each worker's `Weight` in Slurm by its price for a CPU, so that jobs go to cheap nodes first."""
    fewer_workers: NonNegativeFloat = 0
    """What one more worker to start is worth avoiding, in hours of the cheapest flavor. It favours large ones."""
    launch_delay: Duration = 0
    """How long a job waits before it counts as demand, unless there are no workers."""
    launch_share: Annotated[float, Field(gt=0, le=1)] = 1
    """The share of the jobs without room that get new workers at once. The rest do by `max_wait`."""
    order: Literal["priority", "largest_first"] = "priority"
    """Which jobs get workers when not all can."""
    history: HistoryRules = HistoryRules()
    """How jobs are matched to the run times of earlier ones."""

    currency: str | None = None
    """The unit that the prices of all pools are in, as reports name it. Unset: the provider's, such as USD on EC2."""
    max_workers: NonNegativeInt | None = None
    """The most workers, counting those on their way."""
    max_cost_per_hour: NonNegativeFloat | None = None
    """The most that all workers may cost in an hour."""
    max_memory_gib: NonNegativeFloat | None = None
    """The most advertised memory over all workers."""
    max_launches_per_minute: PositiveFloat | None = None
    """The most workers ordered in any minute. Below 1, one in a longer time: 0.2 is one in five minutes."""
    budget_per_day: NonNegativeFloat | None = None
    """Nothing is launched once this is spent in a calendar day."""
    budget_per_month: NonNegativeFloat | None = None
    """Nothing is launched once this is spent in a calendar month."""
    budget_action: Literal["stop_launching", "drain"] = "stop_launching"
    """What a spent budget does. Only `drain` makes it a cap: otherwise the present workers go on taking jobs."""
    users: LimitsByName = Field(default_factory=dict)
    """Limits by user name or pattern. The first that matches counts, for each user separately."""
    accounts: LimitsByName = Field(default_factory=dict)
    """Likewise for Slurm's accounts, each with all its users together."""
    min_workers: NonNegativeInt = 0
    """Workers to have even with no jobs, as far as the limits and budgets allow."""
    spare_workers: NonNegativeInt = 0
    """Idle workers to keep ready beyond what jobs need."""
    spare_flavor: str | None = None
    """The flavor launched for `min_workers` and `spare_workers`. Unset: the cheapest."""
    drain_spares: bool = False
    """Spare workers wait drained, and are resumed for jobs."""
    schedule: tuple[Period, ...] = ()
    """Times of the week with a minimum or spares of their own. The first that applies counts."""
    timezone: Timezone = "UTC"
    """For the schedule and the budgets, such as `Europe/Berlin`."""

    allowed_flavors: tuple[str, ...] = ()
    """Names or patterns such as `de.NBI *`, or `POOL/gpu*` for one pool's. Empty allows all."""
    denied_flavors: tuple[str, ...] = ()
    """Names or patterns that are never launched."""
    gpu_flavors: Literal["allow", "deny", "only"] = "allow"
    """Whether flavors with GPUs are launched."""
    require_scratch: bool = False
    """Launch only flavors with a scratch disk."""
    preferred_flavor: str | None = None
    """A flavor to launch for every job that fits it, while it can be had."""
    flavors: Mapping[str, FlavorRules] = Field(default_factory=dict)
    """Rules by flavor name or pattern, such as `POOL/*` for all of one pool. The first that matches counts."""
    usable_memory: MemoryFormula | None = None
    """A flavor's memory until the scheduler has shown a node of it. Unset: the provider's estimate."""

    boot_timeout: Interval = 20 * MINUTE
    """From the request until the worker takes jobs."""
    playbook_attempts: PositiveInt = 3
    """How many runs may fail on a new worker before it is replaced."""
    unresponsive_timeout: Interval = 5 * MINUTE
    """How long an empty worker may be silent before it is replaced."""
    keep_failed: Duration = 0
    """How long a failed worker is kept for debugging."""
    keep_added: Duration = 10 * MINUTE
    """How long a worker that was added by hand stays, even if idle."""
    max_worker_age: Annotated[Duration, Field(ge=HOUR)] | None = None
    """Older workers are replaced a few at a time, each once its jobs have ended. At least `1h`."""
    ignore_workers: tuple[str, ...] = ()
    """Workers that are never counted, drained or deleted. They stay in the playbook."""

    @property
    def has_budget(self) -> bool:
        return self.budget_per_day is not None or self.budget_per_month is not None

    @property
    def budget_is_no_cap(self) -> bool:
        return self.has_budget and self.budget_action != "drain"

    @property
    def limits_cost(self) -> bool:
        return self.max_cost_per_hour is not None or self.has_budget or self.limits_payers

    @property
    def limits_payers(self) -> bool:
        """Whether any user or account has a limit on spending."""
        return any(each.limits_anything for each in (*self.users.values(), *self.accounts.values()))

    @property
    def launch_window(self) -> float:
        """How long a launch counts toward `max_launches_per_minute`."""
        return MINUTE / min(1, self.max_launches_per_minute or 1)


class FleetRules(Section):
    stop_grace: Duration | None = None
    """How long a stop waits for running jobs. Unset: until they end."""
    stopped_partitions: Literal["down", "inactive"] = "down"
    """`down` lets submissions queue; `inactive` refuses them, which ends running workflows."""
    protected_after: NonNegativeInt = 10
    """Boot failures in a row after which nothing more is launched. 0: never."""
    alert_after: Interval = 10 * MINUTE
    """How long a problem may last before it needs a person."""


@dataclass(frozen=True)
class Rules:
    """The settings that the controller reads, apart from each pool's own."""

    policy: Policy
    fleet: FleetRules = FleetRules()  # noqa: RUF009
    scheduler_interval: float = 5
    adapters: str = field(default="", repr=False, compare=False)
    """The settings of the scheduler, the provider and the playbook as text, only so that a change can be noticed."""
    currency: str = "credits"
    """The unit of all prices."""

    @cached_property
    def digest(self) -> str:
        """Changes with any setting that could change what a new worker is like, or which one is bought."""
        return hashlib.sha256(f"{self.policy.model_dump_json()}{self.adapters}".encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Mode:
    summary: str
    settings: Mapping[str, object]


_FORECASTING = {"forecast": True, "idle_timeout": 0, "drain_oversized": "special", "fewer_workers": 0.1}

MODES: Mapping[str, Mode] = {
    "speed": Mode(
        "Every job that a new worker would help gets room at once.",
        {"idle_timeout": 30, "warm_share": 0.25, "warm_timeout": 30 * MINUTE},
    ),
    "balanced": Mode(
        "Buys for jobs that would otherwise wait, and keeps a few workers warm.",
        {**_FORECASTING, "patience": 2 * MINUTE, "warm_share": 0.15, "warm_timeout": 4 * MINUTE},
    ),
    "economy": Mode(
        "Lets jobs wait some minutes for a worker that is paid for already.",
        {**_FORECASTING, "patience": 10 * MINUTE, "max_wait": 30 * MINUTE, "warm_share": 0.05, "warm_timeout": MINUTE},
    ),
}


def policy_in_mode(settings: Mapping[str, object], modes: Mapping[str, Mode] = MODES) -> Policy:
    """Returns the policy with the operator's keys on top of the mode's. A null key leaves the choice to the mode."""
    given = {key: value for key, value in settings.items() if value is not None}
    name = str(given.get("mode", Policy().mode)).strip().lower()
    if name not in modes:
        raise ValueError(f"there is no mode {name!r}; choose from {', '.join(modes)}")
    if "idle_timeout" in given:
        # Whoever sets `idle_timeout` expects idle workers to go then, and not to be kept warm.
        given.setdefault("warm_share", 0)
    preset, own = modes[name].settings.get("history", {}), given.get("history")
    if isinstance(preset, dict) and isinstance(own, dict):
        given["history"] = preset | {key: value for key, value in own.items() if value is not None}
    return Policy.model_validate({**modes[name].settings, **given, "mode": name})
