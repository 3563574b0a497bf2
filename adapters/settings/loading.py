"""Loads the settings: the file, overridden by environment variables, and validated."""

import os
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic.fields import FieldInfo
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from adapters._shared.errors import UsageError
from adapters._shared.variables import PREFIX
from adapters.settings.document import Document
from adapters.settings.errors import usage_error
from adapters.settings.model import MODES, Settings
from adapters.settings.pools import uses_ansible, with_kinds
from adapters.settings.source import find_settings_file, find_state_dir, open_settings, state_dir_in
from adapters.storage.settings_record import SettingsRecord, settings_taken_from
from controller.policy import policy_in_mode


class _Variables(BaseSettings, Settings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_nested_delimiter="__", env_ignore_empty=True, env_parse_none_str="null"
    )


class _VariableSource(EnvSettingsSource):
    def decode_complex_value(self, field_name: str, field: FieldInfo, value: Any) -> Any:
        """Pass invalid JSON on as text, so that validation reports it and names the variable."""
        try:
            return super().decode_complex_value(field_name, field, value)
        except (ValueError, RecursionError):
            return value


def load_settings(file: Path | None) -> Settings:
    return check_settings(open_settings(file))


def check_settings(document: Document, values: dict[str, Any] | None = None) -> Settings:
    """Validate the document with the environment variables on top, or else `values` if they are given."""
    try:
        return _validate(document, values)
    except ValidationError as error:
        raise usage_error(error.errors(), document) from None


def load_state_dir(file: Path | None) -> Path:
    """Return the state folder. Missing settings are ignored, since their variables may be set only for the service.

    So is a mistake in the file of a running controller, which must not keep anyone from looking or from stopping.
    """
    if _running_on(file):
        return find_state_dir(file)
    document = open_settings(file)
    try:
        return _validate(document).state_dir
    except ValidationError as error:
        if invalid := [detail for detail in error.errors() if detail["type"] != "missing"]:
            raise usage_error(invalid, document) from None
    return state_dir_in(document)


def load_timezone(file: Path | None) -> str:
    """Return the `policy.timezone` in force, or else that of settings which `load_state_dir` has accepted."""
    if record := _running_on(file):
        return record.text_of("policy.timezone")
    return policy_in_mode(given_values(open_settings(file)).get("policy") or {}, MODES).timezone


def _running_on(file: Path | None) -> SettingsRecord | None:
    try:
        return settings_taken_from(find_settings_file(file), find_state_dir(file))
    except UsageError:
        return None


def given_values(document: Document) -> dict[str, Any]:
    """Return the file's values with the variables on top.

    The shipped deployments set Ansible's variables whatever the settings are. So unless one of those variables names
    the kind, they count only where Ansible is used, and beneath what a pool says for itself.
    """
    variables = _variables()
    for_ansible = variables.get("configurator")
    if not isinstance(for_ansible, dict) or "kind" in for_ansible:
        return dict(overlaid(document.values, variables))
    values = dict(overlaid(document.values, {key: each for key, each in variables.items() if key != "configurator"}))
    if (pools := values.get("pools")) and isinstance(pools, dict):
        using = {name: with_kinds(pool) for name, pool in pools.items() if uses_ansible(pool)}
        using = {name: overlaid({"configurator": for_ansible}, pool) for name, pool in using.items()}
        return values | {"pools": pools | using}
    return dict(overlaid(values, {"configurator": for_ansible})) if uses_ansible(values) else values


def _validate(document: Document, values: dict[str, Any] | None = None) -> Settings:
    return Settings.model_validate(values or given_values(document), context={"folder": document.folder})


def _variables() -> dict[str, Any]:
    values = _VariableSource(_Variables)()
    # pydantic-settings ignores a misspelt section, or one underscore for two, and so would silently drop a limit.
    for variable, value in os.environ.items():
        name = variable.removeprefix(PREFIX).lower()
        section, nested, _ = name.partition("__")
        meant_for_us = nested or name.partition("_")[0] in Settings.model_fields
        if variable.startswith(PREFIX) and meant_for_us and section not in Settings.model_fields:
            values[section] = value
    return values


def overlaid(below: Any, above: Any) -> Any:
    if isinstance(below, dict) and isinstance(above, dict):
        return below | {name: overlaid(below.get(name), value) for name, value in above.items()}
    return above
