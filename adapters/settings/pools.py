"""The settings of a pool: a provider, the way in which its workers join, and limits of its own."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, NonNegativeFloat, NonNegativeInt, model_validator

from adapters._shared.adapter import ConfiguratorAdapter, ProviderAdapter
from adapters.settings.kinds import ADAPTERS, DEFAULT_KINDS, AnyConfigurator, AnyProvider, invalid, with_kind
from controller.model.section import Section, like

# A slash parts a pool from its flavor, and a dot one key from the next.
PoolName = Annotated[str, like(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", "a name of up to 40 letters, digits, - and _")]


class PoolSettings(Section):
    provider: AnyProvider = Field(discriminator="kind")
    """Where the pool's workers come from, with the keys of [`provider`](#provider-with-kind-portal)."""
    configurator: AnyConfigurator = Field(discriminator="kind")
    """How they join the cluster, with the keys of [`configurator`](#configurator-with-kind-ansible)."""
    max_workers: NonNegativeInt | None = None
    """The most workers in this pool, counting those on their way. 0 also drains and deletes those that it has."""
    max_cost_per_hour: NonNegativeFloat | None = None
    """The most that this pool's workers may cost in an hour."""

    @model_validator(mode="before")
    @classmethod
    def _fill_in_kinds(cls, given: object) -> object:
        return with_kinds(given) if isinstance(given, dict) else given

    @model_validator(mode="after")
    def _require_inventory(self) -> "PoolSettings":
        require_inventory(self.provider, self.configurator)
        return self

    @property
    def playbook_dir(self) -> Path | None:
        return self.configurator.playbook_dir


def with_kinds(given: dict[str, Any]) -> dict[str, Any]:
    """Add `provider` and `configurator` if they are missing, and the default `kind` where none is given."""
    provider, configurator = with_kind(given.get("provider"), DEFAULT_KINDS["provider"]), given.get("configurator")
    adapter = ADAPTERS["provider"].get(provider["kind"]) if isinstance(provider, dict) else None
    wants_playbook = configurator or getattr(adapter, "expects_playbook", True)
    default = DEFAULT_KINDS["configurator"] if wants_playbook and getattr(adapter, "has_inventory", True) else "none"
    return given | {"provider": provider, "configurator": with_kind(configurator, default)}


def uses_ansible(given: object) -> bool:
    configurator = with_kinds(given)["configurator"] if isinstance(given, dict) else None
    return isinstance(configurator, dict) and configurator["kind"] == "ansible"


def require_inventory(provider: ProviderAdapter, configurator: ConfiguratorAdapter) -> None:
    if configurator.kind != "none" and not provider.has_inventory:
        # pydantic puts the kind before the key in the other errors of this section, and `errors.py` expects that.
        key = "configurator", configurator.kind, "kind"
        raise invalid(key, f"write none: the provider {provider.kind} has no inventory to give a playbook")


def _with_folders_of_their_own(pools: Mapping[str, PoolSettings]) -> Mapping[str, PoolSettings]:
    """A run configures every host in its folder's inventory, and a provider overwrites its own files there."""
    owners: dict[Path, str] = {}
    for name, pool in pools.items():
        if pool.playbook_dir and (owner := owners.setdefault(pool.playbook_dir.resolve(), name)) != name:
            key = name, "configurator", pool.configurator.kind, "playbook_dir"
            raise invalid(key, f"give each pool a folder of its own: this one holds the inventory of {owner}")
    return pools


def _with_workers_of_their_own(pools: Mapping[str, PoolSettings]) -> Mapping[str, PoolSettings]:
    owners: dict[str, str] = {}
    for name, pool in pools.items():
        keys = pool.provider.listing_keys
        if keys and (owner := owners.setdefault(pool.provider.model_dump_json(include={"kind", *keys}), name)) != name:
            key = name, "provider", pool.provider.kind, keys[0]
            raise invalid(key, f"give each pool its own: this one would list the workers of {owner}")
    return pools


Pools = Annotated[
    Mapping[PoolName, PoolSettings],
    AfterValidator(_with_folders_of_their_own),
    AfterValidator(_with_workers_of_their_own),
]
