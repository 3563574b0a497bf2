"""Builds a simulation's `Site` from a file of flavors or from a provider's listing."""

import json
from collections import Counter
from dataclasses import replace
from difflib import get_close_matches
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, ValidationError
from pydantic_core import ErrorDetails

from adapters.simulation.workload import Site
from controller.model.cloud import CloudView, Flavor
from controller.model.errors import Misconfigured
from controller.model.resources import Resources
from controller.model.section import Section
from controller.model.units import GIB

_EXAMPLE = '{"flavors": [{"name": "small", "cpus": 4, "mem_mib": 7500, "credits_per_hour": 14}]}'


def _unquoted(value: object) -> object:
    """Refuse a quoted number, because "2.000" may mean two or two thousand."""
    if isinstance(value, str | bool):
        raise ValueError("It should be a number without quotes")
    return value


_Count = Annotated[int, Field(ge=0, le=2**32), BeforeValidator(_unquoted)]
_Amount = Annotated[float, Field(ge=0, le=1e9), BeforeValidator(_unquoted)]
_Kind = Annotated[Literal["standard", "highmem", "gpu"], BeforeValidator(lambda kind: str(kind).strip().lower())]


class _Entry(Section):
    name: Annotated[str, Field(min_length=1, max_length=200)]
    cpus: Annotated[_Count, Field(ge=1, le=100_000)]
    mem_mib: Annotated[_Count, Field(ge=1, le=2**27)]
    ram_gib: _Amount | None = None
    gpus: Annotated[_Count, Field(le=1000)] = 0
    tmp_mib: _Count = 0
    credits_per_hour: _Amount | None = None
    max_count: _Count | None = None
    kind: _Kind = "standard"

    @property
    def flavor(self) -> Flavor:
        size = Resources(self.cpus, self.mem_mib, self.gpus, self.tmp_mib)
        ram_mib = round(self.ram_gib * GIB) if self.ram_gib else self.mem_mib
        high_memory = self.kind == "highmem"
        return Flavor(self.name, size, ram_mib, self.credits_per_hour, self.max_count, high_memory)


class _File(Section):
    flavors: Annotated[list[_Entry], Field(min_length=1, max_length=2000)]
    quota_cpus: _Count | None = None


def parse_flavors(text: str, source: str) -> Site:
    try:
        file = _File.model_validate_json(text)
    except ValidationError as error:
        # A misspelt key also leaves the right one missing, so it is the better one to name.
        raise _file_error(min(error.errors(), key=lambda each: each["type"] != "extra_forbidden"), source) from None
    ((name, count),) = Counter(entry.name for entry in file.flavors).most_common(1)
    if count > 1:
        raise Misconfigured(f"{source} has {count} flavors named {name}.", "Give each a name of its own.")
    return Site([entry.flavor for entry in file.flavors], file.quota_cpus)


def _file_error(error: ErrorDetails, source: str) -> Misconfigured:
    match error["loc"]:
        case ("flavors", int(index), *keys):
            place, known = f"{source}, flavor {index + 1}", list(_Entry.model_fields)
        case (*keys,):
            place, known = source, list(_File.model_fields)
    if not keys:
        return Misconfigured(f"{place}: {error['msg']}.", f"Write it like {_EXAMPLE}")
    key = str(keys[0])[:40]
    if error["type"] == "missing":
        return Misconfigured(f"{place}: {key} is missing.", f"Write it like {_EXAMPLE}")
    if error["type"] == "extra_forbidden":
        meant = get_close_matches(key.lower(), known, n=1)
        remedy = f"Did you mean {meant[0]}?" if meant else f"The keys here are {', '.join(known)}."
        return Misconfigured(f"{place}: the key {key!r} is not known.", remedy)
    rule = error["msg"].removeprefix("Value error, ").replace("Input", "It", 1)
    return Misconfigured(f"{place}: {key} is {json.dumps(error['input']):.40}.", f"{rule}.")


def site_of(cloud: CloudView) -> Site:
    """Return the cloud as it would be without workers: the quota that the present ones use is added back."""
    present = Counter(worker.flavor for worker in cloud.workers)
    taken = sum(flavor.size.cpus * present[flavor.name] for flavor in cloud.flavors)

    def with_no_workers(flavor: Flavor) -> Flavor:
        if flavor.available is None:
            return flavor
        freed = present[flavor.name] if flavor.special else int(taken // flavor.size.cpus)
        return replace(flavor, available=flavor.available + freed)

    # All flavors draw on one quota, which is at least what any one of them could still take.
    free = [flavor.available * flavor.size.cpus for flavor in cloud.flavors if flavor.available is not None]
    quota = taken + max(free) if free and len(free) == len(cloud.flavors) else None
    return Site([with_no_workers(flavor) for flavor in cloud.flavors], quota)
