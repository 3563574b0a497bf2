"""The type of the settings that hold a path."""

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
"""A path that is resolved against the settings file's folder, which the validation context passes as `folder`."""
