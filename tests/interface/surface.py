"""The settings and the commands, read from the code that defines them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from adapters.cli.main import app
from adapters.registry import KINDS
from adapters.settings.model import Settings
from controller.model.section import Section

ROOT = Path(__file__).parents[2]


def parts_of(annotation: Any) -> Iterator[Any]:
    """A type, and all that it is made of."""
    yield annotation
    for argument in get_args(annotation):
        yield from parts_of(argument)


def choices_of(field: FieldInfo) -> list[str]:
    return [choice for part in parts_of(field.annotation) if get_origin(part) is Literal for choice in get_args(part)]


def sections_in(field: FieldInfo) -> list[type[Section]]:
    return [part for part in parts_of(field.annotation) if type(part) is type(Section) and issubclass(part, Section)]


@dataclass(frozen=True)
class Group:
    """A section of the settings. One that has several kinds gives a group for each."""

    path: str
    kind: str
    meaning: str
    fields: Mapping[str, FieldInfo]

    def key(self, name: str) -> str:
        return f"{self.path}.{name}".lstrip(".")


def groups(section: type[Section] = Settings, path: str = "", kind: str = "", meaning: str = "") -> Iterator[Group]:
    fields = section.model_fields
    group = Group(path, fields["kind"].default if "kind" in fields else kind, meaning, fields)
    yield group
    # A pool's provider and configurator are the same sections as those at the top.
    for name, field in (each for each in fields.items() if not (path and each[0] in KINDS)):
        each = {tuple: "[]", Mapping: ".*"}.get(get_origin(field.annotation), "")
        for inner in sections_in(field):
            yield from groups(inner, group.key(name) + each, group.kind, field.description or "")


def commands(command: Any = None, words: str = "fleetkeeper") -> Iterator[tuple[str, Any]]:
    """Each with the words that call it. The first is the program itself."""
    command = command or typer.main.get_command(app)
    yield words, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{words} {name}")


def arguments_of(command: Any) -> list[Any]:
    return [each for each in command.params if each.param_type_name == "argument" and not each.hidden]


def options_of(command: Any) -> list[Any]:
    return [each for each in command.params if each.param_type_name == "option"]
