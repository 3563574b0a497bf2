"""The `legacy` section, and the names of the files that de.NBI's script keeps in its folder."""

from pathlib import Path
from typing import Any, NamedTuple

from adapters._shared.paths import SettingsPath
from controller.model.section import Section

USUAL_FOLDER = Path("~/autoscaling")
SCRIPT_FILE = "autoscaling.py"
CONFIG_FILE = "autoscaling_config.yaml"
PASSWORD_FILE = "cluster_pw.json"
DATABASE_FILE = "autoscaling_database.json"
CSV_FILE = "autoscaling.csv"
PID_FILE = "autoscaling.pid"
LOG_FILES = ("autoscaling.log", "autoscaling_csv.log")


class Difference(NamedTuple):
    """A key of their configuration that has no effect, or another one than it had."""

    key: str
    detail: str


class LegacySettings(Section):
    folder: SettingsPath | None = None
    """Where de.NBI's script is kept from running, and its CSV goes on. Unset: beside the password, if it is there."""

    _differences: tuple[Difference, ...] = ()

    def model_post_init(self, context: Any, /) -> None:
        self._differences = (context or {}).get("differences", ())

    @property
    def differences(self) -> tuple[Difference, ...]:
        """Empty unless the settings were read from their configuration."""
        return self._differences
