"""The settings as one flat list, each with its value in words and with where that comes from."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, get_args

from pydantic import BaseModel, JsonValue, Secret
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from adapters._shared.variables import variable_of
from adapters.settings.document import Document, Key, dotted
from adapters.settings.model import MODES, Settings
from controller.model.units import Duration, format_duration, parse_duration

HIDDEN = "(hidden)"
_READS_DURATIONS = get_args(Duration)[1]
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/@\s]+(?=@)")


class Value(NamedTuple):
    value: object
    is_duration: bool = False

    def as_json(self, key: Key) -> JsonValue:
        """Without secrets: a webhook, the login in an address, and the arguments of any command."""
        value = self.value
        if isinstance(value, Secret):
            return HIDDEN
        if str(key[-1]).endswith(("command", "_prefix")) and isinstance(value, tuple) and value[1:]:
            value = value[0], HIDDEN
        plain: JsonValue = to_jsonable_python(value, fallback=str)
        return _LOGIN_IN_URL.sub(HIDDEN, plain) if isinstance(plain, str) else plain

    def as_typed(self, key: Key) -> str:
        shown = self.as_json(key)
        if isinstance(shown, float | int) and not isinstance(shown, bool):
            return _exact_duration(shown) if self.is_duration else f"{shown:.15g}"
        return shown if shown and isinstance(shown, str) else json.dumps(shown, ensure_ascii=False)


UNSET = Value(None)


def _exact_duration(seconds: float) -> str:
    words = format_duration(seconds)
    return words if parse_duration(words) == seconds else f"{seconds:.15g}s"


def values_of(settings: Settings) -> dict[Key, Value]:
    return dict(_values(settings, (), is_duration=False))


def _values(value: object, key: Key, *, is_duration: bool) -> Iterator[tuple[Key, Value]]:
    if isinstance(value, BaseModel):
        for name, field in type(value).model_fields.items():
            yield from _values(getattr(value, name), (*key, name), is_duration=holds_a_duration(field))
    elif isinstance(value, Mapping) and any(isinstance(each, BaseModel) for each in value.values()):
        # The first entry that matches counts, so their order is a value too.
        yield key, Value(tuple(value))
        for name, each in value.items():
            yield from _values(each, (*key, name), is_duration=False)
    else:
        yield key, Value(value, is_duration)


def holds_a_duration(field: FieldInfo) -> bool:
    return _READS_DURATIONS in [*field.metadata, *_parts_of(field.annotation)]


def _parts_of(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from _parts_of(argument)


def source_of(key: Key, document: Document, given: Mapping[str, Any], mode: str) -> str:
    """Return the variable, the file's line, the mode or `default`. `given` is the file with the variables on top."""
    if _has(given, key):
        # A variable may hold a whole section, and those of the configurator also count in each pool.
        keys = [key[:length] for length in range(len(key), 0, -1)]
        keys += [key[2:]] if key[0] == "pools" and key[2:] and not _has(document.values, key) else []
        if variable := next((name for each in keys if os.environ.get(name := variable_of(dotted(each)))), None):
            return variable
        return f"line {document.lines[key]}" if key in document.lines else "file"
    return f"mode {mode}" if _has({"policy": MODES[mode].settings}, key) else "default"


def _has(values: Any, key: Key) -> bool:
    return values is not None and (not key or (isinstance(values, Mapping) and _has(values.get(key[0]), key[1:])))
