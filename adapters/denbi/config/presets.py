"""de.NBI's ten modes, as presets of our policy."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from adapters.denbi.config.keys import Keys
from adapters.denbi.config.meaning import behaviour, limits
from controller import policy
from controller.policy import HistoryRules, Mode, Policy


class Preset(NamedTuple):
    summary: str
    keys: Mapping[str, object]
    """The keys that the script's own mode sets, beyond those of `basic`."""


_BASIC = {"limit_worker_starts": 0, "flavor_depth": -1}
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
    wanted = _settings(keys)
    if None in _changes(wanted, MODES[name].settings).values():
        # A null leaves the choice to the mode, so it cannot lift a preset's limit. `basic` has none to lift.
        name = "basic"
    preset: Mapping[str, Any] = MODES[name].settings
    changes = _changes(wanted, preset)
    if "history" in changes:
        changes["history"] = _changes(wanted["history"], preset.get("history", {}), HistoryRules().model_dump())
    # Limits are always spelt out, so that they outlast a change of mode.
    return {"mode": name} | changes | limits(keys)


def deletes_at_once(keys: Keys) -> bool:
    """Whether the mode is `min` with its shipped delays. Its `idle_timeout` is 0, or it would cost more."""
    return keys.active_mode == "min" and keys.worker_cool_down == 0 and keys.scale_delay == _shipped("min").scale_delay


def _shipped(mode: str) -> Keys:
    return Keys.model_validate({"active_mode": mode, **_BASIC, **PRESETS[mode].keys})


def _settings(keys: Keys) -> dict[str, Any]:
    base = policy.MODES["economy" if keys.forecasts else "speed"]
    tuned = {"idle_timeout": 0} if deletes_at_once(keys) else {}
    return {**base.settings, **behaviour(keys), **limits(keys), **tuned}


def _changes(
    wanted: Mapping[str, object], present: Mapping[str, object], defaults: Mapping[str, object] = _DEFAULTS
) -> dict[str, object]:
    old, new = {**defaults, **present}, {**defaults, **wanted}
    return {name: value for name, value in new.items() if value != old[name]}


MODES: Mapping[str, Mode] = {
    name: Mode(f"de.NBI: {preset.summary}", _changes(_settings(_shipped(name)), {})) for name, preset in PRESETS.items()
}
