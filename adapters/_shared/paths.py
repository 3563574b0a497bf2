"""Paths in settings."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, ValidationInfo


def _beside_the_settings(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    try:
        return folder / path.expanduser()
    except RuntimeError:
        raise ValueError(f"the home folder in {path} is not known") from None


SettingsPath = Annotated[Path, AfterValidator(_beside_the_settings)]
"""Relative to the folder of the settings file, which the validation's context gives as `folder`."""
