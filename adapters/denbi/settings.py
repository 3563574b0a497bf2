"""The `legacy` section, and the names of the files that de.NBI's script keeps in its folder."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from adapters._shared.paths import SettingsPath
from adapters.portal.settings import PortalSettings
from controller.model.section import Section

USUAL_FOLDER = Path("~/autoscaling")
SCRIPT_FILE = "autoscaling.py"
CONFIG_FILE = "autoscaling_config.yaml"
PASSWORD_FILE = "cluster_pw.json"
DATABASE_FILE = "autoscaling_database.json"
CSV_FILE = "autoscaling.csv"
PID_FILE = "autoscaling.pid"
LOG_FILES = ("autoscaling.log", "autoscaling_csv.log")
MIGRATED_FILE = "fleetkeeper.yaml"
UNIT = "autoscaling.service"


class Difference(NamedTuple):
    """A key of the old script's configuration that has no effect here, or a different one."""

    key: str
    detail: str


class LegacySettings(Section):
    folder: SettingsPath | None = None
    """Where de.NBI's script is kept from running, and its CSV goes on. Unset: beside the password, if it is there."""

    _differences: tuple[Difference, ...] = ()

    def model_post_init(self, context: Any, /) -> None:
        self._differences = (context or {}).get("differences", ())

    def find_folder(self, provider: Section) -> Path | None:
        """Return the old script's folder: `folder`, or else that of the portal's password if the script is there."""
        if self.folder or not isinstance(provider, PortalSettings):
            return self.folder
        folder = provider.password_file.parent
        return folder if any(os.path.lexists(folder / name) for name in (SCRIPT_FILE, CONFIG_FILE)) else None

    @property
    def differences(self) -> tuple[Difference, ...]:
        """The keys whose effect differs. Empty unless the settings came from the old script's configuration."""
        return self._differences
