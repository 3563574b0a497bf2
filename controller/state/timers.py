"""The two types of stored moment. A field's type alone decides how `clock` and `unwatched` move it."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import Any, NewType, TypeVar, cast, get_args

T = TypeVar("T")

Timer = NewType("Timer", float)
"""The start or the deadline of a wait. Unwatched time shifts it later, so that the wait does not advance meanwhile."""
Timestamp = NewType("Timestamp", float)
"""A moment by our own clock. Time runs on from it, watched or not, and it moves only when the clock is set."""


def shifted(value: T, kind: object, seconds: float) -> T:
    """Returns the dataclass with every moment of the type `kind`, at any depth, moved by `seconds`."""

    def shift(part: Any, annotation: Any) -> Any:
        if part is None or not _contains(annotation, kind):
            return part
        if isinstance(part, Mapping):
            return {key: shift(item, get_args(annotation)[1]) for key, item in part.items()}
        if isinstance(part, tuple):
            return tuple(shift(item, get_args(annotation)[0]) for item in part)
        if isinstance(part, float | int):
            return part + seconds
        return replace(part, **{field.name: shift(getattr(part, field.name), field.type) for field in fields(part)})

    return cast(T, shift(value, type(value))) if seconds else value


@cache
def _contains(hint: Any, kind: object) -> bool:
    parts: Iterable[Any] = [each.type for each in fields(hint)] if is_dataclass(hint) else get_args(hint)
    return hint is kind or any(_contains(part, kind) for part in parts)
