"""The names that users' programs rely on, and `names.txt`, which holds each from its release on.

python -m tests.interface.record
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args

from adapters._shared.findings import Grade
from adapters.cli.views.demand import COLUMNS
from adapters.denbi.flags.table import FLAGS
from adapters.settings.model import MODES
from adapters.storage.pool_status import PoolCondition
from adapters.telemetry.metrics import Metric
from controller.model.actions import Action
from controller.model.cluster import Hold
from controller.model.events import Event
from controller.model.phase import Phase
from controller.model.problems import Trouble
from controller.model.reasons import JobReason, NodeReason
from controller.model.requests import RequestKind
from controller.model.status import FleetStatus
from tests.interface.outputs import json_keys
from tests.interface.surface import arguments_of, choices_of, commands, groups, options_of

COMMAND = "python -m tests.interface.record"
RECORD = Path(__file__).with_name("names.txt")

_CODES = {
    "mode": MODES,
    "column": COLUMNS,
    "fleet-status": FleetStatus,
    "worker-state": [*Phase, "planned"],
    "job-state": ["running", "waiting", *Hold],
    "job-reason": [*JobReason, "running"],
    "node-reason": NodeReason,
    "trouble": Trouble,
    "pool-condition": PoolCondition,
    "request": RequestKind,
    "action": [action.kind for action in get_args(Action)],
    "grade": Grade,
}


def _command_lines() -> Iterator[str]:
    for words, command in commands():
        yield f"command {words}"
        yield from (f"argument {words} {place}" for place, _ in enumerate(arguments_of(command), start=1))
        for option in options_of(command):
            yield from (f"flag {words} {name}" for name in (*option.opts, *option.secondary_opts))
            if option.envvar:
                yield f"variable {option.envvar}"
    yield "command autoscaling"
    yield from (f"flag autoscaling -{name}" for flag in FLAGS for name in flag.names)


def _settings() -> Iterator[str]:
    for group in groups():
        for name, field in group.fields.items():
            setting = f"setting {group.key(name)}" + (f" ({group.kind})" if group.kind else "")
            yield setting
            yield from (f"{setting} = {choice}" for choice in choices_of(field) if name != "kind")


def _telemetry() -> Iterator[str]:
    for event in Event:
        yield f"event {event}"
        yield from (f"event {event} .{field}" for field in event.fields)
    for metric in Metric:
        yield f"metric {metric} ({metric.kind})"
        yield from (f"metric {metric} {{{label}}}" for label in metric.labels)


def present_names() -> list[str]:
    codes = (f"{kind} {code}" for kind, codes in _CODES.items() for code in codes)
    keys = (f"json {key}" for key in json_keys())
    return list(dict.fromkeys([*_command_lines(), *_settings(), *codes, *keys, *_telemetry()]))


def recorded_names(record: Path = RECORD) -> list[str]:
    return [line for line in record.read_text().splitlines() if line and not line.startswith("#")]


def add(names: Sequence[str], record: Path = RECORD) -> int:
    """Gives how many were new."""
    recorded = set(recorded_names(record))
    new = [name for name in names if name not in recorded]
    with record.open("a") as file:
        file.writelines(f"{name}\n" for name in new)
    return len(new)


if __name__ == "__main__":
    print(f"Added {add(present_names())} to the names in {RECORD}.")
