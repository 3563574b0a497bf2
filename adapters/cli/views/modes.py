"""What `modes` prints."""

import json
from collections.abc import Iterator, Mapping

from rich.text import Text

from adapters.cli.views.records import Record, RecordList
from adapters.cli.views.text import text
from controller.model.units import format_duration
from controller.policy import Mode, Policy

_DURATIONS = {"patience", "max_wait", "idle_timeout", "warm_timeout", "launch_delay"}


def _as_typed(settings: Mapping[str, object], section: str = "") -> Iterator[str]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _as_typed(value, f"{section}{key}.")
        elif key in _DURATIONS and isinstance(value, int | float):
            yield f"{section}{key}={format_duration(value)}"
        else:
            yield f"{section}{key}={value if isinstance(value, str) else json.dumps(value)}"


def of_modes(modes: Mapping[str, Mode]) -> RecordList:
    def described(mode: Record) -> Text:
        settings = ", ".join(_as_typed(mode["settings"]))
        return text(mode["summary"]) + Text("\n") + text(settings, "dim")

    records = [
        {"name": name, "default": name == Policy().mode, "summary": mode.summary, "settings": dict(mode.settings)}
        for name, mode in modes.items()
    ]
    return RecordList(
        records, {"mode": lambda mode: mode["name"] + " (default)" * mode["default"], "what it does": described}
    )
