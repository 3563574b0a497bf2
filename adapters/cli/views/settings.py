"""What `settings` prints."""

from adapters._shared.output import say, show, show_json
from adapters.cli.views.text import table, text
from adapters.storage.settings_record import SettingsRecord


def show_settings(record: SettingsRecord, *, in_force: bool, as_json: bool) -> None:
    if as_json:
        settings = [{"key": each.key, "value": each.value, "source": each.source} for each in record.settings]
        show_json(
            {"file": record.file, "in_force": in_force, "needs_restart": record.needs_restart, "settings": settings}
        )
        return
    rows = (
        [text(cell, "dim" if each.source == "default" else "") for cell in (each.key, each.text, each.source)]
        for each in record.settings
    )
    show(table(["key", "value", "from"], rows))
    if record.file:
        say(f"The lines are those of {record.file}.")
