"""Finds the settings of a user who has never had to name them."""

import os
from pathlib import Path

from adapters._shared.errors import UsageError
from adapters.denbi.settings import CONFIG_FILE, MIGRATED_FILE, USUAL_FOLDER


def find_settings() -> Path:
    """What `migrate` wrote comes before the file that it was written from."""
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
