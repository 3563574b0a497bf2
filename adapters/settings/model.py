"""All the settings. Each section is defined beside the code that reads it."""

import operator
import pkgutil
from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator, Field, ValidationError, ValidationInfo, field_validator, model_validator

from adapters._shared.adapter import Adapter, ConfiguratorAdapter, ProviderAdapter, SchedulerAdapter
from adapters._shared.paths import SettingsPath
from adapters.denbi.config import presets
from adapters.denbi.settings import LegacySettings
from adapters.registry import KINDS
from adapters.settings.source import DEFAULT_STATE_DIR
from adapters.telemetry.settings import LogSettings, MetricsSettings, NotificationSettings
from controller import policy
from controller.model.section import Section
from controller.policy import FleetRules, Mode, Policy, Rules, policy_in_mode

MODES: Mapping[str, Mode] = {**policy.MODES, **presets.MODES}
"""Every mode that `policy.mode` accepts and `modes` lists."""

ADAPTERS: Mapping[str, Mapping[str, type[Adapter]]] = {
    section: {kind: pkgutil.resolve_name(name) for kind, name in kinds.items()} for section, kinds in KINDS.items()
}
DEFAULT_KINDS = {section: next(iter(kinds)) for section, kinds in KINDS.items()}

# pydantic needs the union of a section's kinds, which mypy cannot compute. Their base class is all that callers use.
if TYPE_CHECKING:
    AnyScheduler = SchedulerAdapter
    AnyProvider = ProviderAdapter
    AnyConfigurator = ConfiguratorAdapter
else:
    AnyScheduler, AnyProvider, AnyConfigurator = (reduce(operator.or_, kinds.values()) for kinds in ADAPTERS.values())


def _apply_mode(section: object) -> object:
    return policy_in_mode(section, MODES) if isinstance(section, dict) else section


def _lacks_inventory(provider: object) -> bool:
    adapter = ADAPTERS["provider"].get(provider["kind"]) if isinstance(provider, dict) else None
    return not (getattr(adapter, "has_inventory", True) and getattr(adapter, "expects_playbook", True))


class Settings(Section):
    state_dir: SettingsPath = DEFAULT_STATE_DIR
    """The folder of the status file, the journal and the logs."""
    scheduler: AnyScheduler = Field(discriminator="kind")
    """Where jobs wait and run."""
    provider: AnyProvider = Field(discriminator="kind")
    """Where workers come from."""
    configurator: AnyConfigurator = Field(discriminator="kind")
    """How workers join the cluster."""
    fleet: FleetRules
    """How the fleet stops, and when it protects itself."""
    policy: Annotated[Policy, BeforeValidator(_apply_mode)]
    """What is launched and removed, and within which limits."""
    logs: LogSettings
    """What is logged, and where."""
    metrics: MetricsSettings
    """For Prometheus and for `report`."""
    notifications: NotificationSettings
    """Who is told of what needs a person."""
    legacy: LegacySettings
    """For a cluster that ran de.NBI's script, and may again."""

    @model_validator(mode="before")
    @classmethod
    def _fill_in_sections(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Add the sections that are missing or empty, and the default `kind` where none is given."""
        sections: dict[str, Any] = {name: {} for name in cls.model_fields if name != "state_dir"}
        filled = sections | {name: value for name, value in given.items() if value is not None or name not in sections}
        for name, default in DEFAULT_KINDS.items():
            if isinstance(section := filled[name], dict):
                default = "none" if name == "configurator" and _lacks_inventory(filled["provider"]) else default
                filled[name] = section | {"kind": str(section.get("kind") or default).strip().lower()}
        return filled

    @field_validator("configurator")
    @classmethod
    def _require_inventory(cls, given: ConfiguratorAdapter, info: ValidationInfo) -> ConfiguratorAdapter:
        provider = info.data.get("provider")
        if given.kind != "none" and provider and not provider.has_inventory:
            error = ValueError(f"write none: the provider {provider.kind} has no inventory to give a playbook")
            # pydantic puts the kind before the key in the other errors of this section, and `errors.py` expects that.
            raise _invalid((given.kind, "kind"), error)
        return given

    @field_validator("policy")
    @classmethod
    def _apply_scheduler_limit(cls, given: Policy, info: ValidationInfo) -> Policy:
        scheduler, provider = info.data.get("scheduler"), info.data.get("provider")
        if not (scheduler and provider and provider.launches_workers):
            return given
        try:
            return given.model_copy(update={"max_workers": scheduler.limit_workers(given.max_workers)})
        except ValueError as error:
            raise _invalid(("max_workers",), error) from None

    @property
    def playbook_dir(self) -> Path | None:
        return self.configurator.playbook_dir

    @property
    def denbi_folder(self) -> Path | None:
        return self.legacy.find_folder(self.provider)

    @property
    def rules(self) -> Rules:
        adapters = "".join(each.model_dump_json() for each in (self.scheduler, self.provider, self.configurator))
        return Rules(self.policy, self.fleet, self.scheduler.poll_interval, adapters)


def _invalid(key: tuple[str, ...], error: ValueError) -> ValidationError:
    """Attribute an error to a key within the section. A plain `ValueError` would name only the section."""
    return ValidationError.from_exception_data(
        "Settings", [{"type": "value_error", "loc": key, "input": None, "ctx": {"error": error}}]
    )
