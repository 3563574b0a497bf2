"""The `legacy` section, and the files that de.NBI's script keeps in its folder."""

import os
from pathlib import Path

from adapters._shared.errors import UsageError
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


class LegacySettings(Section):
    folder: SettingsPath | None = None
    """Where de.NBI's script is kept from running, and its CSV goes on. Unset: beside the password, if it is there."""

    def find_folder(self, provider: Section) -> Path | None:
        """Return the old script's folder: `folder`, or else that of the portal's password if the script is there."""
        if self.folder or not isinstance(provider, PortalSettings):
            return self.folder
        folder = provider.password_file.parent
        return folder if any(os.path.lexists(folder / name) for name in (SCRIPT_FILE, CONFIG_FILE)) else None


def find_settings() -> Path:
    """Find the settings of `autoscaling`: FLEETKEEPER_CONFIG, else what `migrate` wrote, else the old script's."""
    if named := os.environ.get("FLEETKEEPER_CONFIG"):
        return Path(named)
    folder = USUAL_FOLDER.expanduser()
    for name in (MIGRATED_FILE, CONFIG_FILE):
        if os.path.lexists(folder / name):
            return folder / name
    remedy = "Name a file with FLEETKEEPER_CONFIG, or write one with `fleetkeeper init`."
    raise UsageError(f"There is no {folder / CONFIG_FILE}, and none is downloaded.", remedy)
