"""Where the settings are. `health` stops here, before anything that is slow to import."""

import os
from pathlib import Path

from adapters._shared.errors import UsageError
from adapters._shared.variables import variable_of
from adapters.settings.document import Document, read_document

USUAL_FILES = (Path("fleetkeeper.yaml"), Path("/etc/fleetkeeper/fleetkeeper.yaml"))
DEFAULT_STATE_DIR = Path("/var/lib/fleetkeeper")


def open_settings(file: Path | None) -> Document:
    """With no file anywhere, the variables are all there is."""
    file = file or next((usual for usual in USUAL_FILES if os.path.lexists(usual)), None)
    document = read_document(file) if file else Document()
    if "scaling" in document.values:
        from adapters.settings.translated import translated

        return translated(document, user=os.geteuid())
    return document


def state_dir_in(document: Document) -> Path:
    given = os.environ.get(variable_of("state_dir")) or document.values.get("state_dir") or DEFAULT_STATE_DIR
    try:
        return document.folder / Path(given).expanduser()
    except (TypeError, RuntimeError):
        raise UsageError(
            f"{document.path}: state_dir is not a path.", f"Write one such as {DEFAULT_STATE_DIR}."
        ) from None
