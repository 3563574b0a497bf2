"""Writes docs/reference/ from the code.

python -m tests.interface.reference [--check]
"""

import argparse
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import HttpUrl
from pydantic.fields import FieldInfo

from adapters.cli.main import COMMANDS
from adapters.denbi.flags.table import FLAGS
from adapters.settings.kinds import DEFAULT_KINDS
from adapters.storage.pool_status import PoolCondition
from adapters.telemetry.metrics import Metric
from controller.model.actions import Action
from controller.model.events import Event
from controller.model.problems import Problem, Trouble
from controller.model.reasons import JobReason, NodeReason
from controller.model.units import Duration, format_duration
from controller.policy import MODES, Policy, policy_in_mode
from tests.interface.surface import (
    ROOT,
    Group,
    arguments_of,
    choices_of,
    commands,
    groups,
    options_of,
    parts_of,
    sections_in,
)

COMMAND = "python -m tests.interface.reference"

_READS_DURATIONS = get_args(Duration)[1]
_TYPES = {bool: "`true`, `false`", int: "integer", float: "number", Path: "path", HttpUrl: "URL"}
_SET_BY_MODES = [name for name in Policy.model_fields if any(name in mode.settings for mode in MODES.values())]


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"

    return "\n".join([line(headings), "|---" * len(headings) + "|", *map(line, rows)])


def code(*names: str) -> str:
    return ", ".join(f"`{name}`" for name in names)


def is_duration(field: FieldInfo) -> bool:
    return _READS_DURATIONS in [*field.metadata, *parts_of(field.annotation)]


def as_typed(value: object, field: FieldInfo) -> str:
    """A value as an operator would write it in the settings file."""
    match value:
        case None:
            return "null"
        case bool():
            return str(value).lower()
        case int() | float():
            return format_duration(value) if is_duration(field) else f"{value:g}"
        case tuple():
            return f"[{', '.join(as_typed(item, field) for item in value)}]"
        case Mapping():
            return f"{{{', '.join(f'{key}: {as_typed(item, field)}' for key, item in value.items())}}}"
    text = str(value)
    return f'"{text}"' if not text or set(text) & set(":#*[{") else text


def _type_of(field: FieldInfo) -> str:
    if sections_in(field):
        return "section"
    if is_duration(field):
        return "duration"
    if get_origin(field.annotation) is Mapping:
        return "mapping"
    single = code(*choices_of(field)) or next(
        (name for kind, name in _TYPES.items() if kind in parts_of(field.annotation)), "text"
    )
    if tuple in map(get_origin, parts_of(field.annotation)):
        return f"list of {single}"
    return single + "".join(f" up to {limit.le}" for limit in field.metadata if hasattr(limit, "le"))


def _default_of(group: Group, name: str, field: FieldInfo) -> str:
    if group.path == "policy" and name in _SET_BY_MODES:
        return "[by mode](#modes)"
    if sections_in(field):
        return "as there"
    if field.is_required():
        return "required"
    return code(as_typed(field.get_default(call_default_factory=True), field))


def _section(group: Group) -> Iterator[str]:
    meaning = [group.meaning]
    if "kind" in group.fields:
        is_default = DEFAULT_KINDS[group.path] == group.kind
        meaning = [group.fields["kind"].description or group.meaning, "This kind is the default." * is_default]
    if group.path:
        yield f"## {code(group.path)}" + (f" with `kind: {group.kind}`" if group.kind else "")
        yield " ".join(filter(None, meaning))
    rows = [
        (code(name), _type_of(field), _default_of(group, name, field), field.description or "")
        for name, field in group.fields.items()
        if name != "kind" and (not sections_in(field) or (group.path and name in DEFAULT_KINDS))
    ]
    if rows:
        yield table(("Key", "Type", "Default", "Meaning"), rows)


def settings_page() -> Iterator[str]:
    yield "# Settings"
    yield (
        "- A variable such as `FLEETKEEPER_POLICY__MAX_WORKERS` overrides the file. A list in a variable is JSON.\n"
        "- A duration is seconds, or text such as `90s`, `10m`, `1h30m` or `7d`.\n"
        "- A path is relative to the settings file, and may begin with `~`.\n"
        "- `null` is unset. Under `policy`, it leaves the choice to the mode.\n"
        "- An unknown key is an error.\n"
        "- In a heading, `[]` stands for each entry of a list, and `*` for each name in a mapping."
    )
    for group in groups():
        yield from _section(group)
    yield "## Modes"
    yield "A key under `policy` overrides its mode. `fleetkeeper modes` also lists de.NBI's modes, with what they set."
    yield "\n".join(f"- {code(name)}: {mode.summary}" for name, mode in MODES.items())
    policies = [policy_in_mode({"mode": mode}) for mode in MODES]
    rows = [
        (code(name), *(code(as_typed(getattr(policy, name), Policy.model_fields[name])) for policy in policies))
        for name in _SET_BY_MODES
    ]
    yield table(("Key", *map(code, MODES)), rows)


def _placeholder(parameter: Any) -> str:
    return parameter.metavar or parameter.name.upper()


def _option_row(option: Any) -> tuple[str, str]:
    value = "" if option.is_flag else f" {_placeholder(option)}"
    default = f" Default: {code(option.opts[0] if option.is_flag else option.default)}." if option.default else ""
    variable = f" Also {code(option.envvar)}." if option.envvar else ""
    return code(*(name + value for name in (*option.opts, *option.secondary_opts))), option.help + default + variable


def _command(words: str, command: Any) -> Iterator[str]:
    arguments = arguments_of(command)
    usage = [_placeholder(each) if each.required else f"[{_placeholder(each)}]" for each in arguments]
    yield " ".join(["###", *words.split()[1:], *usage])
    yield command.help
    rows = [(code(_placeholder(each)), each.help) for each in arguments]
    if rows := rows + [_option_row(each) for each in options_of(command) if each.name != "config"]:
        yield table(("Argument", "Meaning"), rows)


def commands_page() -> Iterator[str]:
    (_, program), *others = commands()
    yield "# Commands"
    yield (
        "Results go to standard output, and logs to standard error. The exit status is 0 for done, 1 for failed, and\n"
        "2 for wrong usage or settings. Every command of `fleetkeeper` takes `-h` or `--help`, and one that reads\n"
        "settings also takes `--config` after its name."
    )
    yield table(("Before the command", "Meaning"), map(_option_row, options_of(program)))
    for heading in COMMANDS:
        yield f"## {heading}"
        for words, command in others:
            if program.commands[words.split()[1]].rich_help_panel == heading:
                yield from _command(words, command)
    yield "## autoscaling"
    yield "`autoscaling` takes the flags of de.NBI's script, one in each call, with one dash or two."
    yield table(("Flag", "Meaning"), ((code(flag.usage), flag.help) for flag in FLAGS))


def reasons_page() -> Iterator[str]:
    yield "# Reasons and troubles"
    yield "Every waiting job and every node has one `reason`. The `detail` beside it is a sentence for people."
    yield "## Why a job waits"
    yield table(("Reason", "Meaning"), ((code(reason), reason.meaning) for reason in JobReason))
    yield "For a job that has started, `fleetkeeper why` gives the reason `running`."
    yield "## Why a node stays or goes"
    yield table(("Reason", "Meaning"), ((code(reason), reason.meaning) for reason in NodeReason))
    yield "## Troubles"
    yield "Every problem has one `trouble`. [Troubleshooting](../troubleshooting.md) says what to do."
    rows = ((code(each), "yes" if Problem(each, "", "").needs_a_person else "no", each.meaning) for each in Trouble)
    yield table(("Trouble", "Needs a person", "Meaning"), rows)
    yield "## A pool's condition"
    yield "`status` and `plan` give each pool the first `condition` that holds."
    yield table(("Condition", "Meaning"), ((code(each), each.meaning) for each in PoolCondition))


def events_page() -> Iterator[str]:
    yield "# Log events"
    yield "Besides its fields, each has `timestamp`, `level` and `event`. [Logs](../logs.md) says where they go."
    yield "`pool` is null where an action or a problem is not one pool's. `flavor` is the bare name."
    rows = ((code(event), event.level, code(*event.fields), event.meaning) for event in Event)
    yield table(("Event", "Level", "Fields", "Meaning"), rows)
    yield f"An action's `kind` is one of {code(*(action.kind for action in get_args(Action)))}."


def metrics_page() -> Iterator[str]:
    yield "# Metrics"
    yield "[Logs](../logs.md#metrics) says how to serve them."
    rows = ((code(metric), metric.kind, code(*metric.labels), metric.meaning) for metric in Metric)
    yield table(("Metric", "Type", "Labels", "Meaning"), rows)


def stale_pages(folder: Path) -> dict[Path, str]:
    """Each with the text that it should have."""
    pages = {
        "settings": settings_page,
        "commands": commands_page,
        "reasons": reasons_page,
        "events": events_page,
        "metrics": metrics_page,
    }
    notice = f"<!-- Written from the code by `{COMMAND}`. -->"
    texts = {folder / f"{name}.md": "\n\n".join([notice, *filter(None, page())]) + "\n" for name, page in pages.items()}
    return {path: text for path, text in texts.items() if not path.exists() or path.read_text() != text}


def main(arguments: Sequence[str], folder: Path = ROOT / "docs/reference") -> int:
    parser = argparse.ArgumentParser(prog=COMMAND, description="Write docs/reference/ from the code.")
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a page is stale")
    check, stale = parser.parse_args(arguments).check, stale_pages(folder)
    for path, text in stale.items():
        if check:
            print(f"{path} is stale. Run `{COMMAND}`.", file=sys.stderr)
        else:
            path.write_text(text)
            print(f"Wrote {path}.")
    return int(check and bool(stale))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
