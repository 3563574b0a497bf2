"""Finds and reads the settings file without validating it. `health` uses it, so it imports nothing slow."""

import os
from pathlib import Path

from adapters._shared.errors import UsageError
from adapters._shared.variables import variable_of
from adapters.settings.document import Document, read_document

USUAL_FILES = (Path("fleetkeeper.yaml"), Path("/etc/fleetkeeper/fleetkeeper.yaml"))
DEFAULT_STATE_DIR = Path("/var/lib/fleetkeeper")


def is_denied(path: Path) -> bool:
    """Whether this user may not read the file, or may not even look whether it is there."""
    try:
        os.close(os.open(path, os.O_PATH))
    except OSError as error:
        return isinstance(error, PermissionError)
    return not os.access(path, os.R_OK, effective_ids=True)


def find_settings_file(file: Path | None) -> Path | None:
    """Return `file`, or else the first of `USUAL_FILES` that exists, or may do so in a folder that is closed to us."""
    # A working folder that is closed to us, as after `sudo -u`, is no sign of a file in it.
    found = (usual for usual in USUAL_FILES if os.path.lexists(usual) or (usual.is_absolute() and is_denied(usual)))
    return file or next(found, None)


def open_settings(file: Path | None) -> Document:
    """Read the file that `find_settings_file` finds. Without any, return an empty document."""
    file = find_settings_file(file)
    document = read_document(file) if file else Document()
    if "scaling" in document.values:
        from adapters.settings.translated import translated

        return translated(document, as_root=os.geteuid() == 0)
    return document


def find_state_dir(file: Path | None) -> Path:
    """Return the folder that the settings name, without validating them.

    A file that cannot be parsed names none. A controller may still run on it in the default folder, or in the one
    that the environment names, as in both deployments.
    """
    try:
        return state_dir_in(open_settings(file))
    except UsageError:
        from adapters.storage.settings_record import settings_taken_from

        if settings_taken_from(find_settings_file(file), folder := state_dir_in(Document())):
            return folder
        raise


def state_dir_in(document: Document) -> Path:
    given = os.environ.get(variable_of("state_dir")) or document.values.get("state_dir") or DEFAULT_STATE_DIR
    try:
        return document.folder / Path(given).expanduser()
    except (TypeError, RuntimeError):
        remedy = f"Write one such as {DEFAULT_STATE_DIR}."
        raise UsageError(f"{document.path}: state_dir is not a path.", remedy) from None
