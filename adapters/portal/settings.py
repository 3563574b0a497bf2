"""The settings of the portal."""

import re
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, HttpUrl, TypeAdapter, ValidationError

from adapters._shared.paths import SettingsPath
from controller.model.errors import VersionRefused
from controller.model.section import Section
from controller.model.units import MINUTE, Interval


def _base_address(text: str) -> str:
    try:
        url = TypeAdapter(HttpUrl).validate_python(text)
    except ValidationError:
        raise ValueError("write an address such as https://portal.example.org/api/autoscaling") from None
    if url.username or url.password or url.query is not None or url.fragment is not None:
        raise ValueError("the address may hold no user name, password, ? or #")
    return str(url).rstrip("/")


def _cluster_id(text: str) -> str:
    if not (text.isascii() and text.isalnum()):
        raise ValueError("a cluster id has only letters and digits, as at the end of bibigrid-master-<id>")
    return text.lower()


def cluster_id_of(hostname: str) -> str | None:
    match = re.fullmatch(r"bibigrid-master-([0-9a-z]+)(\..*)?", hostname.lower())
    return match[1] if match else None


def _version(text: str) -> str:
    if not (text.isascii() and all(part.isdigit() for part in text.split(".")) and "." in text):
        raise ValueError("write a version as numbers with dots, such as 2.3.0")
    return text


class ScriptVersion(NamedTuple):
    """The version of a script of de.NBI's that our requests imitate. The portal accepts only the current one."""

    script: str
    number: str
    key: str
    """The setting under `provider` that holds the number."""

    def refused(self, wanted: str) -> VersionRefused:
        """Return the error for a refusal. `wanted` comes from the portal, so it is quoted only if it is a version."""
        if not re.fullmatch(r"[0-9.]{1,20}", wanted):
            wanted = f"the version of de.NBI's current {self.script}"
        setting = f"provider.{self.key} (FLEETKEEPER_PROVIDER__{self.key.upper()})"
        remedy = f"Check that its protocol is unchanged, then set {setting} to {wanted}."
        return VersionRefused(f"The portal refuses version {self.number} of {self.script}.", remedy)


class PortalSettings(Section):
    kind: Literal["portal"] = "portal"
    """Workers come from de.NBI's SimpleVM portal."""
    url: Annotated[str, AfterValidator(_base_address)]
    """The portal's autoscaling API, without the cluster id."""
    cluster_id: Annotated[str, AfterValidator(_cluster_id)] | None = None
    """Unset: from the host name, `bibigrid-master-<id>`."""
    password_file: SettingsPath = Path("cluster_pw.json")
    """Every scaling call replaces it, so its folder must be writable."""
    version: Annotated[str, AfterValidator(_version)] = "2.3.0"
    """The version that is sent to the portal. 1.x selects the older protocol and playbook files."""
    scaling_py_version: Annotated[str, AfterValidator(_version)] = "0.10.0"
    """The version of de.NBI's `scaling.py`, in whose name a 2.x inventory is asked for if the listing lacks it."""
    poll_interval: Interval = 10
    """How often workers and flavors are read. While nothing is under way, six times as long, up to a minute."""
    request_timeout: Interval = MINUTE
    """The deadline for a read."""
    scaling_timeout: Interval = 10 * MINUTE
    """The deadline for a scaling call. It is long, because giving up can lose the new password."""
    web_page: str | None = None
    """The portal's page for the cluster. The message about a refused password links to it."""
    placeholder_gpus: bool = False
    """Give the 1.x placeholder the flavors' GPUs, so that GPU jobs can queue. The playbook must support GPUs."""
    scheduler_settings: str | None = None
    """Lines of slurm.conf for the playbook's `vars/scheduler_config.yml`, if that has `priority_settings`."""

    @property
    def poll_interval_when_steady(self) -> float:
        """The poll interval while nothing is under way. Rate limits are unknown; de.NBI's script polls every minute."""
        return min(6 * self.poll_interval, MINUTE)

    @property
    def generation(self) -> Literal[1, 2]:
        return 1 if self.version.startswith("1.") else 2

    @property
    def autoscaling_py(self) -> ScriptVersion:
        return ScriptVersion("autoscaling.py", self.version, "version")

    @property
    def scaling_py(self) -> ScriptVersion:
        return ScriptVersion("scaling.py", self.scaling_py_version, "scaling_py_version")
