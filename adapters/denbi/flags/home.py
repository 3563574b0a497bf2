"""Finds the settings for `autoscaling`, which has no flag to name them."""

import os
from pathlib import Path

from adapters._shared.errors import UsageError
from adapters.denbi.settings import CONFIG_FILE, MIGRATED_FILE, USUAL_FOLDER


def find_settings() -> Path:
    """Return FLEETKEEPER_CONFIG, or else the file that `migrate` wrote, or else the old script's configuration."""
    if named := os.environ.get("FLEETKEEPER_CONFIG"):
        return Path(named)
    folder = USUAL_FOLDER.expanduser()
    for name in (MIGRATED_FILE, CONFIG_FILE):
        if os.path.lexists(folder / name):
            return folder / name
    raise UsageError(
        f"There is no {folder / CONFIG_FILE}, and none is downloaded.",
        "Name a file with FLEETKEEPER_CONFIG, or write one with `fleetkeeper init`.",
    )
