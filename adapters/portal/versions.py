"""The versions of de.NBI's two scripts, which our requests imitate. The portal accepts only the current ones."""

import re
from typing import NamedTuple

from adapters.portal.settings import PortalSettings
from controller.model.errors import VersionRefused


class ScriptVersion(NamedTuple):
    script: str
    number: str
    key: str
    """The setting under `provider` that holds the number."""

    def refused(self, wanted: str) -> VersionRefused:
        """Return the error for a refusal. `wanted` comes from the portal, so it is quoted only if it is a version."""
        if not re.fullmatch(r"[0-9.]{1,20}", wanted):
            wanted = f"the version of de.NBI's current {self.script}"
        setting = f"provider.{self.key} (FLEETKEEPER_PROVIDER__{self.key.upper()})"
        return VersionRefused(
            f"The portal refuses version {self.number} of {self.script}.",
            f"Check that its protocol is unchanged, then set {setting} to {wanted}.",
        )


def autoscaling_py_version(settings: PortalSettings) -> ScriptVersion:
    return ScriptVersion("autoscaling.py", settings.version, "version")


def scaling_py_version(settings: PortalSettings) -> ScriptVersion:
    return ScriptVersion("scaling.py", settings.scaling_py_version, "scaling_py_version")
