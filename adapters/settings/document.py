"""A YAML file as plain data.

Every scalar stays text until its setting gives it a type. YAML's own guesses would read the cluster id 0123 as 83,
the version 2.10 as 2.1 and the partition `no` as false.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from adapters._shared.errors import Failure, UsageError, as_usage_error
from adapters._shared.files import read_text

MAX_KIB = 256
MAX_DEPTH = 16
MAX_VALUES = 20_000
"""The most values in a file, with every YAML alias expanded."""

Key = tuple[str | int, ...]
Differences = tuple[tuple[str, str], ...]
"""Each key of de.NBI's configuration whose effect differs here, and how."""
_NULLS = {"", "~", "null", "Null", "NULL"}
_USUAL_MISTAKES = (
    "Use plain spaces, never tabs or no-break spaces, and put quotes around text that has one of : # * [ {"
)
_QUOTE_PATTERN = 'YAML takes * for the start of an alias. Put quotes around a pattern, as in "*" or "*-lab".'


@dataclass(frozen=True)
class Document:
    path: Path | None = None
    values: dict[str, Any] = field(default_factory=dict)
    lines: dict[Key, int] = field(default_factory=dict)
    original: "Document | None" = None
    """de.NBI's configuration, if this document was translated from it."""
    differences: Differences = ()

    @property
    def folder(self) -> Path:
        return self.path.absolute().parent if self.path else Path.cwd()


def read_document(path: Path) -> Document:
    try:
        with as_usage_error():
            text = read_text(path, max_kib=MAX_KIB)
    except OSError as error:
        remedy = "Name it with --config or FLEETKEEPER_CONFIG, or write one with `fleetkeeper init`."
        raise UsageError(f"Cannot read the settings file {path}: {error.strerror}.", remedy) from None
    reader = _Reader(path)
    values = reader.read(text)
    if not isinstance(values, dict | None):
        raise UsageError(f"{path} holds no settings.", "Write lines such as `state_dir: /var/lib/fleetkeeper`.")
    return Document(path, values or {}, reader.lines)


def create_document(path: Path, text: str, *, option: str) -> None:
    """Write a new file, and fail if it exists. `option` is the flag with which the user can name another."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise Failure(f"Cannot create {path}: {error.strerror}.", f"Name another file with {option}.") from None


def parse_value(text: str, key: str) -> object:
    """Parse a list or a mapping that was typed on one line."""
    return _Reader(key).read(text)


def dotted(key: Key) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part[:80]}" for part in key).removeprefix(".")


class _Reader:
    def __init__(self, source: Path | str) -> None:
        self.lines: dict[Key, int] = {}
        self._source = source
        self._count = 0

    def read(self, text: str) -> object:
        try:
            self._refuse_deep_nesting(text)
            root = yaml.compose(text, yaml.BaseLoader)
        except yaml.MarkedYAMLError as error:
            cause = ", ".join(filter(None, [error.context, error.problem]))
            remedy = _QUOTE_PATTERN if "alias" in cause else _USUAL_MISTAKES
            raise self._error(error.problem_mark, f"this is not valid YAML ({cause})", remedy) from None
        except (yaml.YAMLError, ValueError, OverflowError):
            remedy = "Save it as plain UTF-8 text."
            raise UsageError(f"{self._source} has a character that YAML forbids.", remedy) from None
        return self._value(root, ()) if root else None

    def _refuse_deep_nesting(self, text: str) -> None:
        depth = 0
        for event in yaml.parse(text, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            self._check_depth(depth, event.start_mark)

    def _check_depth(self, depth: int, mark: Any) -> None:
        if depth > MAX_DEPTH:
            raise self._error(mark, f"this is nested more than {MAX_DEPTH} deep", "No setting needs that.")

    def _value(self, node: yaml.Node, key: Key, depth: int = 0) -> object:
        self._check_depth(depth, node.start_mark)
        self._count += 1
        if self._count > MAX_VALUES:
            raise self._error(node.start_mark, f"the file has more than {MAX_VALUES} values", "Use fewer aliases.")
        if node.tag.removeprefix("tag:yaml.org,2002:") not in ("str", "seq", "map"):
            raise self._error(node.start_mark, f"{dotted(key)} has a YAML tag", "Remove it, or put it in quotes.")
        if isinstance(node, yaml.ScalarNode):
            return None if node.style is None and node.value in _NULLS else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, (*key, index), depth + 1) for index, item in enumerate(node.value)]
        return self._mapping(node, key, depth)

    def _mapping(self, node: yaml.Node, key: Key, depth: int) -> dict[str, object]:
        values: dict[str, object] = {}
        for name_node, value_node in node.value:
            if not isinstance(name_node, yaml.ScalarNode):
                raise self._error(name_node.start_mark, "this key is not a word", "Put it in quotes.")
            name = name_node.value.strip()
            child = (*key, name)
            if name in values:
                raise self._error(
                    name_node.start_mark, f"{dotted(child)} is also set in line {self.lines[child]}", "Keep one."
                )
            self.lines[child] = name_node.start_mark.line + 1
            values[name] = self._value(value_node, child, depth + 1)
        merged = values.get("<<")
        if isinstance(merged, dict):
            del values["<<"]
            return merged | values
        return values

    def _error(self, mark: Any, cause: str, remedy: str) -> UsageError:
        return UsageError(f"{self._source}, line {mark.line + 1}: {cause}.", remedy)
