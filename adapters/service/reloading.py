"""The controller's source of settings: it reads the file again on request, and keeps the record of what is in force."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from adapters._shared.errors import UsageError
from adapters.service.prices import require_prices
from adapters.settings.document import Key, dotted
from adapters.settings.in_force import InForce, digest_of
from adapters.settings.model import Settings
from adapters.settings.source import open_settings
from adapters.settings.values import UNSET
from adapters.storage.lock import FolderLock
from adapters.storage.settings_record import Setting, SettingsRecord, remove_record, write_record
from controller.model.cloud import CloudView
from controller.model.errors import CannotWrite, Misconfigured
from controller.model.events import Event
from controller.ports import Log, Reloaded


class SettingsFile:
    def __init__(self, in_force: InForce, log: Log) -> None:
        self._in_force, self._log = in_force, log

    def reload(self, clouds: Mapping[str, CloudView]) -> Reloaded:
        old = self._in_force
        try:
            new = old.reloaded(open_settings(old.document.path))
            require_stated_prices(new.settings, clouds)
        except UsageError as error:
            raise Misconfigured(error.detail, error.remedy) from None
        write_record(new.settings.state_dir, record_of(new))
        self._in_force = new
        for key, detail in set(new.document.differences) - set(old.document.differences):
            self._log(Event.SETTING_DIFFERS, key=key, detail=detail)
        lines = [self._report(key, old, new) for key in old.differences(new) if _is_worth_naming(key, old, new)]
        if keys := new.keys_awaiting_restart:
            self._log(Event.RESTART_NEEDED, keys=list(keys))
            lines.append(f"Not in force until a restart: {', '.join(keys)}.")
        limits = {name: (pool.max_workers, pool.max_cost_per_hour) for name, pool in new.settings.all_pools.items()}
        return Reloaded(new.settings.rules, limits, "\n".join(lines) or "No setting has changed.")

    def _report(self, key: Key, old: InForce, new: InForce) -> str:
        before, after = (each.values.get(key, UNSET) for each in (old, new))
        self._log(Event.SETTING_CHANGED, key=dotted(key), value=after.as_json(key), previous=before.as_json(key))
        return f"{dotted(key)}: {before.as_typed(key)} -> {after.as_typed(key)}"


def _is_worth_naming(key: Key, old: InForce, new: InForce) -> bool:
    """An entry that comes or goes, such as a user's limits, brings keys along that nobody has set."""
    holders = [each for each in (old, new) if key in each.values]
    return len(holders) > 1 or holders[0].source_of(key) != "default"


@contextmanager
def open_settings_file(in_force: InForce, log: Log, lock: FolderLock) -> Iterator[SettingsFile]:
    folder = in_force.settings.state_dir
    # The journal reports a folder that cannot be written, and the controller starts all the same.
    with suppress(CannotWrite):
        write_record(folder, record_of(in_force))
    try:
        yield SettingsFile(in_force, log)
    finally:
        if not lock.lost:
            remove_record(folder)


def record_of(in_force: InForce) -> SettingsRecord:
    path = in_force.document.path
    settings = (
        Setting(dotted(key), value.as_json(key), value.as_typed(key), in_force.source_of(key))
        for key, value in in_force.values.items()
    )
    file = str(path.absolute()) if path else None
    return SettingsRecord(file, digest_of(in_force.document), in_force.keys_awaiting_restart, tuple(settings))


def require_stated_prices(settings: Settings, views: Mapping[str, CloudView]) -> None:
    """A price that a provider has failed to read is no fault of the settings. The plan reports it, and buys others."""
    if not any(view.problems for view in views.values()):
        require_prices(settings.policy, {pool: view.flavors for pool, view in views.items()})
