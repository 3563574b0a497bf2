"""Tells whether the settings file still says what the running controller has in force."""

from pathlib import Path

from adapters._shared.errors import UsageError
from adapters._shared.output import note
from adapters.settings.document import read_document
from adapters.settings.in_force import digest_of
from adapters.storage.settings_record import running_settings
from controller.model.problems import Problem, Trouble


def difference_from_file(folder: Path) -> Problem | None:
    if not ((record := running_settings(folder)) and record.file):
        return None
    try:
        is_edited = digest_of(read_document(Path(record.file))) != record.digest
    except UsageError as error:
        return _difference(f"The settings in force are no longer those of the file. {error.detail}", error.remedy)
    if is_edited:
        return _difference(f"{record.file} has changed since the controller read it.", "Run `fleetkeeper reload`.")
    if keys := ", ".join(record.needs_restart):
        return _difference(f"{record.file} differs from what is in force in {keys}.", "Restart the controller.")
    return None


def note_if_edited(folder: Path) -> None:
    if problem := difference_from_file(folder):
        note(str(problem))


def _difference(detail: str, remedy: str) -> Problem:
    return Problem(Trouble.SETTINGS_DIFFER, "settings", detail, remedy)
