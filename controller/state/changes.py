"""Changes frozen values without copying those that stay the same."""

from dataclasses import replace
from typing import Any, TypeVar

T = TypeVar("T")


def updated(value: T, **fields: Any) -> T:
    """Like `dataclasses.replace`. Most stages of most passes change nothing, and a replay makes millions of them."""
    for name, new in fields.items():
        if getattr(value, name) != new:
            return replace(value, **fields)  # type: ignore[type-var]
    return value
