"""Translates the values of `autoscaling_config.yaml` into those of a fleetkeeper settings file."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError

from adapters.denbi.config.differences import Difference, differences
from adapters.denbi.config.keys import GlobalKeys, Keys, ModeKeys
from adapters.denbi.config.meaning import selection
from adapters.denbi.config.presets import MODES, PRESETS, policy_for
from adapters.denbi.settings import PASSWORD_FILE
from controller.model.errors import Misconfigured
from controller.policy import Rules
from controller.ports import Pool

ROOT = "scaling"
STATE_FOLDER = "fleetkeeper-state"

Place = tuple[str, ...]
_MODES: Place = (ROOT, "mode")
_REMEDIES = {
    "tuple_type": 'Write a list, such as ["a", "b"].',
    "dict_type": "Write lines such as `de.NBI large: 2` below it.",
}


class InvalidKey(Misconfigured):
    def __init__(self, place: Place, cause: str, remedy: str) -> None:
        super().__init__(f"{'.'.join(part[:80] for part in place)} {cause}.", remedy)
        self.place = place


@dataclass(frozen=True)
class TranslatedConfig:
    settings: dict[str, Any]
    """The paths in these settings are relative to the folder of `autoscaling_config.yaml`."""
    differences: tuple[Difference, ...]


def translate(values: Mapping[str, Any], *, as_root: bool) -> TranslatedConfig:
    keys, unknown = _read_keys(values)
    scheduler = {
        "change_prefix": None if as_root else ["sudo", "-n"],
        "adopted_drain_reasons": ["REPLACE"],
        "poll_interval": _if_sooner(keys, Rules.scheduler_interval),
    }
    provider = {
        "url": keys.portal_scaling_link,
        "version": "2.3.0" if keys.is_v2 else "1.8.7",
        "password_file": PASSWORD_FILE,
        "web_page": keys.portal_webapp_link,
        "poll_interval": _if_sooner(keys, Pool.poll_interval),
        "placeholder_gpus": keys.flavor_gpu != 1,
        "scheduler_settings": keys.scheduler_settings,
    }
    settings = {
        "state_dir": STATE_FOLDER,
        "scheduler": {name: value for name, value in scheduler.items() if value},
        "provider": {name: value for name, value in provider.items() if value},
        "policy": policy_for(keys) | selection(keys),
        "legacy": {"folder": "."},
    }
    return TranslatedConfig(settings, (*unknown, *differences(keys)))


def modes_in(values: Mapping[str, Any]) -> dict[str, str]:
    """Return the modes that `active_mode` may name, each with its description."""
    own = {name: str(_section(values, (*_MODES, name)).get("info") or "") for name in _section(values, _MODES)}
    return own | {name: preset.summary for name, preset in PRESETS.items() if not own.get(name)}


def defined_modes(values: Mapping[str, Any]) -> list[str]:
    return list(_section(values, _MODES))


def with_active_mode(values: Mapping[str, Any], mode: str) -> dict[str, Any]:
    return {**values, ROOT: {**_section(values, (ROOT,)), "active_mode": mode}}


def modes_left_behind(values: Mapping[str, Any]) -> Iterator[Difference]:
    """Report each inactive mode that setting `policy.mode` in the translated settings would not reproduce."""
    active, _ = _read_keys(values)
    for mode in defined_modes(values):
        try:
            keys, _ = _read_keys(with_active_mode(values, mode))
        except InvalidKey as invalid:
            detail = invalid.detail
        else:
            if mode == active.active_mode or _is_carried_over(keys, active):
                continue
            limits = ", ".join(f"{key} {value}" for key, value in keys if key.startswith("limit_") and value)
            detail = f"Its limits: {limits or 'none'}."
        remedy = "Before you change to it, set what it needs under `policy`."
        yield Difference(".".join((*_MODES, mode[:80])), f"This mode is not carried over. {detail} {remedy}")


def _is_carried_over(keys: Keys, active: Keys) -> bool:
    mode = keys.active_mode
    return (
        mode in PRESETS
        and policy_for(keys).items() <= {**MODES[mode].settings, **policy_for(active), "mode": mode}.items()
        and (selection(keys), keys.scheduler_settings) == (selection(active), active.scheduler_settings)
    )


def _if_sooner(keys: Keys, usual: float) -> float | None:
    return max(1, keys.service_frequency) if keys.service_frequency < usual else None


def _read_keys(values: Mapping[str, Any]) -> tuple[Keys, list[Difference]]:
    """Merge the global keys, `basic` and the active mode. An empty key is absent, so it lifts no limit of `basic`."""
    active = _active_mode(values)
    found: dict[str, tuple[Place, object]] = {}
    unknown = list(_unknown(values, (), [ROOT]))
    of_mode = list(ModeKeys.model_fields)
    layers = {(ROOT,): list(GlobalKeys.model_fields), (*_MODES, "basic"): of_mode, (*_MODES, active): of_mode}
    for place, known in layers.items():
        section = _section(values, place)
        unknown += _unknown(section, place, known if known is of_mode else [*known, "mode"])
        found |= {key: (place, value) for key, value in section.items() if key in known and value is not None}

    try:
        keys = Keys.model_validate({key: value for key, (_, value) in found.items()} | {"active_mode": active})
    except ValidationError as error:
        invalid = error.errors()[0]
        key = str(invalid["loc"][0])
        message = invalid["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        remedy = _REMEDIES.get(invalid["type"], f"{message[0].upper()}{message[1:]}.")
        raise InvalidKey((*found[key][0], key), "is wrong", remedy) from None
    return keys if active in _section(values, _MODES) else _with_preset(keys), unknown


def _with_preset(keys: Keys) -> Keys:
    """Apply the preset of a shipped mode that the file does not define, but keep the file's own limits."""
    shipped = PRESETS[keys.active_mode].keys
    kept = {key for key in shipped if key.startswith("limit_") and getattr(keys, key)}
    return keys.model_copy(update={key: value for key, value in shipped.items() if key not in kept})


def _active_mode(values: Mapping[str, Any]) -> str:
    typed, modes = str(_section(values, (ROOT,)).get("active_mode") or "basic").strip(), modes_in(values)
    for name in (typed, *modes):
        if name in modes and name.lower() == typed.lower():
            return name
    raise InvalidKey((ROOT, "active_mode"), f"is {typed[:40]!r}, which is no mode", f"Choose from {', '.join(modes)}.")


def _section(values: Mapping[str, Any], place: Place) -> Mapping[str, Any]:
    for depth, name in enumerate(place, 1):
        values = values.get(name) or {}
        if not isinstance(values, dict):
            raise InvalidKey(place[:depth], "holds no keys", "Write them on the lines below it, indented.")
    return values


def _unknown(section: Mapping[str, Any], place: Place, known: Collection[str]) -> Iterator[Difference]:
    for key in section:
        if key in known:
            continue
        if key in Keys.model_fields:
            home = ROOT if key in GlobalKeys.model_fields else "a mode"
            hint = f"It belongs in {home}."
        else:
            nearest = get_close_matches(key[:80].lower(), known, n=1)
            hint = f"Did you mean {nearest[0]}?" if nearest else "Remove it."
        yield Difference(".".join((*place, key[:80])), f"It has no effect here, nor had it for the old script. {hint}")
