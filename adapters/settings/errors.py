"""Turns pydantic's validation errors into a message that names the file's line, the key and the remedy."""

import os
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, get_args, get_origin

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from adapters._shared.errors import UsageError
from adapters._shared.variables import variable_of
from adapters.settings.document import Document, Key, dotted
from adapters.settings.kinds import DEFAULT_KINDS
from adapters.settings.model import Settings

_ANY_NAME = "*"
_SECTION = "Write its keys on the lines below it, indented."
_REMEDIES = {
    "bool_parsing": "Write true or false.",
    "int_parsing": "Write a whole number, without a unit or separators.",
    "float_parsing": "Write a number such as 2.5, with a point and without a unit.",
    "tuple_type": 'Write a list, such as ["a", "b"].',
    "path_type": "Write a path.",
    "string_type": "Write text, in quotes if it has brackets or a colon.",
    "dict_type": _SECTION,
    "model_type": _SECTION,
    "model_attributes_type": _SECTION,
}


class InvalidSetting(UsageError):
    def __init__(self, key: str, detail: str, remedy: str) -> None:
        super().__init__(detail, remedy)
        self.key = key


def usage_error(errors: Sequence[ErrorDetails], document: Document) -> UsageError:
    # A misspelt key also leaves the right one missing, so it is the better one to name.
    error = min(errors, key=lambda error: (error["type"] != "extra_forbidden", error["type"] == "missing"))
    key = _without_kind(tuple(part for part in error["loc"] if part != "[key]"))
    if error["type"] == "union_tag_invalid":
        key = (*key, "kind")
    if error["type"] == "missing" and document.path is None:
        remedy = "Name one with --config or FLEETKEEPER_CONFIG, or write one with `fleetkeeper init`."
        return UsageError(f"There is no settings file, and {dotted(key)} is required.", remedy)
    cause, remedy = _cause_and_remedy(error, key)
    others = f" ({len(errors) - 1} more to mend after this.)" if len(errors) > 1 else ""
    return InvalidSetting(dotted(key), f"{_place(key, document)}: {dotted(key)} {cause}.", remedy + others)


def _cause_and_remedy(error: ErrorDetails, key: Key) -> tuple[str, str]:
    # The value is never quoted here: it may be a secret.
    context = error.get("ctx", {})
    match error["type"]:
        case "extra_forbidden":
            return "is not a setting", _suggestion(error["loc"])
        case "missing":
            return "is required", f"Add it, or set {_variable(key)}."
        case "union_tag_invalid":
            return "is not known", f"Choose from {context['expected_tags']}."
        case "literal_error":
            return "is wrong", f"Write {context['expected']}."
        case "value_error":
            message = str(context["error"])
            return "is wrong", f"{message[0].upper()}{message[1:].rstrip('.')}."
        case _ if error["input"] is None:
            return "has no value", "Give it one, or remove the line."
        case other:
            return "is wrong", _REMEDIES.get(other, f"{error['msg'].replace('Input should', 'It should')}.")


def _place(key: Key, document: Document) -> str:
    for length in range(len(key), 0, -1):
        if os.environ.get(_variable(key[:length])):
            return _variable(key[:length])
        if key[:length] in document.lines:
            return f"{document.path}, line {document.lines[key[:length]]}"
        if length == len(key):
            below = (name for name in os.environ if name.startswith(f"{_variable(key)}__"))
            if variable := next(below, None):
                return variable
    return str(document.path or "The variables")


def _variable(key: Key) -> str:
    return variable_of(dotted(key))


def _without_kind(location: Key) -> Key:
    """Remove the kind that pydantic puts after a section's name, as in `provider.ec2.region`."""
    section = _section_with_kinds(location)
    return (*section, *location[len(section) + 1 :]) if section else location


def _section_with_kinds(location: Key) -> Key:
    """Return the start of the location, if that is a section with several kinds. It may lie within a pool."""
    section = location[: 3 if location[:1] == ("pools",) else 1]
    return section if len(section) % 2 and section[-1] in DEFAULT_KINDS else ()


def _suggestion(location: Key) -> str:
    *parent, typed = location
    word = str(typed)[:80].lower().replace("-", "_")
    known = list(_keys(Settings, ()))
    siblings = {str(key[-1]): (*parent, key[-1]) for key in known if _matches(key[:-1], tuple(parent))}
    elsewhere = {
        dotted(_without_kind(key)) if whole else str(key[-1]): key
        for key in reversed(known)
        for whole in (True, False)
        # The keys of the section's other kinds are no help.
        if _ANY_NAME not in key and not (key[0] in DEFAULT_KINDS and key[0] in _section_with_kinds(location)[-1:])
    }
    section = _section_with_kinds(location)
    if kinds := [str(key[-2]) for key in known if section and _matches(key[:-2], section) and key[-1] == typed]:
        return f"It belongs to `kind: {'` or `'.join(kinds)}`, and the kind here is {location[len(section)]}."
    for candidates, likeness in ((siblings, 0.8), (elsewhere, 0.8), (siblings, 0.5)):
        if nearest := get_close_matches(word, candidates, n=1, cutoff=likeness):
            meant = _without_kind(candidates[nearest[0]])
            if nearest[0] == dotted(meant) and len(meant) > 1:
                return f"Did you mean {meant[-1]} within {dotted(meant[:-1])} ({_variable(meant)})?"
            return f"Did you mean {dotted(meant)}?"
    return f"Remove it. The keys here are {', '.join(siblings)}."


def _matches(pattern: Key, key: Key) -> bool:
    return len(pattern) == len(key) and all(part in (_ANY_NAME, name) for part, name in zip(pattern, key, strict=True))


def _keys(annotation: Any, path: Key) -> Iterator[Key]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        if path and path == _section_with_kinds(path):
            path = (*path, *get_args(annotation.model_fields["kind"].annotation))
        for name, field in annotation.model_fields.items():
            yield (*path, name)
            yield from _keys(field.annotation, (*path, name))
    else:
        collection = get_origin(annotation) in (tuple, dict, Mapping)
        for argument in get_args(annotation):
            yield from _keys(argument, (*path, _ANY_NAME) if collection else path)
