"""What the settings' `pools` mean for a simulation: each one's limits, and whether a playbook joins its workers."""

from adapters.settings.document import Document
from adapters.settings.loading import check_settings, given_values
from adapters.settings.pools import with_kinds
from controller.model.pools import PoolSpec

_NO_PROVIDER = {"provider": {"kind": "none"}, "configurator": {"kind": "none"}}
"""Replaces a pool's adapters, whose settings may be incomplete away from the head node."""


def pool_specs(document: Document) -> dict[str, PoolSpec]:
    """Return nothing for settings without `pools`."""
    values = given_values(document)
    if not (given := values.get("pools")):
        return {}
    pools = given
    if isinstance(given, dict):
        pools = {name: pool | _NO_PROVIDER if isinstance(pool, dict) else pool for name, pool in given.items()}
    checked = check_settings(document, values | {"scheduler": {}, "pools": pools})
    return {
        name: PoolSpec(_configures(typed), max_workers=pool.max_workers, max_cost_per_hour=pool.max_cost_per_hour)
        for (name, pool), typed in zip(checked.pools.items(), given.values(), strict=True)
    }


def _configures(pool: dict[str, object]) -> bool:
    configurator = with_kinds(pool)["configurator"]
    return not (isinstance(configurator, dict) and configurator["kind"] == "none")
