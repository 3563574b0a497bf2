"""The adapters' classes, as the sections of the settings that choose one by their `kind`."""

import operator
import pkgutil
from collections.abc import Mapping
from functools import reduce
from typing import TYPE_CHECKING

from pydantic import ValidationError

from adapters._shared.adapter import Adapter, ConfiguratorAdapter, ProviderAdapter, SchedulerAdapter
from adapters.registry import KINDS

ADAPTERS: Mapping[str, Mapping[str, type[Adapter]]] = {
    section: {kind: pkgutil.resolve_name(name) for kind, name in kinds.items()} for section, kinds in KINDS.items()
}
DEFAULT_KINDS = {section: next(iter(kinds)) for section, kinds in KINDS.items()}

# pydantic needs the union of a section's kinds, which mypy cannot compute. Their base class is all that callers use.
if TYPE_CHECKING:
    AnyScheduler = SchedulerAdapter
    AnyProvider = ProviderAdapter
    AnyConfigurator = ConfiguratorAdapter
else:
    AnyScheduler, AnyProvider, AnyConfigurator = (reduce(operator.or_, kinds.values()) for kinds in ADAPTERS.values())


def with_kind(section: object, default: str) -> object:
    """Return the section with its `kind`, or else the default, in lower case. A missing section is an empty one."""
    section = {} if section is None else section
    if not isinstance(section, dict):
        return section
    return section | {"kind": str(section.get("kind") or default).strip().lower()}


def invalid(key: tuple[str, ...], advice: str) -> ValidationError:
    """Attribute an error to a key within the section. A plain `ValueError` would name only the section."""
    return ValidationError.from_exception_data(
        "Settings", [{"type": "value_error", "loc": key, "input": None, "ctx": {"error": ValueError(advice)}}]
    )
