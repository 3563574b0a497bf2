"""The settings of Ansible."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, PositiveInt

from adapters._shared.paths import SettingsPath
from controller.model.section import Section
from controller.model.units import MINUTE, Interval


def _ssh_address(text: str) -> str:
    user, at, host = text.rpartition("@")
    plain = all(letter.isalnum() or letter in "._-:" for letter in user + host)
    if not (plain and host and bool(user) == bool(at)) or host.count(":") == 1 or "-" in (user[:1], host[:1]):
        raise ValueError("write HOST or USER@HOST; a port belongs in the SSH configuration")
    return text


class AnsibleSettings(Section):
    kind: Literal["ansible"] = "ansible"
    """A playbook joins workers to the cluster."""
    playbook_dir: SettingsPath = Path("~/playbook")
    """The folder of the playbook and of its inventory, `ansible_hosts`."""
    playbook: str | None = None
    """The playbook in that folder. Unset: site.yaml or site.yml, whichever is there."""
    timeout: Interval = 30 * MINUTE
    """The deadline for a run, and for the wait for someone else's."""
    executable: SettingsPath | None = None
    """The `ansible-playbook` to use, first on the head node. Unset: BiBiGrid's if it is installed, else our own."""
    forks: PositiveInt | None = None
    """How many hosts are configured at once. Unset: four for each CPU."""
    host_key_checking: bool = False
    """Whether SSH insists on known host keys. New workers have new keys, often at an old address."""
    head_address: Annotated[str, AfterValidator(_ssh_address)] | None = None
    """In a container or sandbox: `HOST` or `USER@HOST`, where SSH reaches the head node to run the playbook."""
