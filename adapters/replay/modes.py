"""The rules of each mode that `simulate` compares."""

import glob
import re
from collections.abc import Sequence
from dataclasses import replace

from adapters._shared.errors import UsageError
from adapters.denbi.config.translation import defined_modes, with_active_mode
from adapters.settings.document import Document
from adapters.settings.loading import check_settings, given_values, overlaid
from adapters.settings.model import MODES
from adapters.settings.translated import translated
from adapters.simulation.workload import Site
from controller.policy import Rules

_NO_ADAPTERS = {"scheduler": {}, "provider": {"kind": "none"}, "configurator": {"kind": "none"}, "pools": {}}
"""Replaces the sections that a simulation does not need, so that they may be missing or incomplete."""


def rules_in_modes(document: Document, typed: Sequence[str]) -> list[Rules]:
    """Return the rules for each typed mode, or for the settings' own, with the operator's policy keys on top."""
    modes = dict.fromkeys(mode.strip().lower() for text in typed for mode in text.split(","))
    as_set = check_settings(document, given_values(document) | _NO_ADAPTERS).rules
    return [_rules_in(document, mode) for mode in modes] or [as_set]


def rules_on(site: Site, rules: Rules) -> Rules:
    """Return the rules with the site's denials and unit, and without `usable_memory`.

    A site's sizes are what jobs get, so the formula would reduce them a second time.
    """
    listed = (f"{name}/{glob.escape(flavor)}" for name, pool in site.all_pools.items() for flavor in pool.denied)
    changes = {"usable_memory": None, "denied_flavors": (*rules.policy.denied_flavors, *listed)}
    currency = rules.policy.currency or site.currency or rules.currency
    return replace(rules, policy=rules.policy.model_copy(update=changes), currency=currency)


def _rules_in(document: Document, mode: str) -> Rules:
    """Return the rules for one mode. If de.NBI's configuration defines that mode, it is read from there."""
    original, preset = document.original, mode
    defined = {name.lower(): name for name in defined_modes(original.values)} if original else {}
    if original and mode in defined:
        # `as_root` affects only the scheduler's section, which is replaced below.
        document = translated(replace(original, values=with_active_mode(original.values, defined[mode])), as_root=True)
        preset = document.values["policy"]["mode"]
    elif mode not in MODES:
        raise UsageError(f"There is no mode {mode[:40]!r}.", f"Choose from {', '.join({**MODES, **defined})}.")
    values = overlaid(given_values(document) | _NO_ADAPTERS, {"policy": {"mode": preset}})
    rules = check_settings(document, values).rules
    # The mode's name heads a column and becomes part of a file's name.
    label = re.sub(r"[^\w-]", "_", mode)
    return replace(rules, policy=rules.policy.model_copy(update={"mode": label}))
