"""de.NBI's ten modes, as presets of our policy."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from adapters.denbi.config.keys import Keys
from adapters.denbi.config.meaning import behaviour, limits
from controller import policy
from controller.policy import HistoryRules, Mode, Policy

_KEYS_BEHIND = {"idle_timeout": ("worker_cool_down", "scale_delay"), "launch_delay": ("scale_delay",)}
"""For each policy setting that a preset may tune, the script's keys that it is derived from."""


@dataclass(frozen=True)
class Preset:
    summary: str
    keys: Mapping[str, object]
    """The keys that the script's own mode sets, beyond those of `basic`."""
    tuned: Mapping[str, object] = field(default_factory=dict)
    """Policy settings that override those keys, so that the mode is no dearer or slower than the script's."""

    @property
    def shipped(self) -> Keys:
        return Keys.model_validate({"limit_worker_starts": 0, "flavor_depth": -1, **self.keys})

    def tuning_for(self, keys: Keys) -> dict[str, object]:
        """Return the tuned settings, except those derived from a key that the operator has changed."""
        changed = {key for key, value in self.shipped if getattr(keys, key) != value}
        return {name: value for name, value in self.tuned.items() if changed.isdisjoint(_KEYS_BEHIND[name])}


_BY_NAME = {"forecast_by_job_history": True}
_BY_SIZE = {"forecast_by_flavor_history": True}
_IN_TENS = {"limit_worker_starts": 10}
_LARGE = {"large_flavors": True}
_DRAINS = {"drain_large_nodes": True}

PRESETS: Mapping[str, Preset] = {
    "basic": Preset("Buys for 60% of the waiting jobs after a minute, with no forecast.", {}),
    "approach": Preset("As basic, but at most ten workers a minute.", _IN_TENS),
    "adaptive": Preset(
        "Forecasts, buys ten workers a minute, and closes high-memory workers that small jobs hold.",
        {**_BY_NAME, **_BY_SIZE, **_IN_TENS, **_DRAINS, "drain_only_hmf": True, "smoothing_coefficient": 0.05},
    ),
    "sequence": Preset("Forecasts from the plain mean of earlier runs.", {**_BY_NAME, **_BY_SIZE}),
    "multi": Preset(
        "Forecasts, with a little more weight on recent runs.",
        {**_BY_NAME, **_BY_SIZE, "smoothing_coefficient": 0.01},
    ),
    "max": Preset("Forecasts, and puts jobs on few large workers.", {**_BY_NAME, **_BY_SIZE, "flavor_depth": -2}),
    "default": Preset(
        "Forecasts by name, waits longer before it acts, and favours large flavors.",
        {**_BY_NAME, **_LARGE, "scale_delay": 100, "worker_cool_down": 70, "smoothing_coefficient": 0.01},
    ),
    "flavor": Preset(
        "Forecasts by the size of jobs alone, and buys ten workers a minute.",
        {**_BY_SIZE, **_IN_TENS, "job_time_threshold": 0.4},
    ),
    "min": Preset(
        "Lets jobs wait longest, and closes or deletes workers soonest.",
        {**_BY_NAME, **_BY_SIZE, **_IN_TENS, **_DRAINS, "worker_cool_down": 0, "job_time_threshold": 0.6},
        tuned={"idle_timeout": 0},
    ),
    "reactive": Preset(
        "Buys for 80% of the waiting jobs, with little patience, and favours large flavors.",
        {**_BY_NAME, **_LARGE, "scale_force": 0.8, "job_time_threshold": 0.2, "smoothing_coefficient": 0.02},
    ),
}

_DEFAULTS: Mapping[str, object] = Policy().model_dump() | {"history": {}}


def policy_for(keys: Keys) -> dict[str, Any]:
    """Return the `policy` section for the active mode: a preset's name, and the settings that differ from it."""
    name = keys.active_mode if keys.active_mode in PRESETS else "basic"
    wanted = _settings(keys, PRESETS.get(keys.active_mode))
    if None in _changes(wanted, MODES[name].settings).values():
        # A null leaves the choice to the mode, so it cannot lift a preset's limit.
        name = "basic"
    preset: Mapping[str, Any] = MODES[name].settings
    changes = _changes(wanted, preset)
    if "history" in changes:
        changes["history"] = _changes(wanted["history"], preset.get("history", {}), HistoryRules().model_dump())
    # Limits are always spelt out, so that they outlast a change of mode.
    return {"mode": name} | changes | limits(keys)


def _settings(keys: Keys, preset: Preset | None) -> dict[str, Any]:
    base = policy.MODES["economy" if keys.forecasts else "speed"]
    return {**base.settings, **behaviour(keys), **limits(keys), **(preset.tuning_for(keys) if preset else {})}


def _changes(
    wanted: Mapping[str, object], present: Mapping[str, object], defaults: Mapping[str, object] = _DEFAULTS
) -> dict[str, object]:
    old, new = {**defaults, **present}, {**defaults, **wanted}
    return {name: value for name, value in new.items() if value != old[name]}


MODES: Mapping[str, Mode] = {
    name: Mode(f"de.NBI: {preset.summary}", _changes(_settings(preset.shipped, preset), {}))
    for name, preset in PRESETS.items()
}
