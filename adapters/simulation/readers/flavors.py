"""Builds a simulation's pools from a file of flavors, the output of `flavors --json`, or the providers' listings."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Annotated, Literal, TypeVar

from pydantic import BeforeValidator, ConfigDict, Discriminator, Field, Tag, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from adapters.simulation.quotas import changed_by, room_in
from adapters.simulation.workload import SimPool, Site
from controller.model.cloud import CloudView, Flavor, Market, Quota
from controller.model.errors import Misconfigured
from controller.model.pools import DEFAULT_POOL
from controller.model.resources import Resources
from controller.model.section import Section, like
from controller.model.units import GIB, some_of

T = TypeVar("T")
E = TypeVar("E", "_Entry", "_Listed")

_EXAMPLE = '{"flavors": [{"name": "small", "cpus": 4, "mem_mib": 7500, "credits_per_hour": 14}]}'
_SAVE_AGAIN = "Save the output of `fleetkeeper flavors --json` again."


def _unquoted(value: object) -> object:
    """Refuse a quoted number, because "2.000" may mean two or two thousand."""
    if isinstance(value, str | bool):
        raise ValueError("It should be a number without quotes")
    return value


_Count = Annotated[int, Field(ge=0, le=2**32), BeforeValidator(_unquoted)]
_Amount = Annotated[float, Field(ge=0, le=1e9), BeforeValidator(_unquoted)]
_Kind = Annotated[Literal["standard", "highmem", "gpu"], BeforeValidator(lambda kind: str(kind).strip().lower())]
_Name = Annotated[str, Field(min_length=1, max_length=200)]
_PoolName = Annotated[str, like(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", "a name of up to 40 letters, digits, - and _")]
_OneOrByPool = Annotated[
    Annotated[_Count | None, Tag("one")] | Annotated[dict[str, _Count | None], Tag("by pool")],
    Discriminator(lambda value: "by pool" if isinstance(value, dict) else "one"),
]


class _Entry(Section):
    name: _Name
    pool: _PoolName | None = None
    cpus: Annotated[_Count, Field(ge=1, le=100_000)]
    mem_mib: Annotated[_Count, Field(ge=1, le=2**27)]
    ram_gib: _Amount | None = None
    gpus: Annotated[_Count, Field(le=1000)] = 0
    tmp_mib: _Count = 0
    credits_per_hour: _Amount | None = None
    spot_per_hour: _Amount | None = None
    max_count: _Count | None = None
    kind: _Kind = "standard"

    @property
    def flavor(self) -> Flavor:
        size = Resources(self.cpus, self.mem_mib, self.gpus, self.tmp_mib)
        ram_mib = round(self.ram_gib * GIB) if self.ram_gib else self.mem_mib
        price, high_memory = self.credits_per_hour, self.kind == "highmem"
        return Flavor(self.name, size, ram_mib, price, self.max_count, high_memory, spot_price=self.spot_per_hour)


class _File(Section):
    flavors: Annotated[list[_Entry], Field(min_length=1, max_length=2000)]
    quota_cpus: _OneOrByPool = None


class _ListedSize(Section):
    model_config = ConfigDict(extra="ignore")

    cpus: Annotated[_Amount, Field(gt=0, le=100_000)]
    mem_mib: _Count
    gpus: Annotated[_Count, Field(le=1000)]
    tmp_mib: _Count


class _Listed(Section):
    """A record of `flavors --json`. Release 1.0 gave only the keys without a default, and a later one may give more."""

    model_config = ConfigDict(extra="ignore")

    name: _Name
    size: _ListedSize
    ram_mib: _Count
    gpu_type: _Name | None
    price: _Amount | None
    available: _Count | None
    allowed: bool
    pool: _PoolName | None = None
    market: Market = Market.ON_DEMAND
    spot_price: _Amount | None = None
    unit: _Name | None = None
    held_for_price: bool = False
    high_memory: bool = False

    @property
    def flavor(self) -> Flavor:
        return Flavor(
            self.name,
            Resources.of(self.size.model_dump()),
            self.ram_mib,
            self.price,
            self.available,
            self.high_memory,
            self.gpu_type or "",
            self.market,
            self.spot_price,
        )


_LISTING = TypeAdapter[list[_Listed]](Annotated[list[_Listed], Field(max_length=2000)])


def is_listing(text: str) -> bool:
    return text.lstrip().startswith("[")


def parse_listing(text: str, source: str, unnamed: str = DEFAULT_POOL) -> Site:
    """Return the site that `flavors --json` has shown. Its quota is the room that was left at that time."""
    if not (listed := _validated(_LISTING.validate_json, text, lambda error: _listing_error(error, source))):
        raise Misconfigured(f"{source} lists no flavors.", _SAVE_AGAIN)
    if len(units := sorted({each.unit for each in listed if each.unit})) > 1:
        raise Misconfigured(f"{source} has prices in {some_of(units)}.", "Give all prices in one unit.")
    pools = {
        name: replace(
            pool_of(CloudView(flavors=tuple(each.flavor for each in of_pool))),
            denied=tuple(each.name for each in of_pool if not (each.allowed or each.held_for_price)),
        )
        for name, of_pool in _by_pool(listed, source, unnamed).items()
    }
    return Site(pools=pools, currency=min(units, default=None))


def parse_flavors(text: str, source: str, unnamed: str = DEFAULT_POOL) -> dict[str, SimPool]:
    """Return the pools in the order of the file. If it names none, its flavors are of the pool `unnamed`."""
    file = _validated(_File.model_validate_json, text, lambda error: _file_error(error, source))
    pools = _by_pool(file.flavors, source, unnamed)
    quotas = _quotas_by_pool(file, list(pools), source)
    return {name: SimPool([each.flavor for each in pools[name]], Quota(cpus=quotas.get(name))) for name in pools}


def _validated(validate: Callable[[str], T], text: str, in_words: Callable[[ErrorDetails], Misconfigured]) -> T:
    try:
        return validate(text)
    except ValidationError as error:
        # A misspelt key also leaves the right one missing, so it is the better one to name.
        raise in_words(min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")) from None


def _by_pool(entries: Sequence[E], source: str, unnamed: str) -> dict[str, list[E]]:
    named = [entry.pool is not None for entry in entries]
    if any(named) and not all(named):
        remedy = "Give it for every flavor, or for none."
        raise Misconfigured(f"{source}, flavor {named.index(False) + 1}: pool is missing.", remedy)
    (((pool, name), count),) = Counter((entry.pool, entry.name) for entry in entries).most_common(1)
    if count > 1:
        where = f" in the pool {pool}" if pool else ""
        raise Misconfigured(f"{source} has {count} flavors named {name}{where}.", "Give each a name of its own.")
    pools = defaultdict(list)
    for entry in entries:
        pools[entry.pool or unnamed].append(entry)
    return pools


def _quotas_by_pool(file: _File, pools: Sequence[str], source: str) -> dict[str, int | None]:
    if isinstance(file.quota_cpus, dict):
        if (unknown := next((pool for pool in file.quota_cpus if pool not in pools), None)) is not None:
            detail = f"{source}: quota_cpus names the pool {unknown[:40]!r}, which no flavor is in."
            raise Misconfigured(detail, f"The pools are {some_of(pools)}.")
        return file.quota_cpus
    if file.quota_cpus is not None and len(pools) > 1:
        remedy = f'Write it like "quota_cpus": {json.dumps({pools[0]: file.quota_cpus})}'
        raise Misconfigured(f"{source}: quota_cpus does not say which pool it limits.", remedy)
    return {pools[0]: file.quota_cpus}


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
    return _value_error(error, place, key)


def _listing_error(error: ErrorDetails, source: str) -> Misconfigured:
    match error["loc"]:
        case (int(index), *keys) if keys:
            place, key = f"{source}, flavor {index + 1}", ".".join(map(str, keys))
        case _:
            return Misconfigured(f"{source}: {error['msg']}.", _SAVE_AGAIN)
    if error["type"] == "missing":
        return Misconfigured(f"{place}: {key} is missing.", f"{_SAVE_AGAIN} Or write it like {_EXAMPLE}")
    return _value_error(error, place, key)


def _value_error(error: ErrorDetails, place: str, key: str) -> Misconfigured:
    rule = error["msg"].removeprefix("Value error, ").replace("Input", "It", 1)
    return Misconfigured(f"{place}: {key} is {json.dumps(error['input']):.40}.", f"{rule}.")


def pool_of(cloud: CloudView) -> SimPool:
    """Return the cloud as it would be without workers: the quota that the present ones use is added back."""
    present = Counter(worker.flavor for worker in cloud.workers)
    states_quota = cloud.quota not in (Quota(), Quota.implied_by(cloud.flavors))
    return _with_stated_quota(cloud, present) if states_quota else _with_estimated_quota(cloud, present)


def _with_stated_quota(cloud: CloudView, present: Counter[str]) -> SimPool:
    def with_no_workers(flavor: Flavor) -> Flavor:
        # A count that only repeats the quota is no limit of the flavor's own.
        if flavor.available is None or any(room <= flavor.available for room in room_in(cloud.quota, flavor)):
            return replace(flavor, available=None)
        return replace(flavor, available=flavor.available + present[flavor.name])

    quota = changed_by(cloud.quota, {flavor: present[flavor.name] for flavor in cloud.flavors})
    return SimPool([with_no_workers(flavor) for flavor in cloud.flavors], quota, states_quota=True)


def _with_estimated_quota(cloud: CloudView, present: Counter[str]) -> SimPool:
    taken = sum(flavor.size.cpus * present[flavor.name] for flavor in cloud.flavors)

    def with_no_workers(flavor: Flavor) -> Flavor:
        if flavor.available is None:
            return flavor
        freed = present[flavor.name] if flavor.special else int(taken // flavor.size.cpus)
        return replace(flavor, available=flavor.available + freed)

    # All flavors draw on one quota, which is at least what any one of them could still take.
    free = [flavor.available * flavor.size.cpus for flavor in cloud.flavors if flavor.available is not None]
    quota = taken + max(free) if free and len(free) == len(cloud.flavors) else None
    return SimPool([with_no_workers(flavor) for flavor in cloud.flavors], Quota(cpus=quota))
