import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from adapters.ansible import checks, control_node
from adapters.ansible.configurator import Ansible
from adapters.ansible.settings import AnsibleSettings
from controller.model.cloud import Inventory


class Site:
    """A playbook's folder whose hosts are all this machine."""

    def __init__(self, top: Path) -> None:
        self.top, self.folder = top, top / "play book"
        self.folder.mkdir()
        self.play({"debug": {}})
        self.keys = {}
        """Settings of every run."""

    def play(self, *tasks: dict, **keys) -> None:
        play = {"hosts": "all", "gather_facts": False, "tasks": tasks, **keys}
        (self.folder / "site.yml").write_text(json.dumps([play]))

    def settings(self, **keys) -> AnsibleSettings:
        return AnsibleSettings(playbook_dir=self.folder, **self.keys | keys)

    def inventory(self, *workers: str, placeholders=(), files=None) -> Inventory:
        hosts = "\n".join(["head", "[workers]", *workers, *placeholders])
        text = f"{hosts}\n[all:vars]\nansible_connection=local\nansible_python_interpreter={sys.executable}\n"
        names = {f"cloud-{host}": host for host in workers}
        return Inventory(names, {"ansible_hosts": text, **(files or {})}, frozenset(placeholders))

    async def run(self, inventory: Inventory | None = None, **keys):
        return await Ansible(self.settings(**keys)).run(inventory or self.inventory())

    def script(self, name: str, text: str) -> Path:
        path = self.top / name
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return path

    def note_scratch(self) -> dict:
        """A task after which `scratch_is_gone` can be asked."""
        return {"raw": f"echo $ANSIBLE_LOCAL_TEMP > {self.top}/scratch"}

    def scratch_is_gone(self) -> bool:
        return not Path((self.top / "scratch").read_text().strip()).exists()

    def processes(self) -> str:
        """Those that have this site in their command line."""
        return subprocess.run(["pgrep", "-af", f"{self.top}/"], capture_output=True, text=True).stdout


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(control_node, "BIBIGRID_EXECUTABLE", tmp_path / "ansible-playbook")
    monkeypatch.setattr(checks, "CONTAINER_MARKERS", [tmp_path / "container"])
    return Site(tmp_path)


@pytest.fixture
def head(site, monkeypatch):
    """A head node with BiBiGrid's Ansible. As over SSH, its programs get none of our variables and signals.

    The tests in `tests/integration/image` use real SSH.
    """
    scripts = sysconfig.get_path("scripts")
    control_node.BIBIGRID_EXECUTABLE.symlink_to(f"{scripts}/ansible-playbook")
    (site.top / "ansible-inventory").symlink_to(f"{scripts}/ansible-inventory")
    site.script("fleetkeeper-on-head", 'exec setsid --fork --wait env -i PATH=/usr/bin:/bin WHERE=head "$@"')
    monkeypatch.setenv("PATH", f"{site.top}:{os.environ['PATH']}")
    site.keys["head_address"] = "localhost"


@pytest.fixture(params=["here", "on-the-head-node"])
def either_place(request):
    if request.param != "here":
        request.getfixturevalue("head")
