"""Finds and reads the settings file without validating it. `health` uses it, so it imports nothing slow."""

import os
from pathlib import Path

from adapters._shared.errors import UsageError
from adapters._shared.variables import variable_of
from adapters.settings.document import Document, read_document

USUAL_FILES = (Path("fleetkeeper.yaml"), Path("/etc/fleetkeeper/fleetkeeper.yaml"))
DEFAULT_STATE_DIR = Path("/var/lib/fleetkeeper")


def open_settings(file: Path | None) -> Document:
    """Read `file`, or else the first of `USUAL_FILES` that exists. Without any, return an empty document."""
    file = file or next((usual for usual in USUAL_FILES if os.path.lexists(usual)), None)
    document = read_document(file) if file else Document()
    if "scaling" in document.values:
        from adapters.settings.translated import translated

        return translated(document, as_root=os.geteuid() == 0)
    return document


def state_dir_in(document: Document) -> Path:
    given = os.environ.get(variable_of("state_dir")) or document.values.get("state_dir") or DEFAULT_STATE_DIR
    try:
        return document.folder / Path(given).expanduser()
    except (TypeError, RuntimeError):
        remedy = f"Write one such as {DEFAULT_STATE_DIR}."
        raise UsageError(f"{document.path}: state_dir is not a path.", remedy) from None
