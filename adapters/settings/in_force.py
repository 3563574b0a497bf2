"""The settings that a controller has in force, and how far an edited file can change them without a restart."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from adapters._shared.errors import UsageError
from adapters.settings.document import Document, Key, dotted
from adapters.settings.loading import check_settings, given_values
from adapters.settings.model import Settings
from adapters.settings.values import Value, source_of, values_of

# The controller reads these sections in every pass. Every other setting has opened something, and needs a restart.
_RELOADED = ("policy", "fleet")
_POOL_LIMITS = ("max_workers", "max_cost_per_hour")
# The ledger and the scheduler's adapter were opened with these.
_FIXED = (("policy", "currency"), ("policy", "timezone"), ("fleet", "stopped_partitions"))


@dataclass(frozen=True)
class InForce:
    document: Document
    """The file as it was last read."""
    given: dict[str, Any]
    """The values in force as they were written, from which `settings` were validated."""
    settings: Settings
    awaiting_restart: Mapping[Key, str] = field(default_factory=dict)
    """The keys in which the file differs from what is in force, each with the source of the value in force."""

    @classmethod
    def at_start(cls, document: Document) -> Self:
        return cls(document, given_values(document), check_settings(document))

    def reloaded(self, document: Document) -> "InForce":
        edited = self.at_start(document)
        if edited.settings.currency != self.settings.currency:
            detail = f"The unit of prices changes from {self.settings.currency} to {edited.settings.currency}."
            raise UsageError(detail, "That needs a restart: a reload would take the new amounts in the old unit.")
        given = _with_what_can_change(self.given, edited.given)
        taken = InForce(document, given, check_settings(document, given))
        return InForce(document, given, taken.settings, {key: self.source_of(key) for key in taken.differences(edited)})

    @cached_property
    def values(self) -> dict[Key, Value]:
        return values_of(self.settings)

    def differences(self, other: "InForce") -> list[Key]:
        return [key for key in self.values | other.values if self.values.get(key) != other.values.get(key)]

    def source_of(self, key: Key) -> str:
        return self.awaiting_restart.get(key) or source_of(key, self.document, self.given, self.settings.policy.mode)

    @property
    def keys_awaiting_restart(self) -> tuple[str, ...]:
        return tuple(map(dotted, outermost(list(self.awaiting_restart))))


def outermost(keys: list[Key]) -> list[Key]:
    """Leave out the keys within a section that is among them itself, as those of a new pool are."""
    return [key for key in keys if not any(key[:length] in keys for length in range(1, len(key)))]


def digest_of(document: Document) -> str:
    return hashlib.sha256(json.dumps((document.original or document).values).encode()).hexdigest()


def _with_what_can_change(in_force: dict[str, Any], edited: dict[str, Any]) -> dict[str, Any]:
    given = in_force | {name: dict(edited.get(name) or {}) for name in _RELOADED}
    for section, key in _FIXED:
        given[section].pop(key, None)
        given[section] |= {name: value for name, value in (in_force.get(section) or {}).items() if name == key}
    if pools := in_force.get("pools"):
        new = edited.get("pools") or {}
        limits = {name: {key: new[name].get(key) for key in _POOL_LIMITS} for name in pools if name in new}
        given["pools"] = {name: pool | limits.get(name, {}) for name, pool in pools.items()}
    return given
