"""All the settings. Each section is defined beside the code that it steers."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError, ValidationInfo, field_validator, model_validator

from adapters._shared.paths import SettingsPath
from adapters.ansible.settings import AnsibleSettings
from adapters.cli.settings.source import DEFAULT_STATE_DIR
from adapters.dq.settings import DqSettings
from adapters.ec2.settings import Ec2Settings
from adapters.legacy import presets
from adapters.legacy.settings import CONFIG_FILE, SCRIPT_FILE, LegacySettings
from adapters.portal.settings import PortalSettings
from adapters.slurm.settings import SlurmSettings
from adapters.swarm.settings import SwarmSettings
from adapters.telemetry.settings import LogSettings, MetricsSettings, NotificationSettings
from controller import policy
from controller.model.section import Section
from controller.policy import FleetRules, Mode, Policy, Rules, policy_in_mode

MODES: Mapping[str, Mode] = {**policy.MODES, **presets.MODES}
"""Every mode that `policy.mode` accepts and `modes` lists."""

DEFAULT_KINDS = {"scheduler": "slurm", "provider": "portal", "configurator": "ansible"}


class NoProviderSettings(Section):
    kind: Literal["none"] = "none"
    """The machines are fixed: none is launched or deleted."""


class NoConfiguratorSettings(Section):
    kind: Literal["none"] = "none"
    """Workers join the cluster by themselves."""


def _in_its_mode(section: object) -> object:
    return policy_in_mode(section, MODES) if isinstance(section, dict) else section


class Settings(Section):
    state_dir: SettingsPath = DEFAULT_STATE_DIR
    """The folder of the status file, the journal and the logs."""
    scheduler: SlurmSettings | SwarmSettings | DqSettings = Field(discriminator="kind")
    """Where jobs wait and run."""
    provider: PortalSettings | Ec2Settings | NoProviderSettings = Field(discriminator="kind")
    """Where workers come from."""
    configurator: AnsibleSettings | NoConfiguratorSettings = Field(discriminator="kind")
    """How workers join the cluster."""
    fleet: FleetRules
    """How the fleet stops, and when it protects itself."""
    policy: Annotated[Policy, BeforeValidator(_in_its_mode)]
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
    def _with_every_section(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A section may be left out or empty, and so may its `kind`."""
        sections: dict[str, Any] = {name: {} for name in cls.model_fields if name != "state_dir"}
        filled = sections | {name: value for name, value in given.items() if value is not None or name not in sections}
        for name, default in DEFAULT_KINDS.items():
            if isinstance(section := filled[name], dict):
                filled[name] = section | {"kind": str(section.get("kind") or default).strip().lower()}
        return filled

    @field_validator("policy")
    @classmethod
    def _within_new_hosts(cls, given: Policy, info: ValidationInfo) -> Policy:
        """A worker beyond dq's numbers would be paid for, and could never join."""
        scheduler, provider = info.data.get("scheduler"), info.data.get("provider")
        if not isinstance(scheduler, DqSettings) or provider is None or provider.kind == "none":
            return given
        most = len(scheduler.added_hosts)
        if given.max_workers is None:
            return given.model_copy(update={"max_workers": most})
        if given.max_workers > most:
            error = ValueError(f"write at most {most}, or add numbers to scheduler.new_hosts: each worker needs one")
            # A plain ValueError would name only the section.
            raise ValidationError.from_exception_data(
                "Policy", [{"type": "value_error", "loc": ("max_workers",), "input": given, "ctx": {"error": error}}]
            )
        return given

    @property
    def playbook_dir(self) -> Path | None:
        return self.configurator.playbook_dir if self.configurator.kind == "ansible" else None

    @property
    def denbi_folder(self) -> Path | None:
        if self.legacy.folder or self.provider.kind != "portal":
            return self.legacy.folder
        folder = self.provider.password_file.parent
        return folder if any(os.path.lexists(folder / name) for name in (SCRIPT_FILE, CONFIG_FILE)) else None

    @property
    def rules(self) -> Rules:
        provider_interval = getattr(self.provider, "poll_interval", Rules.provider_interval)
        steady_interval = getattr(self.provider, "steady_poll_interval", Rules.steady_provider_interval)
        return Rules(self.policy, self.fleet, self.scheduler.poll_interval, provider_interval, steady_interval)
