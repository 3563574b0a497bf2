"""All the settings. Each section is defined beside the code that reads it."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from adapters._shared.adapter import ProviderAdapter
from adapters._shared.paths import SettingsPath
from adapters.denbi.config import presets
from adapters.denbi.settings import LegacySettings
from adapters.settings.kinds import DEFAULT_KINDS, AnyConfigurator, AnyProvider, AnyScheduler, invalid, with_kind
from adapters.settings.pools import Pools, PoolSettings, require_inventory, with_kinds
from adapters.settings.source import DEFAULT_STATE_DIR
from adapters.telemetry.settings import LogSettings, MetricsSettings, NotificationSettings
from controller import policy
from controller.model.pools import DEFAULT_POOL
from controller.model.section import Section
from controller.policy import FleetRules, Mode, Policy, Rules, policy_in_mode

MODES: Mapping[str, Mode] = {**policy.MODES, **presets.MODES}
"""Every mode that `policy.mode` accepts and `modes` lists."""

_OF_THE_DEFAULT_POOL = ("provider", "configurator")


def _apply_mode(section: object) -> object:
    return policy_in_mode(section, MODES) if isinstance(section, dict) else section


class Settings(Section):
    state_dir: SettingsPath = DEFAULT_STATE_DIR
    """The folder of the status file, the journal and the logs."""
    scheduler: AnyScheduler = Field(discriminator="kind")
    """Where jobs wait and run."""
    provider: AnyProvider | None = Field(None, discriminator="kind")
    """Where workers come from."""
    configurator: AnyConfigurator | None = Field(None, discriminator="kind")
    """How workers join the cluster."""
    pools: Pools = Field(default_factory=dict)
    """Several providers by name, in place of `provider` and `configurator`, which alone are the pool `default`."""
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
        filled["scheduler"] = with_kind(filled["scheduler"], DEFAULT_KINDS["scheduler"])
        if not filled["pools"]:
            return with_kinds(filled)
        if stray := next(filter(filled.get, _OF_THE_DEFAULT_POOL), None):
            raise invalid((stray,), "with `pools`, move it into one of them")
        return filled | dict.fromkeys(_OF_THE_DEFAULT_POOL)

    @field_validator("policy")
    @classmethod
    def _apply_scheduler_limit(cls, given: Policy, info: ValidationInfo) -> Policy:
        scheduler, pools = info.data.get("scheduler"), info.data.get("pools", {})
        providers = [info.data.get("provider"), *(pool.provider for pool in pools.values())]
        if not (scheduler and any(provider and provider.launches_workers for provider in providers)):
            return given
        try:
            return given.model_copy(update={"max_workers": scheduler.limit_workers(given.max_workers)})
        except ValueError as error:
            raise invalid(("max_workers",), str(error)) from None

    @model_validator(mode="after")
    def _require_inventory(self) -> Self:
        if self.provider and self.configurator:
            require_inventory(self.provider, self.configurator)
        return self

    @model_validator(mode="after")
    def _require_one_unit(self) -> Self:
        for provider in self.providers:
            if provider.has_own_spot_prices and provider.currency.casefold() != self.currency.casefold():
                cause = f"spot prices are read in {provider.currency}, and nothing converts them to {self.currency}"
                raise invalid(("policy", "currency"), f"{cause}; give all prices and limits in {provider.currency}")
        return self

    @cached_property
    def all_pools(self) -> Mapping[str, PoolSettings]:
        """The pools in their order, however the file gives them."""
        if self.provider and self.configurator:
            return {DEFAULT_POOL: PoolSettings.model_construct(provider=self.provider, configurator=self.configurator)}
        return self.pools

    @property
    def providers(self) -> list[ProviderAdapter]:
        return [pool.provider for pool in self.all_pools.values()]

    @property
    def currency(self) -> str:
        """The unit of all prices. A provider that has a currency says more than one whose prices are in credits."""
        stated = (provider.currency for provider in self.providers if provider.currency != ProviderAdapter.currency)
        return self.policy.currency or next(stated, ProviderAdapter.currency)

    @property
    def cluster_name(self) -> str | None:
        return next(filter(None, (provider.cluster_name() for provider in self.providers)), None)

    @property
    def denbi_folder(self) -> Path | None:
        return next(filter(None, map(self.legacy.find_folder, self.providers)), None)

    @property
    def rules(self) -> Rules:
        of_pools = (each for pool in self.all_pools.values() for each in (pool.provider, pool.configurator))
        adapters = "".join(each.model_dump_json() for each in (self.scheduler, *of_pools))
        return Rules(self.policy, self.fleet, self.scheduler.poll_interval, adapters, self.currency)
