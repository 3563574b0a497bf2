"""The keys of `autoscaling_config.yaml`, with the defaults that are built into de.NBI's script."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt

from controller.model.section import AnyCase, Section
from controller.model.units import Duration
from controller.policy import Share


def _merged(value: object) -> object:
    """Merge a list of one-line mappings, as in the script's sample file. Refuse a flavor that has two limits."""
    if not (isinstance(value, list) and all(isinstance(item, dict) for item in value)):
        return value
    pairs = [pair for item in value for pair in item.items()]
    if len(dict(pairs)) < len(pairs):
        raise ValueError("name each flavor once")
    return dict(pairs)


_Seconds = Annotated[float, Field(ge=0, le=1_000_000)]
_Threshold = Annotated[float, Field(ge=0, le=100)]


class GlobalKeys(Section):
    portal_scaling_link: str | None = None
    portal_webapp_link: str | None = None
    scaling_script_url: str | None = None
    scheduler: Literal["slurm"] = "slurm"
    active_mode: str = "basic"
    automatic_update: bool = True
    database_reset: bool = False
    pattern_id: Annotated[str, AnyCase] = ""
    history_recall: Annotated[float, Field(ge=0, le=3650)] = 7
    ignore_workers: tuple[str, ...] = ()
    pending_jobs_percent: NonNegativeFloat = 1
    resource_sorting: bool = True
    time_range_max: _Seconds = 1000
    time_range_min: _Seconds = 1


class ModeKeys(Section):
    info: str = ""
    service_frequency: Duration = 60
    scale_delay: Duration = 60
    scale_force: NonNegativeFloat = 0.6
    worker_weight: float = 0
    worker_cool_down: Duration = 60
    limit_memory: Annotated[float, Field(ge=0, le=1_000_000)] = 0
    limit_workers: NonNegativeInt = 0
    limit_worker_starts: Annotated[int, Field(ge=0, le=1_000_000)] = 10
    limit_flavor_usage: Annotated[Mapping[str, NonNegativeInt], BeforeValidator(_merged)] = {}
    allowed_flavor_names: tuple[str, ...] = ()
    flavor_default: str = ""
    flavor_ephemeral: bool = True
    flavor_gpu: Annotated[int, Field(ge=-1, le=1)] = 1
    flavor_restriction: float = 0
    flavor_depth: int = 0
    large_flavors: bool = False
    large_flavors_except_hmf: bool = True
    auto_activate_large_flavors: NonNegativeInt = 10
    drain_large_nodes: bool = False
    drain_only_hmf: bool = False
    drain_delay: float = 0
    forecast_by_job_history: bool = False
    forecast_by_flavor_history: bool = False
    job_time_threshold: _Threshold = 0.5
    flavor_time_threshold: Mapping[str, _Threshold] = {}
    forecast_active_worker: float = 0
    forecast_occupied_worker: bool = False
    smoothing_coefficient: Share = 0
    job_match_value: Share = 0.95
    job_name_remove_num_brackets: bool = True
    job_name_remove_numbers: bool = True
    job_name_remove_pattern: re.Pattern[str] = re.compile("")
    job_name_remove_text_within_parentheses: bool = True
    scheduler_settings: str | None = None


class Keys(GlobalKeys, ModeKeys):
    """The global keys, with those of the active mode."""

    @property
    def is_v2(self) -> bool:
        return "scaling_script_url" in self.model_fields_set

    @property
    def forecasts(self) -> bool:
        return self.forecast_by_job_history or self.forecast_by_flavor_history
