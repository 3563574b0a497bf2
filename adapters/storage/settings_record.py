"""The settings that the running controller has in force, as it tells them to `settings` and `status`."""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import JsonValue, TypeAdapter

from adapters.storage.folder import JOURNAL_FILE, draft_of, writing
from adapters.storage.heartbeat import read_heartbeat

SETTINGS_FILE = "settings.json"


@dataclass(frozen=True)
class Setting:
    key: str
    value: JsonValue
    text: str
    """The value as an operator would type it."""
    source: str


@dataclass(frozen=True)
class SettingsRecord:
    file: str | None
    digest: str
    """Of the file's values when the controller last took them. Comments and layout play no part."""
    needs_restart: tuple[str, ...]
    """The keys in which the file differed then from what is in force."""
    settings: tuple[Setting, ...]

    def text_of(self, key: str) -> str:
        return next(each.text for each in self.settings if each.key == key)


_JSON = TypeAdapter(SettingsRecord)


def write_record(folder: Path, record: SettingsRecord) -> None:
    """The record names users and paths, so only those who may read the journal may read it."""
    path = folder / SETTINGS_FILE
    with writing(path), draft_of(path, _JSON.dump_json(record), like=(folder / JOURNAL_FILE).stat()) as draft:
        draft.replace(path)


def remove_record(folder: Path) -> None:
    with suppress(OSError):
        (folder / SETTINGS_FILE).unlink()


def controller_runs(folder: Path) -> bool:
    heartbeat = read_heartbeat(folder)
    return heartbeat is not None and heartbeat.alive(time.time())


def running_settings(folder: Path) -> SettingsRecord | None:
    """A controller that was killed leaves its record behind, and one of an earlier release keeps none."""
    try:
        record = _JSON.validate_json((folder / SETTINGS_FILE).read_bytes())
    except (OSError, ValueError):
        return None
    return record if controller_runs(folder) else None


def settings_taken_from(file: Path | None, folder: Path) -> SettingsRecord | None:
    """A mistake in `file` may lead to the folder of another controller, so the record must name this file."""
    record = running_settings(folder)
    return record if record and file and record.file == str(file.absolute()) else None
